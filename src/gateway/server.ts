// The gateway's port: TLS with client certificates, and HTTP/2 within it.
import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import type { TLSSocket } from 'node:tls';
import type { Endpoint } from '../config/values.ts';
import { periodic, type Service } from '../daemon/service.ts';
import { within } from '../util/deadline.ts';
import { codeOf, messageOf, UnavailableError } from '../util/errors.ts';
import { Allowance } from './allowance.ts';
import { Connections, type GatewayContext } from './connections.ts';

const CHECK_CERTIFICATES_MS = 1000;
/** Every host connects at once after a restart. */
const BACKLOG = 4096;
const HANDSHAKE_WITHIN_MS = 30_000;
const STREAMS_PER_CONNECTION = 1000;
const CONNECTION_MEMORY_MB = 32;
/** Enough for a short call to end. Long polls are cut, and their workers poll again. */
const DRAIN_MS = 1000;

export interface GatewayTls {
  ca: Buffer;
  cert: Buffer;
  key: Buffer;
}

export async function serveGateway(listen: Endpoint, tls: GatewayTls, context: GatewayContext): Promise<Service> {
  const { revocations, log } = context;
  const connections = new Connections(context);
  const server = createSecureServer({
    ...tls,
    requestCert: true,
    rejectUnauthorized: true,
    minVersion: 'TLSv1.2',
    handshakeTimeout: HANDSHAKE_WITHIN_MS,
    maxSessionMemory: CONNECTION_MEMORY_MB,
    settings: { maxConcurrentStreams: STREAMS_PER_CONNECTION },
  });
  server.on('session', (session) => {
    try {
      connections.accept(session);
    } catch (error) {
      log.error({ error: messageOf(error) }, 'cannot accept a connection');
      session.destroy();
    }
  });

  const strangers = new Allowance();
  server.on('tlsClientError', (error: Error, socket: TLSSocket) => {
    const reason = String(socket.authorizationError ?? codeOf(error) ?? error.message);
    // A health check connects, and says nothing.
    if (reason !== 'ECONNRESET' && strangers.trySpend('log lines')) {
      log.warn({ from: socket.remoteAddress, reason }, 'refused a connection');
    }
    socket.destroy();
  });

  try {
    await once(server.listen({ host: listen.host, port: listen.port, backlog: BACKLOG }), 'listening');
  } catch (error) {
    throw new UnavailableError(`[gateway] listen: cannot listen on ${listen.address}: ${codeOf(error)}`);
  }
  server.on('error', (error) => log.error({ error: messageOf(error) }, 'cannot accept a connection'));

  async function checkCertificates(): Promise<void> {
    revocations.refresh();
    connections.cutLapsed();
  }
  const checks = periodic(CHECK_CERTIFICATES_MS, checkCertificates, (error) =>
    log.error({ error: messageOf(error) }, 'cannot check for revoked certificates'),
  );

  return {
    async stop() {
      await checks.stop();
      const closed = new Promise((resolve) => server.close(resolve));
      for (const session of connections.all()) session.close();
      await within(DRAIN_MS, closed);
      for (const session of connections.all()) session.destroy();
    },
  };
}
