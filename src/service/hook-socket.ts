// The Unix socket that a hook speaks to: one line of JSON in, one line of JSON out.
import { once } from 'node:events';
import { chmodSync, chownSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { dirname } from 'node:path';
import type { ZodType } from 'zod';
import { InputError, messageOf, UnavailableError, validate } from '../errors.ts';
import type { Logger } from '../log.ts';
import { MAX_REQUEST_BYTES } from '../names.ts';
import { isListening } from './ports.ts';
import type { Service } from './role.ts';

const READ_TIMEOUT_MS = 10_000;

export interface HookSocket<Request> {
  path: string;
  /** Only root, the worker's user and this group may connect. */
  group: string;
  schema: ZodType<Request>;
  handle(request: Request): Promise<object>;
  log: Logger;
}

export function groupId(group: string): number | undefined {
  if (/^\d+$/.test(group)) return Number(group);
  const entries = readFileSync('/etc/group', 'utf8').split('\n');
  const id = entries.find((entry) => entry.startsWith(`${group}:`))?.split(':')[2];
  return id === undefined ? undefined : Number(id);
}

/** A request that can't be read or handled is answered `{ "error": ... }`. */
export async function serveHookSocket<Request>(hook: HookSocket<Request>): Promise<Service> {
  const { path, group, log } = hook;
  if (await isListening({ path })) throw new UnavailableError(`another worker already serves ${path}`);
  mkdirSync(dirname(path), { recursive: true, mode: 0o755 });
  rmSync(path, { force: true });

  const server = createServer({ allowHalfOpen: true }, async (socket) => {
    socket.on('error', () => socket.destroy());
    let reply: object;
    try {
      const line = await readLine(socket);
      if (line === '') return void socket.end();
      reply = await hook.handle(validate(hook.schema, parseJson(line), 'hook request'));
    } catch (error) {
      log.error({ error: messageOf(error) }, 'hook request failed');
      reply = { error: messageOf(error) };
    }
    socket.end(`${JSON.stringify(reply)}\n`, () => socket.destroy());
  });
  // The socket must never exist with wider permissions.
  const umask = process.umask(0o177);
  server.listen(path);
  process.umask(umask);
  await once(server, 'listening');
  const gid = groupId(group);
  if (gid !== undefined && (process.getuid?.() === 0 || process.getgroups?.().includes(gid))) {
    chownSync(path, -1, gid);
    chmodSync(path, 0o660);
  } else {
    log.info({ path, group }, 'the hook socket is open to this user alone: it cannot be given to that group');
  }
  return { stop: async () => void (await once(server.close(), 'close')) };
}

/** The parser's own message quotes the text, which may hold a secret. */
function parseJson(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    throw new InputError('hook request: not JSON');
  }
}

function readLine(socket: Socket): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const timer = setTimeout(() => reject(new InputError('hook request: incomplete')), READ_TIMEOUT_MS).unref();
    const finish = (): void => {
      clearTimeout(timer);
      resolve(Buffer.concat(chunks).toString());
    };
    socket.on('end', finish).on('data', (chunk: Buffer) => {
      if (socket.bytesRead > MAX_REQUEST_BYTES) return reject(new InputError('hook request: larger than 1 MB'));
      chunks.push(chunk);
      if (chunk.includes('\n')) finish();
    });
  });
}
