// One Unisphere: kept-alive connections, a cap on what is in flight, and protection against locking its account.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit, { type LimitFunction } from 'p-limit';
import type { Dispatcher } from 'undici';
import type { Settings } from '../../config/settings.ts';
import { formatDuration } from '../../config/values.ts';
import { blockers } from '../../contract/array-blockers.ts';
import type { UnisphereAccount } from '../../contract/backends.ts';
import { codeOf, messageOf } from '../../util/errors.ts';
import { dispatcherFor, readAuthorities } from '../../util/http.ts';
import { ArrayFault } from './fault.ts';
import { ReadSlots, type Urgency } from './read-slots.ts';

export type ArraySettings = Settings['array'];

export type Method = 'GET' | 'PUT' | 'POST' | 'DELETE';

export interface UnisphereReply {
  status: number;
  /** Undefined unless the body was JSON. */
  json: unknown;
}

export type Observer = (request: { server: string; method: Method; status: string; seconds: number }) => void;

const MAX_REPLY_BYTES = 32 * 1024 * 1024;
const MAX_RETRY_AFTER_S = 60;
/** `unmoor retry` divides `login_retry` by this: 15 minutes become 30 seconds. */
const LOGIN_RETRY_SPEEDUP = 30;

export class UnisphereServer {
  readonly name: string;
  readonly settings: ArraySettings;
  /** A write holds its slot from the start of its check, so that the check is never stale. */
  readonly writeSlot: LimitFunction;
  readonly #account: UnisphereAccount;
  readonly #observe: Observer;
  readonly #readSlots: ReadSlots;
  #pool: Dispatcher | undefined;
  #rejection: { at: number; until: number } | undefined;
  #outage: { at: number; fault: ArrayFault } | undefined;
  #throttledUntil = 0;

  constructor(account: UnisphereAccount, settings: ArraySettings, observe: Observer) {
    const { host, port } = account;
    this.name = host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
    this.settings = settings;
    this.#account = account;
    this.#observe = observe;
    this.writeSlot = pLimit(settings.max_writes);
    this.#readSlots = new ReadSlots(settings.max_reads);
  }

  read(path: string, urgency: Urgency): Promise<UnisphereReply> {
    const queuedAt = Date.now();
    return this.#readSlots.run(urgency, async () => {
      // Otherwise a server that never answers would cost each queued read its own timeout.
      if (this.#outage && this.#outage.at > queuedAt) throw this.#outage.fault;
      if (this.#throttledUntil > Date.now()) await sleep(this.#throttledUntil - Date.now());
      return this.send('GET', path, undefined, urgency === 'listing');
    });
  }

  /** For `unmoor retry`. The shorter wait counts from the rejection, so that many retries can't lock the account. */
  retryLoginSoon(): void {
    if (this.#rejection) this.#rejection.until = this.#rejection.at + this.#shortLoginWait();
  }

  /** Never retries: after a fault, it is not known whether the request took effect. */
  async send(method: Method, path: string, body?: object, isSlow = method !== 'GET'): Promise<UnisphereReply> {
    if (this.#rejection && Date.now() < this.#rejection.until) throw this.#loginRejected();
    const started = performance.now();
    let status = 'none';
    try {
      const reply = await this.#exchange(method, path, body, isSlow);
      status = `${reply.status}`;
      if (reply.status === 403) throw new ArrayFault(blockers.forbidden(this.name, `${method} ${path}`));
      if (reply.status === 401) {
        this.#rejection = { at: Date.now(), until: Date.now() + this.settings.login_retry };
        throw this.#loginRejected();
      }
      return reply;
    } finally {
      this.#observe({ server: this.name, method, status, seconds: (performance.now() - started) / 1000 });
    }
  }

  async close(): Promise<void> {
    await this.#pool?.destroy();
  }

  #shortLoginWait(): number {
    return Math.ceil(this.settings.login_retry / LOGIN_RETRY_SPEEDUP);
  }

  #loginRejected(): ArrayFault {
    const usual = formatDuration(this.settings.login_retry);
    return new ArrayFault(blockers.login(this.name, { usual, afterRetry: formatDuration(this.#shortLoginWait()) }));
  }

  async #exchange(method: Method, path: string, body: object | undefined, isSlow: boolean): Promise<UnisphereReply> {
    const { login, password } = this.#account;
    const timeout = isSlow ? this.settings.write_timeout : this.settings.read_timeout;
    const signal = AbortSignal.timeout(timeout);
    this.#pool ??= this.#open();
    const pool = this.#pool;
    try {
      const reply = await pool.request({
        origin: `https://${this.name}`,
        method,
        path: `/univmax/restapi${path}`,
        body: body && JSON.stringify(body),
        idempotent: false,
        signal,
        headers: {
          accept: 'application/json',
          'content-type': 'application/json',
          'application-type': 'unmoor',
          authorization: `Basic ${Buffer.from(`${login}:${password}`).toString('base64')}`,
        },
      });
      // The only POST is a refresh, which has a rate limit of its own.
      if (reply.statusCode === 429 && method !== 'POST') {
        const seconds = Math.min(Number(reply.headers['retry-after']) || 1, MAX_RETRY_AFTER_S);
        this.#throttledUntil = Date.now() + seconds * 1000;
      }
      return { status: reply.statusCode, json: jsonOf(await reply.body.text()) };
    } catch (error) {
      if (/CERT|SIGNATURE|ISSUER/.test(codeOf(error) ?? '')) {
        // Dropping the pool makes the next request read the CA files again.
        if (this.#pool === pool) this.#pool = undefined;
        throw new ArrayFault(blockers.certificate(this.name, messageOf(error)));
      }
      const cause = signal.aborted ? `no reply in ${timeout / 1000} s` : (codeOf(error) ?? messageOf(error));
      const fault = new ArrayFault(blockers.unreachable(this.name, cause));
      if (!isSlow && signal.aborted) this.#outage = { at: Date.now(), fault };
      throw fault;
    }
  }

  #open(): Dispatcher {
    const { verify_certificates: rejectUnauthorized, read_timeout: timeout, max_reads, max_writes } = this.settings;
    const ca = rejectUnauthorized ? this.#authorities() : undefined;
    const limits = {
      connections: max_reads + max_writes + 1,
      keepAliveTimeout: 15_000,
      headersTimeout: 0,
      bodyTimeout: 0,
      maxResponseSize: MAX_REPLY_BYTES,
    };
    try {
      return dispatcherFor(new URL(`https://${this.name}`), { rejectUnauthorized, timeout, ca }, limits);
    } catch (error) {
      throw new ArrayFault(blockers.unreachable(this.name, codeOf(error) ?? messageOf(error)));
    }
  }

  /** One readable CA path is enough: the backend's may be stale, or outside this process's container. */
  #authorities(): string[] | undefined {
    const paths = [this.#account.caPath, this.settings.ca_file].filter((path) => path !== undefined);
    if (paths.length === 0) return undefined;
    const found: string[] = [];
    const faults: string[] = [];
    for (const path of paths) {
      try {
        found.push(...readAuthorities(path));
      } catch (error) {
        faults.push(`cannot read ${path}: ${codeOf(error)}`);
      }
    }
    if (faults.length === paths.length) throw new ArrayFault(blockers.certificate(this.name, faults.join('; ')));
    return found;
  }
}

function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
