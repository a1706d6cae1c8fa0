// A simulated Unisphere: a real HTTPS server on loopback, with jobs, iterators, latency and faults.
import { writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { generate } from 'selfsigned';
import { messageOf } from '../../util/errors.ts';
import { closeServer, findRoute, Interceptors, listenOnLoopback, replyWith, type SimulatedReply } from '../http.ts';
import { type Api, SimArray, SRP } from './array.ts';
import type { UnisphereCall, UnisphereRoute, UnisphereRoutes } from './call.ts';
import { ISCSI_PORT_GROUP } from './ports.ts';
import { found, Refusal } from './refusal.ts';
import { ROUTES, supportedApis } from './routes.ts';

export interface UnisphereOptions {
  /** Where the certificate is written. */
  dir: string;
  api?: Api;
  serial?: string;
  /** To manage the same array as another server. */
  array?: SimArray;
  latency?: { read: number; write: number; job: number };
  pageSize?: number;
  /** Answer every PUT with a job, asked for or not. */
  alwaysJobs?: boolean;
}

export interface LoggedRequest {
  method: string;
  /** Below /univmax/restapi, without the query. */
  path: string;
  query: string;
  body: unknown;
  at: number;
  status?: number;
  reply?: unknown;
}

/** Answers in Unisphere's place. `proceed` carries the request out, and gives Unisphere's own reply. */
export type UnisphereInterceptor = (
  request: LoggedRequest,
  proceed: () => Promise<SimulatedReply>,
) => Promise<SimulatedReply> | SimulatedReply;

const REFRESH_EVERY_MS = 300_000;
const UNAUTHORIZED = { status: 401, body: '<html><body>Unauthorized</body></html>' };

export class Unisphere {
  readonly array: SimArray;
  readonly requests: LoggedRequest[] = [];
  /** Requests for which there is no route. */
  readonly unknown: string[] = [];
  readonly peak = { reads: 0, writes: 0 };
  readonly routes: UnisphereRoutes;
  readonly login = 'smc';
  password = 'sim-Secret#1';
  latency: { read: number; write: number; job: number };
  connections = 0;
  /** What reads see in place of the array, until a refresh. */
  stale: SimArray | undefined;
  readonly #options: UnisphereOptions;
  readonly #server: Server;
  readonly #inFlight = { reads: 0, writes: 0 };
  readonly #interceptors = new Interceptors<UnisphereInterceptor>();
  readonly #jobs = new Map<string, object>();
  readonly #iterators = new Map<string, object[]>();
  #refreshedAt = 0;
  #port = 0;

  constructor(options: UnisphereOptions, tls: { key: string; cert: string }) {
    this.#options = options;
    this.array = options.array ?? new SimArray(options.api, options.serial);
    this.latency = options.latency ?? { read: 0, write: 0, job: 0 };
    this.routes = {
      ...ROUTES,
      'GET /{v}/system/job/*': ({ params: [id = ''] }) => found(this.#jobs.get(id), `job ${id}`),
      'GET /common/Iterator/*/page': ({ params: [id = ''], query }) => {
        const [from, to] = [Number(query.get('from')), Number(query.get('to'))];
        return { result: found(this.#iterators.get(id), `iterator ${id}`).slice(from - 1, to), from, to };
      },
      'DELETE /common/Iterator/*': ({ params: [id = ''] }) => void this.#iterators.delete(id),
      'POST /{v}/system/symmetrix/{A}/refresh': () => this.#refresh(),
    };
    const listener = replyWith((request) => this.#serve(request));
    this.#server = createServer({ ...tls, keepAliveTimeout: 60_000 }, listener);
    this.#server.on('secureConnection', () => this.connections++);
  }

  get port(): number {
    return this.#port;
  }

  get caFile(): string {
    return join(this.#options.dir, `unisphere-${this.port}.pem`);
  }

  get writes(): LoggedRequest[] {
    return this.requests.filter(({ method }) => method !== 'GET');
  }

  /** A backend section for this server. Put `enabled_backends = <name>` in [DEFAULT]. */
  backendSection(name = 'powermax', options: Record<string, string> = {}): string {
    const all = {
      volume_driver: 'cinder.volume.drivers.dell_emc.powermax.iscsi.PowerMaxISCSIDriver',
      volume_backend_name: name,
      san_ip: '127.0.0.1',
      san_api_port: this.port,
      san_login: this.login,
      san_password: this.password,
      driver_ssl_cert_verify: 'True',
      driver_ssl_cert_path: this.caFile,
      powermax_array: this.array.serial,
      powermax_srp: SRP,
      powermax_service_level: 'Diamond',
      powermax_port_groups: `[${ISCSI_PORT_GROUP}]`,
      ...options,
    };
    return [`[${name}]`, ...Object.entries(all).map(([option, value]) => `${option} = ${value}`), ''].join('\n');
  }

  /** Writes a cinder.conf with this one backend, and gives its path. */
  writeCinderConf(options: Record<string, string> = {}, file = join(this.#options.dir, 'cinder.conf')): string {
    writeFileSync(file, `[DEFAULT]\nenabled_backends = powermax\n\n${this.backendSection('powermax', options)}`);
    return file;
  }

  /** Intercepts the next `times` requests whose `METHOD /path` matches. Gives a function that ends it early. */
  intercept(pattern: RegExp, interceptor: UnisphereInterceptor, times?: number): () => void {
    return this.#interceptors.add(pattern, interceptor, times);
  }

  /** After `close`, it listens on the same port again. */
  async listen(): Promise<void> {
    this.#port = await listenOnLoopback(this.#server, this.#port);
  }

  close(): Promise<void> {
    return closeServer(this.#server);
  }

  async #serve(request: IncomingMessage): Promise<SimulatedReply> {
    const { method = 'GET', url = '', headers } = request;
    const { pathname, search } = new URL(url, 'https://unisphere');
    const path = pathname.replace(/^\/univmax\/restapi/, '');
    const sent = await text(request);
    const logged: LoggedRequest = {
      method,
      path,
      query: search,
      body: sent ? JSON.parse(sent) : undefined,
      at: Date.now(),
    };
    this.requests.push(logged);

    const kind = method === 'GET' ? 'reads' : 'writes';
    this.#inFlight[kind]++;
    this.peak[kind] = Math.max(this.peak[kind], this.#inFlight[kind]);
    const proceed = async (): Promise<SimulatedReply> => {
      const wait = kind === 'reads' ? this.latency.read : this.latency.write;
      if (wait > 0) await sleep(wait);
      const credentials = Buffer.from(`${this.login}:${this.password}`).toString('base64');
      return headers.authorization === `Basic ${credentials}` ? this.#answer(logged) : UNAUTHORIZED;
    };
    const interceptor = this.#interceptors.take(`${method} ${path}`);
    const reply = await (interceptor ? interceptor(logged, proceed) : proceed());
    this.#inFlight[kind]--;
    if (reply !== 'drop') Object.assign(logged, { status: reply.status, reply: reply.body });
    return reply;
  }

  #answer({ method, path, query, body }: LoggedRequest): SimulatedReply {
    const array = method === 'GET' ? (this.stale ?? this.array) : this.array;
    const match = findRoute(this.routes, `${method} ${path}`, (template) =>
      template.replace('{v}', `(?:${supportedApis(array).join('|')})`).replace('{A}', array.serial),
    );
    if (!match) {
      this.unknown.push(`${method} ${path}`);
      return { status: 404, body: { message: `Could not find ${path}` } };
    }
    const { route, params } = match;
    const iterate = (rows: object[]): object => this.#iterate(rows);
    const call: UnisphereCall = { array, params, query: new URLSearchParams(query), body, iterate };
    const asJob = Object(body).executionOption === 'ASYNCHRONOUS' || (this.#options.alwaysJobs && method === 'PUT');
    return asJob ? { status: 202, body: this.#startJob(() => run(route, call, method)) } : run(route, call, method);
  }

  #startJob(work: () => { status: number; body?: object }): object {
    const jobId = `${1_700_000_000_000 + this.#jobs.size}`;
    const job = {
      jobId,
      name: 'Modify',
      username: this.login,
      status: 'RUNNING',
      last_modified_date: new Date().toISOString(),
    };
    this.#jobs.set(jobId, job);
    const finish = (): void => {
      const { status, body } = work();
      const ending =
        status < 300
          ? { status: 'SUCCEEDED', result: 'Succeeded' }
          : { status: 'FAILED', result: Object(body).message };
      this.#jobs.set(jobId, { ...job, ...ending, task: [{ execution_order: 1, description: job.name }] });
    };
    if (this.latency.job > 0) setTimeout(finish, this.latency.job);
    else finish();
    return job;
  }

  #iterate(rows: object[]): object {
    const { pageSize: maxPageSize = 1000 } = this.#options;
    const id = `${crypto.randomUUID()}_0`;
    if (rows.length > maxPageSize) this.#iterators.set(id, rows);
    const result = rows.slice(0, maxPageSize);
    const resultList = { result, from: 1, to: result.length };
    return { id, count: rows.length, maxPageSize, expirationTime: Date.now() + 600_000, resultList };
  }

  #refresh(): undefined {
    if (this.array.api <= 100) throw new Refusal('Could not find resource', 404);
    if (Date.now() - this.#refreshedAt < REFRESH_EVERY_MS) throw new Refusal('Refreshed too recently', 429);
    this.#refreshedAt = Date.now();
    this.stale = undefined;
  }
}

function run(route: UnisphereRoute, call: UnisphereCall, method: string): { status: number; body?: object } {
  try {
    const body = route(call);
    if (!body) return { status: 204 };
    return { status: method === 'POST' ? 201 : 200, body };
  } catch (error) {
    return { status: error instanceof Refusal ? error.status : 400, body: { message: messageOf(error) } };
  }
}

export async function startUnisphere(options: UnisphereOptions): Promise<Unisphere> {
  const { private: key, cert } = await generate([{ name: 'commonName', value: 'Simulated Unisphere' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(Date.now() - 60_000),
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  const unisphere = new Unisphere(options, { key, cert });
  await unisphere.listen();
  writeFileSync(unisphere.caFile, cert);
  return unisphere;
}
