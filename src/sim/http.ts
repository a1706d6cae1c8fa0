// What the simulated HTTP servers share: listening on loopback, routing, replying and interception.
import { once } from 'node:events';
import type { IncomingMessage, RequestListener, Server } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface SimulatedAnswer {
  status: number;
  /** A string is sent as HTML, and anything else as JSON. */
  body?: object | string;
  headers?: Record<string, string>;
}

/** `drop` closes the connection without an answer. */
export type SimulatedReply = SimulatedAnswer | 'drop';

/** Sends the reply that `serve` gives. If it throws, the connection is dropped. */
export function replyWith(serve: (request: IncomingMessage) => Promise<SimulatedReply>): RequestListener {
  return async (request, response) => {
    const reply = await serve(request).catch((): SimulatedReply => 'drop');
    if (reply === 'drop') {
      response.destroy();
      return;
    }
    const { status, body, headers } = reply;
    const isHtml = typeof body === 'string';
    response.writeHead(status, { 'content-type': isHtml ? 'text/html' : 'application/json', ...headers });
    response.end(isHtml ? body : JSON.stringify(body));
  };
}

/** Gives the port. With 0, a free one is chosen. */
export async function listenOnLoopback(server: Server, port: number): Promise<number> {
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/** Also drops the requests that are in flight. */
export async function closeServer(server: Server): Promise<void> {
  const closed = new Promise((resolve) => server.close(resolve));
  server.closeAllConnections();
  await closed;
}

/**
 * The first route whose template matches `METHOD /path`. A `*` in a template stands for one part of the path, and those
 * parts are the `params`. `expand` fills in a server's own placeholders.
 */
export function findRoute<Route>(
  routes: Record<string, Route>,
  requestLine: string,
  expand = (template: string): string => template,
): { route: Route; params: string[] } | undefined {
  for (const [template, route] of Object.entries(routes)) {
    const pattern = expand(template).replaceAll('*', '([^/]+)');
    const match = new RegExp(`^${pattern}$`).exec(requestLine);
    if (match) return { route, params: match.slice(1).map(decodeURIComponent) };
  }
  return undefined;
}

/** Handlers that answer requests in a server's place, to inject a fault or a delay. */
export class Interceptors<Handler> {
  readonly #entries = new Set<{ pattern: RegExp; handler: Handler; remaining: number }>();

  /** Gives a function that removes the handler early. */
  add(pattern: RegExp, handler: Handler, times = Number.POSITIVE_INFINITY): () => void {
    const entry = { pattern, handler, remaining: times };
    this.#entries.add(entry);
    return () => void this.#entries.delete(entry);
  }

  /** The oldest handler that matches `METHOD /path`. This uses up one of its times. */
  take(requestLine: string): Handler | undefined {
    const entry = [...this.#entries].find(({ pattern, remaining }) => remaining > 0 && pattern.test(requestLine));
    if (entry) entry.remaining--;
    return entry?.handler;
  }
}
