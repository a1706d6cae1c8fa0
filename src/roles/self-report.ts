// A running worker describes itself to `unmoor doctor`, over a socket that only its own user and group can open.
import { connect } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { type ZodType, z } from 'zod';
import { runtimeDir, type Settings } from '../config/settings.ts';
import { serveHookSocket } from '../daemon/hook-socket.ts';
import { type RoleContext, type Service, together } from '../daemon/service.ts';
import { codeOf, messageOf, UnavailableError, validate } from '../util/errors.ts';

export type WorkerRole = 'control' | 'host';

const ANSWER_WITHIN_MS = 45_000;

/** The sections of unmoor.conf that each role reads. They name the files that hold secrets, and hold none. */
const SECTIONS: Record<WorkerRole, (keyof Settings)[]> = {
  control: ['DEFAULT', 'temporal', 'array', 'openstack', 'cinder_hook', 'monitoring'],
  host: ['DEFAULT', 'temporal', 'host', 'nova_hook', 'monitoring'],
};

export function selfReportPath(settings: Settings, role: WorkerRole): string {
  return join(runtimeDir(settings), `${role}-worker.sock`);
}

/** The role's options that are set, as JSON by `[section] option`. */
export function optionsOf(settings: Settings, role: WorkerRole): Record<string, string> {
  const options = SECTIONS[role].flatMap((section) =>
    Object.entries(settings[section]).map(([option, value]) => [`[${section}] ${option}`, JSON.stringify(value)]),
  );
  return Object.fromEntries(options.filter(([, value]) => value !== undefined));
}

/** Answers the questions `options` and `access`. A worker that can't create the socket runs without it. */
export async function serveSelfReport(
  { settings, log }: RoleContext,
  role: WorkerRole,
  access: () => Promise<object> = async () => ({}),
): Promise<Service> {
  try {
    return await serveHookSocket({
      path: selfReportPath(settings, role),
      group: `${process.getgid?.()}`,
      log,
      schema: z.object({ question: z.enum(['options', 'access']) }),
      handle: async ({ question }) => (question === 'options' ? optionsOf(settings, role) : access()),
    });
  } catch (error) {
    log.warn({ error: messageOf(error) }, `"unmoor doctor" will not be able to ask this ${role} worker`);
    return together([]);
  }
}

/** One question to a worker's socket. Gives `undefined` if nothing listens there. */
export async function askWorker<T>(path: string, request: object, schema: ZodType<T>): Promise<T | undefined> {
  let reply: unknown;
  try {
    const socket = connect({ path, signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });
    reply = await json(socket.end(`${JSON.stringify(request)}\n`));
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ECONNREFUSED') return undefined;
    throw new UnavailableError(`the worker at ${path} gave no answer: ${messageOf(error)}`);
  }
  const refusal = z.object({ error: z.string() }).safeParse(reply).data;
  if (refusal) throw new UnavailableError(`the worker at ${path} could not answer: ${refusal.error}`);
  return validate(schema, reply, path);
}
