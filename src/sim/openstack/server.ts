// A simulated Keystone, Nova and Cinder: one real HTTP server on loopback.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { stringify } from 'yaml';
import { z } from 'zod';
import { type CloudAnswer, fault, ROUTES } from './routes.ts';
import { SimCloud } from './state.ts';

/** `drop` closes the connection without a word. */
export type CloudReply = CloudAnswer | 'drop';

/** Takes a request's place. `proceed` gives the reply that the cloud would, with its effect. */
export type CloudInterceptor = (proceed: () => Promise<CloudReply>) => Promise<CloudReply> | CloudReply;

const UNAUTHORIZED: CloudAnswer = {
  status: 401,
  body: { error: { code: 401, message: 'Authentication is required.' } },
};

const tokenRequest = z.object({
  auth: z.object({
    identity: z.object({
      password: z.object({ user: z.object({ name: z.string(), password: z.string() }) }).optional(),
      application_credential: z.object({ id: z.string(), secret: z.string() }).optional(),
    }),
  }),
});

export class OpenStack {
  readonly state = new SimCloud();
  /** `METHOD /path` of every request so far. */
  readonly requests: string[] = [];
  /** Roles by user. A user's name is also the id of its application credential, and its entry in `cloudsFile`. */
  readonly users = new Map([
    ['unmoor', ['admin', 'service']],
    ['admin', ['admin']],
    ['nova', ['service']],
    ['tenant', ['member']],
  ]);
  readonly password = 'sim-Keystone#1';
  /** Clear it to revoke every token. */
  readonly tokens = new Map<string, { user: string; expiresAt: number }>();
  tokenLifetimeMs = 3_600_000;
  regions = ['RegionOne'];
  /** Its default cloud is `unmoor`; `allCloudsFile` has an entry for every user. */
  readonly cloudsFile: string;
  readonly allCloudsFile: string;
  readonly #interceptors = new Set<{ pattern: RegExp; times: number; intercept: CloudInterceptor }>();
  readonly #server = createServer(async (request, response) => {
    const reply = await this.#serve(request).catch((): CloudReply => fault(500, 'The server has erred.'));
    if (reply === 'drop') return void response.destroy();
    const { status, body, headers } = reply;
    response.writeHead(status, {
      'content-type': typeof body === 'string' ? 'text/html' : 'application/json',
      ...headers,
    });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });

  constructor(dir: string) {
    this.cloudsFile = join(dir, 'clouds.yaml');
    this.allCloudsFile = join(dir, 'all-clouds.yaml');
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** Intercepts the next `times` requests whose `METHOD /path` matches. Gives a function that ends it early. */
  intercept(pattern: RegExp, intercept: CloudInterceptor, times = Number.POSITIVE_INFINITY): () => void {
    const entry = { pattern, times, intercept };
    this.#interceptors.add(entry);
    return () => void this.#interceptors.delete(entry);
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    const write = (file: string, users: string[]): void => {
      const auth = { auth_url: `${this.url}/identity`, password: this.password, project_name: 'service' };
      const clouds = Object.fromEntries(users.map((username) => [username, { auth: { ...auth, username } }]));
      writeFileSync(file, stringify({ clouds }));
    };
    write(this.cloudsFile, ['unmoor']);
    write(this.allCloudsFile, [...this.users.keys()]);
  }

  async close(): Promise<void> {
    this.#server.close().closeAllConnections();
    await once(this.#server, 'close');
  }

  async #serve(request: IncomingMessage): Promise<CloudReply> {
    const { pathname, searchParams } = new URL(request.url ?? '', this.url);
    const line = `${request.method} ${pathname}`;
    this.requests.push(line);
    const body = request.method === 'POST' && (await json(request));
    const proceed = async (): Promise<CloudReply> =>
      line === 'POST /identity/v3/auth/tokens' ? this.#issueToken(body) : this.#route(line, searchParams, request);
    for (const entry of this.#interceptors) {
      if (entry.pattern.test(line) && entry.times-- > 0) return entry.intercept(proceed);
    }
    return proceed();
  }

  #issueToken(body: unknown): CloudAnswer {
    const { password, application_credential: credential } = tokenRequest.parse(body).auth.identity;
    const user = password?.user.name ?? credential?.id ?? '';
    if (!this.users.has(user) || (password?.user.password ?? credential?.secret) !== this.password) return UNAUTHORIZED;
    const [id, now] = [randomUUID(), Date.now()];
    this.tokens.set(id, { user, expiresAt: now + this.tokenLifetimeMs });
    const catalog = Object.entries({ compute: 'compute/v2.1', volumev3: 'volume/v3' }).map(([type, path]) => ({
      type,
      endpoints: this.regions.map((region) => ({ interface: 'public', region, url: `${this.url}/${path}` })),
    }));
    const token = { issued_at: new Date(now), expires_at: new Date(now + this.tokenLifetimeMs), catalog };
    return { status: 201, headers: { 'x-subject-token': id }, body: { token } };
  }

  #route(line: string, query: URLSearchParams, { headers }: IncomingMessage): CloudAnswer | Promise<CloudAnswer> {
    const rolesOf = (header: string): string[] | undefined => {
      const token = this.tokens.get(String(headers[header]));
      return token && token.expiresAt > Date.now() ? this.users.get(token.user) : undefined;
    };
    const roles = rolesOf('x-auth-token');
    const service = rolesOf('x-service-token')?.includes('service') ?? false;
    if (!roles || (headers['x-service-token'] && !service)) return UNAUTHORIZED;
    for (const [template, route] of Object.entries(ROUTES)) {
      const params = new RegExp(`^${template.replaceAll('*', '([^/]+)')}$`).exec(line)?.slice(1);
      if (params) return route({ cloud: this.state, params, query, admin: roles.includes('admin'), service });
    }
    return fault(404, 'The resource could not be found.');
  }
}

/** `dir` is where its clouds.yaml is written. */
export async function startOpenStack({ dir }: { dir: string }): Promise<OpenStack> {
  const openstack = new OpenStack(dir);
  await openstack.listen();
  return openstack;
}
