// The Unix socket that a hook speaks to: one line of JSON in, one line of JSON out.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { basename, dirname } from 'node:path';
import type { ZodType } from 'zod';
import { MAX_REQUEST_BYTES } from '../contract/names.ts';
import { SharedDir } from '../host/state/shared-dir.ts';
import { codeOf, InputError, messageOf, UnavailableError, validate } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { isListening } from '../util/ports.ts';
import type { Service } from './service.ts';

const READ_TIMEOUT_MS = 10_000;
const LOOK_UP_MS = 10_000;

export interface HookSocket<Request> {
  path: string;
  /** Only root, the worker's user and this group may connect. */
  group: string;
  schema: ZodType<Request>;
  handle(request: Request): Promise<object>;
  log: Logger;
}

/** Asks the name service, since the group may be in LDAP or SSSD alone. */
export function groupId(group: string): number | undefined {
  if (/^\d+$/.test(group)) return Number(group);
  const { stdout, error } = spawnSync('getent', ['group', '--', group], { encoding: 'utf8', timeout: LOOK_UP_MS });
  if (error && codeOf(error) !== 'ENOENT') {
    throw new UnavailableError(`cannot look up the group ${group}: ${codeOf(error)}. Give it by its number.`);
  }
  const id = error ? undefined : stdout.split(':')[2];
  return id === undefined ? undefined : Number(id);
}

/** A request that can't be read or handled is answered `{ "error": ... }`. */
export async function serveHookSocket<Request>(hook: HookSocket<Request>): Promise<Service> {
  const { path, group, log } = hook;
  const dir = new SharedDir(dirname(path));
  const name = basename(path);
  if (dir.stat(name)?.isSocket() && (await isListening({ path }))) {
    throw new UnavailableError(`another worker already serves ${path}`);
  }

  const server = createServer({ allowHalfOpen: true }, async (socket) => {
    socket.on('error', () => socket.destroy());
    let reply: object;
    try {
      const line = await readLine(socket);
      if (line === '') {
        socket.end();
        return;
      }
      reply = await hook.handle(validate(hook.schema, parseJson(line), 'hook request'));
    } catch (error) {
      log.error({ error: messageOf(error) }, 'hook request failed');
      reply = { error: messageOf(error) };
    }
    socket.end(`${JSON.stringify(reply)}\n`, () => socket.destroy());
  });
  const gid = groupId(group);
  const canShare = gid !== undefined && (process.getuid?.() === 0 || process.getgroups?.().includes(gid));
  const unbind = await dir.bind(name, canShare ? gid : undefined, (at) => once(server.listen(at), 'listening'));
  if (!canShare) {
    log.info({ path, group }, 'the hook socket is open to this user alone: it cannot be given to that group');
  }
  return {
    async stop() {
      await once(server.close(), 'close');
      unbind();
    },
  };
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
