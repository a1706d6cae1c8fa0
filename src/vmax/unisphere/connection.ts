// One array through one Unisphere: its API version, and reads, writes, jobs and iterators in that version.
import { setTimeout as sleep } from 'node:timers/promises';
import { type ZodType, z } from 'zod';
import { blockers } from '../../contract/array-blockers.ts';
import { ArrayFault } from './fault.ts';
import type { Urgency } from './read-slots.ts';
import type { Method, UnisphereReply, UnisphereServer } from './server.ts';

export interface Dialect {
  version: string;
  api: number;
  /** The server's own API version, which may be newer than the one in use. */
  newestApi: number;
  microcode: string;
  /** This microcode deletes only what has been deallocated. */
  freesFirst: boolean;
}

const versionReply = z.object({
  version: z.string().regex(/^\D?\d+\.\d+/),
  supported_api_versions: z.array(z.coerce.number()).default([100]),
});
const errorReply = z.object({ message: z.string() });
const jobReply = z.object({ jobId: z.string(), status: z.string(), result: z.string().optional() });
const JOB_FAILURES = ['FAILED', 'ABORTED', 'VALIDATE_FAILED', 'INVALID'];

/** Only Unisphere's own error document counts. A proxy's 404 says nothing about the array. */
function isAbsence({ status, json }: UnisphereReply): boolean {
  return status === 404 && errorReply.safeParse(json).success;
}

function describe(request: string, { status, json }: UnisphereReply): string {
  const message = errorReply.safeParse(json).data?.message.trim().slice(0, 300);
  return `${request} (HTTP ${status}${message ? `: ${message}` : ''})`;
}

/** Unisphere has no error codes: only its own text says that a device must be deallocated before it is deleted. */
function writeRefused(detail: string, unisphereText = ''): ArrayFault {
  const blocker = blockers.writeRefused(detail);
  if (/free of all allocations/i.test(unisphereText)) blocker.needsDeallocation = true;
  return new ArrayFault(blocker);
}

function parse<T>(server: UnisphereServer, path: string, reply: UnisphereReply, schema: ZodType<T>): T {
  const parsed = schema.safeParse(reply.json);
  if (reply.status < 300 && parsed.success) return parsed.data;
  let detail = describe(path, reply);
  const field = parsed.error?.issues[0]?.path.join('.');
  if (reply.status < 300 && field) detail += `, with an unexpected ${field}`;
  throw new ArrayFault(blockers.badReply(server.name, detail));
}

export async function discover(server: UnisphereServer, serial: string): Promise<Connection> {
  let reply = await server.read('/version', 'check');
  for (const older of ['/system/version', '/84/system/version']) {
    if (reply.status === 404) reply = await server.read(older, 'check');
  }
  const { version, supported_api_versions: supported } = parse(server, '/version', reply, versionReply);
  const [major = 0, minor = 0] = version.replace(/^\D/, '').split('.').map(Number);
  const newestApi = major * 10 + minor;
  // From 10.0 on, Cinder uses API 100 with every release, so that version is the best tested.
  const api = major >= 10 && supported.includes(100) ? 100 : newestApi;
  if (api < 84) throw new ArrayFault(blockers.badReply(server.name, `${version} is older than 8.4`));

  const path = `/${api}/system/symmetrix/${serial}`;
  const system = z.object({
    symmetrixId: z.literal(serial),
    ucode: z.string().optional(),
    microcode: z.string().optional(),
  });
  const detail = parse(server, path, await server.read(path, 'check'), system);
  const microcode = detail.ucode ?? detail.microcode ?? 'unknown';
  const [family = 0, release = 0] = microcode.split('.').map(Number);
  const freesFirst = api < 91 || family < 5978 || (family === 5978 && release <= 221);
  return new Connection(server, serial, { version, api, newestApi, microcode, freesFirst });
}

export class Connection {
  readonly server: UnisphereServer;
  readonly serial: string;
  readonly dialect: Dialect;
  readonly provisioning: string;
  readonly replication: string;

  constructor(server: UnisphereServer, serial: string, dialect: Dialect) {
    this.server = server;
    this.serial = serial;
    this.dialect = dialect;
    this.provisioning = `/${dialect.api}/sloprovisioning/symmetrix/${serial}`;
    this.replication = `/private/${dialect.api}/replication/symmetrix/${serial}`;
  }

  async get<T>(path: string, schema: ZodType<T>, urgency: Urgency): Promise<T> {
    return parse(this.server, path, await this.server.read(path, urgency), schema);
  }

  /** Like `get`, but undefined when Unisphere says that there is no such thing. */
  async find<T>(path: string, schema: ZodType<T>, urgency: Urgency): Promise<T | undefined> {
    const reply = await this.server.read(path, urgency);
    return isAbsence(reply) ? undefined : parse(this.server, path, reply, schema);
  }

  async list<T>(path: string, row: ZodType<T>, urgency: Urgency): Promise<T[]> {
    const page = z.object({ result: z.array(row).default([]) });
    const nonEmptyPage = page.refine(({ result }) => result.length > 0);
    const iterator = z.object({
      id: z.string().default(''),
      count: z.int().optional(),
      maxPageSize: z.int().default(1000),
      resultList: page.optional(),
    });
    // Without a count, only a page that is there and is not full is known to be the complete list.
    const countable = iterator.refine(
      ({ count, maxPageSize, resultList }) =>
        count !== undefined || (resultList && resultList.result.length < maxPageSize),
      { path: ['count'] },
    );
    const { id, count = 0, maxPageSize, resultList } = await this.get(path, countable, urgency);
    const rows = resultList?.result ?? [];
    while (rows.length < count) {
      const range = `from=${rows.length + 1}&to=${Math.min(rows.length + maxPageSize, count)}`;
      const next = await this.get(`/common/Iterator/${encodeURIComponent(id)}/page?${range}`, nonEmptyPage, urgency);
      rows.push(...next.result);
    }
    return rows;
  }

  /** Returns once the write, or the job that it became, has succeeded. The caller holds a write slot. */
  async write(method: Exclude<Method, 'GET'>, path: string, what: string, body?: object): Promise<void> {
    const reply = await this.server.send(method, path, body);
    if (reply.status === 202) return this.#awaitJob(parse(this.server, path, reply, jobReply), what);
    // A proxy's sign-in page is a 200 too.
    if (reply.status === 204 || (reply.status === 200 && reply.json !== undefined)) return;
    const error = errorReply.safeParse(reply.json).data;
    const detail = describe(what, reply);
    if (error && [400, 404, 409, 500].includes(reply.status)) throw writeRefused(detail, error.message);
    throw new ArrayFault(blockers.badReply(this.server.name, detail));
  }

  /** Makes this Unisphere catch up with changes made through another. It needs a release after 10.0. */
  async refresh(): Promise<boolean> {
    const path = `/${this.dialect.newestApi}/system/symmetrix/${this.serial}/refresh`;
    const { status } = await this.server.writeSlot(() => this.server.send('POST', path));
    return status === 200 || status === 204;
  }

  async #awaitJob(job: z.infer<typeof jobReply>, what: string): Promise<void> {
    const { write_timeout, poll_interval } = this.server.settings;
    const started = Date.now();
    const path = `/${this.dialect.api}/system/job/${encodeURIComponent(job.jobId)}`;
    let latest = job;
    while (latest.status !== 'SUCCEEDED') {
      const { status, result } = latest;
      const waited = Date.now() - started;
      if (JOB_FAILURES.includes(status)) {
        throw writeRefused(`${what} (job ${status}: ${result?.slice(0, 300)})`, result);
      }
      if (waited > write_timeout) {
        throw new ArrayFault(blockers.unreachable(this.server.name, `job ${job.jobId} has not ended`));
      }
      await sleep(Math.max(poll_interval / 2, waited / 8));
      // A failed poll is ignored: failing here would have the write sent again while its job still runs.
      latest = await this.get(path, jobReply, 'check').catch(() => job);
    }
  }
}
