// The clients' open connections. Each is admitted by its certificate, for as long as that stays good.
import type { IncomingHttpHeaders, ServerHttp2Session, ServerHttp2Stream } from 'node:http2';
import type { TLSSocket } from 'node:tls';
import { messageOf } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { GRPC_STATUS } from '../work/temporal-enums.ts';
import { Allowance } from './allowance.ts';
import { type Client, relay } from './calls.ts';
import { isOver, sendFailure } from './grpc-stream.ts';
import { holderOf } from './holder.ts';
import { Refusal, RoutineRefusal } from './refusal.ts';
import type { Revocations } from './revocations.ts';
import { TokenSeal } from './token-seal.ts';
import type { Upstream } from './upstream.ts';

const IDLE_MS = 300_000;
/** A connection that is not admitted stays this long, so that its first call can be told why. */
const EXPLAIN_FOR_MS = 2000;

export interface GatewayContext {
  namespace: string;
  /** Signs the tokens that clients are given. */
  secret: Buffer;
  revocations: Revocations;
  upstream: Upstream;
  log: Logger;
}

interface Peer {
  serial: string;
  expiresAt: number;
  /** How messages name it, such as `host compute-1`. */
  title: string;
  allowance: Allowance;
  log: Logger;
}

export class Connections {
  readonly #context: GatewayContext;
  readonly #admitted = new Map<ServerHttp2Session, Peer>();
  /** By title, so that neither more connections nor a second certificate gives a client more. */
  readonly #allowances = new Map<string, Allowance>();

  constructor(context: GatewayContext) {
    this.#context = context;
  }

  /** TLS has shown by now that the client holds a certificate from the CA. */
  accept(session: ServerHttp2Session): void {
    const { namespace, secret, log } = this.#context;
    const socket = session.socket as TLSSocket;
    const certificate = socket.getPeerCertificate();
    const serial = certificate.serialNumber;
    const holder = holderOf(certificate);
    const title = 'fault' in holder ? `certificate ${serial}` : `${holder.role} ${holder.name}`;
    const peer: Peer = {
      serial,
      expiresAt: Date.parse(certificate.valid_to),
      title,
      allowance: this.#allowanceOf(title),
      log: log.child({ client: title, serial, from: socket.remoteAddress }),
    };
    try {
      if ('fault' in holder) throw new Refusal(`it ${holder.fault}`, GRPC_STATUS.unauthenticated);
      const lapse = this.#lapseOf(peer);
      if (lapse) throw new Refusal(lapse, GRPC_STATUS.unauthenticated);
      if (holder.role !== 'full') session.once('close', peer.allowance.hold('connections'));
      const tokens = new TokenSeal(secret, `${namespace} ${title}`);
      this.#serve(session, peer, { ...holder, namespace, tokens, allowance: peer.allowance });
    } catch (error) {
      session.on('stream', (stream, headers) => refuse(ignoringErrors(stream), headers, peer, error));
      setTimeout(() => session.destroy(), EXPLAIN_FOR_MS).unref();
    }
  }

  /** Cuts the connections whose certificates have been revoked or have expired, and their calls with them. */
  cutLapsed(): void {
    for (const [session, peer] of this.#admitted) {
      const reason = this.#lapseOf(peer);
      if (!reason) continue;
      peer.log.warn({ reason }, 'cut a connection');
      this.#admitted.delete(session);
      session.destroy();
    }
  }

  all(): ServerHttp2Session[] {
    return [...this.#admitted.keys()];
  }

  #serve(session: ServerHttp2Session, peer: Peer, client: Client): void {
    this.#admitted.set(session, peer);
    session.once('close', () => this.#admitted.delete(session));
    session.setTimeout(IDLE_MS, () => session.destroy());
    session.on('stream', (stream, headers) => {
      relay(ignoringErrors(stream), headers, client, this.#context.upstream).catch((error: unknown) =>
        refuse(stream, headers, peer, error),
      );
    });
    if (peer.allowance.trySpend('log lines')) peer.log.info('admitted a connection');
  }

  #lapseOf({ serial, expiresAt }: Peer): string | undefined {
    if (this.#context.revocations.has(serial)) return `its certificate, serial ${serial}, has been revoked`;
    return Date.now() > expiresAt ? 'its certificate has expired' : undefined;
  }

  #allowanceOf(title: string): Allowance {
    const allowance = this.#allowances.get(title) ?? new Allowance();
    this.#allowances.set(title, allowance);
    return allowance;
  }
}

/** A stream that fails also closes, which is what ends its call. */
function ignoringErrors(stream: ServerHttp2Stream): ServerHttp2Stream {
  return stream.on('error', () => undefined);
}

function refuse(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, peer: Peer, error: unknown): void {
  const { title, allowance, log } = peer;
  const call = (headers[':path'] ?? '').split('/').at(-1)?.slice(0, 100);
  const reason = messageOf(error).slice(0, 1000);
  if (!(error instanceof Refusal)) {
    if (!isOver(stream) && allowance.trySpend('log lines')) log.error({ call, error: reason }, 'a call failed');
    sendFailure(stream, { code: GRPC_STATUS.internal, message: `the gateway failed on ${call}: ${reason}` });
    return;
  }
  if (error instanceof RoutineRefusal) log.debug({ call, reason }, 'refused a call');
  else if (allowance.trySpend('log lines')) log.warn({ call, reason }, 'refused a call');
  sendFailure(stream, { code: error.code, message: `the gateway refused ${call} from ${title}: ${reason}` });
}
