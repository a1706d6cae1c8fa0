// The gateway's own connection to Temporal.
import type { IncomingHttpHeaders } from 'node:http2';
import { type ChannelCredentials, Client, connectivityState, credentials, Metadata } from '@grpc/grpc-js';
import type { Settings } from '../config/settings.ts';
import { type ConnectionOptions, connectionOptions } from '../work/connection.ts';
import { GRPC_STATUS } from '../work/temporal-enums.ts';
import type { GrpcStatus } from './grpc-stream.ts';

/** Other headers could claim an identity or a priority. */
const PASSED_HEADERS = ['client-name', 'client-version', 'supported-features'];
/** As much as Temporal's own clients accept. */
const MOST_REPLY_BYTES = 128 * 2 ** 20;

export interface UpstreamCall {
  path: string;
  message: Buffer;
  headers: IncomingHttpHeaders;
  deadline: number;
  signal: AbortSignal;
}

export type UpstreamAnswer = { reply: Buffer } | { failure: GrpcStatus };

const asItIs = (message: Buffer): Buffer => message;

export class Upstream {
  readonly #client: Client;
  readonly #address: string;
  readonly #metadata = new Metadata();

  constructor(settings: Settings) {
    const { address, tls, apiKey } = connectionOptions(settings);
    const serverName = tls ? tls.serverNameOverride : undefined;
    this.#address = address;
    this.#client = new Client(address, credentialsFor(tls), {
      'grpc.max_receive_message_length': MOST_REPLY_BYTES,
      'grpc.initial_reconnect_backoff_ms': 200,
      'grpc.max_reconnect_backoff_ms': 2000,
      'grpc.keepalive_time_ms': 30_000,
      'grpc.enable_http_proxy': 0,
      'grpc.enable_channelz': 0,
      ...(serverName && { 'grpc.ssl_target_name_override': serverName, 'grpc.default_authority': serverName }),
    });
    if (apiKey) {
      this.#metadata.set('authorization', `Bearer ${apiKey}`);
      this.#metadata.set('temporal-namespace', settings.temporal.namespace);
    }
  }

  call({ path, message, headers, deadline, signal }: UpstreamCall): Promise<UpstreamAnswer> {
    const metadata = this.#metadata.clone();
    for (const name of PASSED_HEADERS) {
      const value = headers[name];
      if (typeof value === 'string' && /^[ -~]{1,200}$/.test(value)) metadata.set(name, value);
    }
    return new Promise((resolve) => {
      const call = this.#client.makeUnaryRequest(
        path,
        asItIs,
        asItIs,
        message,
        metadata,
        { deadline },
        (error, reply) => {
          if (!error) return resolve({ reply: reply ?? Buffer.alloc(0) });
          const [details] = error.metadata.get('grpc-status-details-bin').filter((value) => typeof value !== 'string');
          resolve({ failure: { code: error.code, message: this.#explain(error.code, error.details), details } });
        },
      );
      signal.addEventListener('abort', () => call.cancel());
    });
  }

  close(): void {
    this.#client.close();
  }

  /** The client would otherwise take it that the gateway is down. */
  #explain(code: number, message: string): string {
    if (code !== GRPC_STATUS.unavailable) return message;
    const connected = this.#client.getChannel().getConnectivityState(false) === connectivityState.READY;
    return connected ? message : `the gateway is running, but cannot reach Temporal at ${this.#address}: ${message}`;
  }
}

function credentialsFor(tls: ConnectionOptions['tls']): ChannelCredentials {
  if (!tls) return credentials.createInsecure();
  const pems = [tls.serverRootCACertificate, tls.clientCertPair?.key, tls.clientCertPair?.crt];
  const [ca, key, cert] = pems.map((pem) => pem && Buffer.from(pem));
  return credentials.createSsl(ca, key, cert);
}
