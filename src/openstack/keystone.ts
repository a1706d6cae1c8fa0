// A Keystone session: one token shared by all callers, renewed in time, and requests to the catalog's services.
import { type Dispatcher, request } from 'undici';
import { type ZodType, z } from 'zod';
import { codeOf, messageOf, UnavailableError, validate } from '../util/errors.ts';
import { dispatcherFor } from '../util/http.ts';
import type { Credentials, ServiceType } from './credentials.ts';

const READ_TIMEOUT_MS = 30_000;
/** An unmap answers only when the array has finished. */
const WRITE_TIMEOUT_MS = 180_000;
const MAX_ANSWER_BYTES = 64 * 1024 * 1024;

/** The wait before the next login, after each rejection in a row. */
const LOGIN_WAITS_S = [0, 15, 60, 300, 900];

const SERVICES = {
  compute: { name: 'Nova', types: ['compute'], root: 'v2.1', version: 'compute 2.79' },
  'block-storage': { name: 'Cinder', types: ['volumev3', 'block-storage'], root: 'v3', version: 'volume 3.27' },
};

const endpoint = z.object({ interface: z.string(), region: z.string().nullish(), url: z.string() });
const tokenSchema = z.object({
  token: z.object({
    issued_at: z.coerce.date(),
    expires_at: z.coerce.date(),
    catalog: z.array(z.object({ type: z.string(), endpoints: z.array(endpoint) })).default([]),
  }),
});
const faultSchema = z.record(z.string(), z.object({ message: z.string() }));

interface Token {
  id: string;
  renewAt: number;
  catalog: z.infer<typeof tokenSchema>['token']['catalog'];
}

export interface ApiCall {
  method?: 'GET' | 'DELETE' | 'POST';
  body?: object;
  query?: Record<string, string | number | undefined>;
  serviceToken?: string;
}

/** A service's answer. Its body may hold secrets, so it is reached only through a schema. */
export class ApiAnswer {
  readonly status: number;
  readonly #what: string;
  readonly #body: unknown;

  constructor(what: string, status: number, text: string) {
    this.status = status;
    this.#what = what;
    try {
      this.#body = JSON.parse(text);
    } catch {
      this.#body = undefined;
    }
  }

  /** The service's own explanation of an error. */
  get fault(): string {
    const [first] = Object.values(faultSchema.safeParse(this.#body).data ?? {});
    return first?.message.slice(0, 500) ?? '';
  }

  /** Only the service's own 404 counts. A proxy's, or one for a wrong URL, does not name `id`. */
  isNotFound(id: string): boolean {
    return this.status === 404 && this.fault.includes(id);
  }

  expectSuccess(): void {
    if (this.status < 300) return;
    const hint = this.status === 403 ? " unmoor's OpenStack user needs the admin role." : '';
    const reason = this.fault ? `: ${this.fault}` : '';
    throw new UnavailableError(`${this.#what} answered ${this.status}${reason}${hint}`);
  }

  read<T>(schema: ZodType<T>): T {
    this.expectSuccess();
    try {
      return validate(schema, this.#body, `${this.#what} gave an unexpected answer`);
    } catch (error) {
      throw new UnavailableError(messageOf(error));
    }
  }
}

export class KeystoneSession {
  readonly #credentials: Credentials;
  readonly #dispatchers = new Map<string, Dispatcher>();
  #token: Token | undefined;
  #renewal: Promise<Token> | undefined;
  #rejection: { count: number; until: number; error: Error } | undefined;

  constructor(credentials: Credentials) {
    this.#credentials = credentials;
  }

  /** A token that Keystone has just issued, and so cannot have revoked. */
  async freshToken(): Promise<string> {
    return (await this.#validToken(this.#token)).id;
  }

  async call(
    service: ServiceType,
    path: string,
    { method = 'GET', query, serviceToken, body }: ApiCall = {},
  ): Promise<ApiAnswer> {
    const { name, version } = SERVICES[service];
    const send = async (token: Token): Promise<ApiAnswer> => {
      const url = new URL(`${this.#endpoint(service, token)}${path}`);
      for (const [key, value] of Object.entries(query ?? {})) {
        if (value !== undefined) url.searchParams.set(key, String(value));
      }
      const headers = { 'x-auth-token': token.id, 'x-service-token': serviceToken, 'openstack-api-version': version };
      const sent = body && { headers: { ...headers, 'content-type': 'application/json' }, body: JSON.stringify(body) };
      const { status, text } = await this.#exchange(name, url, { method, headers, ...sent });
      return new ApiAnswer(`${name} (${method} ${path})`, status, text);
    };
    const token = await this.#validToken();
    const answer = await send(token);
    return answer.status === 401 ? send(await this.#validToken(token)) : answer;
  }

  async #validToken(rejected?: Token): Promise<Token> {
    if (this.#token && this.#token !== rejected && Date.now() < this.#token.renewAt) return this.#token;
    this.#renewal ??= this.#authenticate().finally(() => {
      this.#renewal = undefined;
    });
    this.#token = await this.#renewal;
    return this.#token;
  }

  async #authenticate(): Promise<Token> {
    if (this.#rejection && Date.now() < this.#rejection.until) throw this.#rejection.error;
    const { authUrl, auth } = this.#credentials;
    const { status, headers, text } = await this.#exchange('Keystone', new URL(`${authUrl}/auth/tokens`), {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ auth }),
    });
    const id = headers['x-subject-token'];
    // Keystone's complaints about a request can quote it, so they are not passed on.
    if (status === 401) throw this.#rejected(`Keystone at ${authUrl} rejected the credentials`);
    if (typeof id !== 'string') {
      const message = `Keystone at ${authUrl} answered ${status} and no token`;
      throw status >= 400 && status < 500 ? this.#rejected(message) : new UnavailableError(message);
    }
    this.#rejection = undefined;
    const { token } = new ApiAnswer('Keystone', status, text).read(tokenSchema);
    // The lifetime is used rather than the expiry, since Keystone's clock may differ from ours.
    const lifetime = token.expires_at.getTime() - token.issued_at.getTime();
    return { id, renewAt: Date.now() + lifetime * 0.8, catalog: token.catalog };
  }

  /** Each failed login counts towards locking the account. Corrected credentials get a new session, with no wait. */
  #rejected(message: string): Error {
    const count = this.#rejection?.count ?? 0;
    const seconds = LOGIN_WAITS_S[Math.min(count, LOGIN_WAITS_S.length - 1)] ?? 0;
    this.#rejection = { count: count + 1, until: Date.now() + seconds * 1000, error: new UnavailableError(message) };
    return this.#rejection.error;
  }

  #endpoint(service: ServiceType, { catalog }: Token): string {
    const { name, types, root } = SERVICES[service];
    const { overrides } = this.#credentials;
    const { region, interface: preferred, otherInterfaces = [] } = this.#credentials[service] ?? this.#credentials;
    const interfaces = [...new Set([preferred, ...otherInterfaces])];
    const listed = types
      .flatMap((type) => catalog.filter((entry) => entry.type === type).flatMap(({ endpoints }) => endpoints))
      .filter((candidate) => !region || candidate.region === region);
    const offered = interfaces.flatMap((kind) => listed.filter((candidate) => candidate.interface === kind));
    // Another region's services would answer 404 for every instance and volume of this one.
    const regions = [...new Set(offered.map((candidate) => candidate.region))];
    if (regions.length > 1 && !overrides[service]) {
      throw new UnavailableError(`${name} is in several regions (${regions.join(', ')}): set region_name`);
    }
    const url = (overrides[service] ?? offered[0]?.url)?.replace(/\/+$/, '');
    if (!url) {
      const where = region ? ` in region ${region}` : '';
      throw new UnavailableError(`Keystone's catalog has no ${interfaces.join(' or ')} ${name}${where}`);
    }
    return /\/v\d[\d.]*(\/|$)/.test(new URL(url).pathname) ? url : `${url}/${root}`;
  }

  #dispatcher(url: URL): Dispatcher {
    const dispatcher =
      this.#dispatchers.get(url.origin) ??
      dispatcherFor(
        url,
        { ...this.#credentials.tls, timeout: 5000 },
        { connections: 16, maxResponseSize: MAX_ANSWER_BYTES },
      );
    this.#dispatchers.set(url.origin, dispatcher);
    return dispatcher;
  }

  async #exchange(
    name: string,
    url: URL,
    options: Pick<Dispatcher.RequestOptions, 'method' | 'body'> & { headers: Record<string, string | undefined> },
  ): Promise<{ status: number; headers: Dispatcher.ResponseData['headers']; text: string }> {
    const timeout = options.method === 'DELETE' ? WRITE_TIMEOUT_MS : READ_TIMEOUT_MS;
    try {
      const { statusCode, headers, body } = await request(url, {
        ...options,
        headers: { accept: 'application/json', 'user-agent': 'unmoor', ...options.headers },
        dispatcher: this.#dispatcher(url),
        headersTimeout: timeout,
        bodyTimeout: timeout,
      });
      return { status: statusCode, headers, text: await body.text() };
    } catch (error) {
      throw new UnavailableError(`${name} at ${url.origin} did not answer: ${codeOf(error) ?? messageOf(error)}`);
    }
  }
}
