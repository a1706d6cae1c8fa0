// A simulated Keystone, Nova and Cinder: one real HTTP server on loopback.
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { stringify } from 'yaml';
import { z } from 'zod';
import {
  closeServer,
  findRoute,
  Interceptors,
  listenOnLoopback,
  replyWith,
  type SimulatedAnswer,
  type SimulatedReply,
} from '../http.ts';
import { fault, ROUTES } from './routes.ts';
import { SimCloud } from './state.ts';

/** Answers in the cloud's place. `proceed` carries the request out, and gives the cloud's own reply. */
export type CloudInterceptor = (proceed: () => Promise<SimulatedReply>) => Promise<SimulatedReply> | SimulatedReply;

const UNAUTHORIZED: SimulatedAnswer = {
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
  readonly #interceptors = new Interceptors<CloudInterceptor>();
  readonly #server = createServer(
    replyWith((request) => this.#serve(request).catch(() => fault(500, 'The server has erred.'))),
  );
  #port = 0;

  constructor(dir: string) {
    this.cloudsFile = join(dir, 'clouds.yaml');
    this.allCloudsFile = join(dir, 'all-clouds.yaml');
  }

  get url(): string {
    return `http://127.0.0.1:${this.#port}`;
  }

  /** Intercepts the next `times` requests whose `METHOD /path` matches. Gives a function that ends it early. */
  intercept(pattern: RegExp, interceptor: CloudInterceptor, times?: number): () => void {
    return this.#interceptors.add(pattern, interceptor, times);
  }

  async listen(): Promise<void> {
    this.#port = await listenOnLoopback(this.#server, this.#port);
    const write = (file: string, users: string[]): void => {
      const auth = { auth_url: `${this.url}/identity`, password: this.password, project_name: 'service' };
      const clouds = Object.fromEntries(users.map((username) => [username, { auth: { ...auth, username } }]));
      writeFileSync(file, stringify({ clouds }));
    };
    write(this.cloudsFile, ['unmoor']);
    write(this.allCloudsFile, [...this.users.keys()]);
  }

  close(): Promise<void> {
    return closeServer(this.#server);
  }

  async #serve(request: IncomingMessage): Promise<SimulatedReply> {
    const { pathname, searchParams } = new URL(request.url ?? '', this.url);
    const line = `${request.method} ${pathname}`;
    this.requests.push(line);
    const body = request.method === 'POST' && (await json(request));
    const proceed = async (): Promise<SimulatedReply> =>
      line === 'POST /identity/v3/auth/tokens'
        ? this.#issueToken(body)
        : this.#route(line, searchParams, request, body);
    const interceptor = this.#interceptors.take(line);
    return interceptor ? interceptor(proceed) : proceed();
  }

  #issueToken(body: unknown): SimulatedAnswer {
    const { password, application_credential: credential } = tokenRequest.parse(body).auth.identity;
    const user = password?.user.name ?? credential?.id ?? '';
    if (!this.users.has(user) || (password?.user.password ?? credential?.secret) !== this.password) return UNAUTHORIZED;
    const id = randomUUID();
    const now = Date.now();
    this.tokens.set(id, { user, expiresAt: now + this.tokenLifetimeMs });
    const catalog = Object.entries({ compute: 'compute/v2.1', volumev3: 'volume/v3' }).map(([type, path]) => ({
      type,
      endpoints: this.regions.map((region) => ({ interface: 'public', region, url: `${this.url}/${path}` })),
    }));
    const token = { issued_at: new Date(now), expires_at: new Date(now + this.tokenLifetimeMs), catalog };
    return { status: 201, headers: { 'x-subject-token': id }, body: { token } };
  }

  #route(
    line: string,
    query: URLSearchParams,
    { headers }: IncomingMessage,
    body: unknown,
  ): SimulatedAnswer | Promise<SimulatedAnswer> {
    const rolesOf = (header: string): string[] | undefined => {
      const token = this.tokens.get(String(headers[header]));
      return token && token.expiresAt > Date.now() ? this.users.get(token.user) : undefined;
    };
    const roles = rolesOf('x-auth-token');
    const service = rolesOf('x-service-token')?.includes('service') ?? false;
    if (!roles || (headers['x-service-token'] && !service)) return UNAUTHORIZED;
    const match = findRoute(ROUTES, line);
    if (!match) return fault(404, 'The resource could not be found.');
    return match.route({
      cloud: this.state,
      params: match.params,
      query,
      body,
      admin: roles.includes('admin'),
      service,
    });
  }
}

/** `dir` is where its clouds.yaml is written. */
export async function startOpenStack({ dir }: { dir: string }): Promise<OpenStack> {
  const openstack = new OpenStack(dir);
  await openstack.listen();
  return openstack;
}
