// The gateway role: the one way in to Temporal for other machines, which keeps each compute host to its own work.
import { createHmac, createPrivateKey } from 'node:crypto';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import type { Settings } from '../config/settings.ts';
import { type RoleContext, type Service, together } from '../daemon/service.ts';
import { Revocations } from '../gateway/revocations.ts';
import { serveGateway } from '../gateway/server.ts';
import { Upstream } from '../gateway/upstream.ts';
import { InputError } from '../util/errors.ts';
import { isLoopback } from '../util/ports.ts';
import { readCertificate, readKeyPair } from '../work/connection.ts';

export async function startGatewayRole({ settings, log }: RoleContext): Promise<Service> {
  const { listen, ca_file, cert_file, key_file = cert_file, revoked_file } = settings.gateway;
  const { address, namespace } = settings.temporal;
  requireOtherAddress(settings);
  const ca = readCertificate(ca_file).pem;
  const { crt: cert, key } = readKeyPair(cert_file, key_file);
  const revokedFile = revoked_file ?? join(dirname(ca_file), 'revoked');
  const revocations = new Revocations(revokedFile, revoked_file !== undefined, log);
  const upstream = new Upstream(settings);

  const context = { namespace, secret: tokenSecret(key), revocations, upstream, log };
  const server = await serveGateway(listen, { ca, cert, key }, context);
  log.info({ address: listen.address, temporal: address.address, revokedFile }, 'gateway is ready');
  return together([{ stop: async () => upstream.close() }, server]);
}

/** It comes from the gateway's key, so that the hosts' running steps outlast a restart with nothing stored. */
function tokenSecret(key: Buffer): Buffer {
  const bytes = createPrivateKey(key).export({ type: 'pkcs8', format: 'der' });
  return createHmac('sha256', bytes).update('unmoor gateway tokens').digest();
}

function requireOtherAddress({ gateway: { listen }, temporal: { address } }: Settings): void {
  const isThisMachine = isLoopback(address.host) || [listen.host, hostname()].includes(address.host);
  if (!isThisMachine || address.port !== listen.port) return;
  throw new InputError(
    `[temporal] address is the gateway's own, ${address.address}. Here it must name Temporal itself.`,
  );
}
