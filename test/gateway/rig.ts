// A gateway on loopback in front of a deployment's Temporal, and clients that have certificates for it.
import { randomUUID, X509Certificate } from 'node:crypto';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { type ClientHttp2Session, connect, type OutgoingHttpHeaders } from 'node:http2';
import { join } from 'node:path';
import proto from '@temporalio/proto';
import { pino } from 'pino';
import { loadSettings } from '../../src/config/settings.ts';
import type { DetachInput } from '../../src/contract/detach-request.ts';
import { hostQueue } from '../../src/contract/messages.ts';
import { startGatewayRole } from '../../src/roles/gateway.ts';
import { freePort } from '../../src/util/ports.ts';
import { lazyClient } from '../../src/work/connection.ts';
import type { Deployment } from '../support/deployment.ts';
import { wwidOf } from '../support/plain-host.ts';
import { authority } from '../support/tls.ts';

export const SERVICE = '/temporal.api.workflowservice.v1.WorkflowService';

export type GatewayRig = Awaited<ReturnType<typeof gatewayRig>>;
export type Holder = Awaited<ReturnType<GatewayRig['holder']>>;

let volumes = 0;
export const detachOn = (host: string, terms: Partial<DetachInput> = {}): DetachInput => ({
  format: 1,
  host,
  volumes: [{ wwid: wwidOf(++volumes), addresses: [] }],
  ticket: randomUUID(),
  requestedAt: Date.now(),
  origin: { by: 'a test' },
  ...terms,
});

export function pollRequest(host: string) {
  const { PollActivityTaskQueueRequest: request } = proto.temporal.api.workflowservice.v1;
  return request.encode({ namespace: 'default', identity: host, taskQueue: { name: hostQueue(host) } }).finish();
}

export function frame(message: Uint8Array, compressed = false) {
  const framed = Buffer.concat([Buffer.of(Number(compressed), 0, 0, 0, 0), message]);
  framed.writeUInt32BE(message.length, 1);
  return framed;
}

/** One gRPC call, byte for byte. `code` is NaN if it was cut before it had a status. */
export function rawCall(session: ClientHttp2Session, path: string, body: Buffer, headers: OutgoingHttpHeaders = {}) {
  const grpc = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' };
  return new Promise<{ code: number; message: string }>((resolve) => {
    const seen = {};
    const call = session.request({ ...grpc, ...headers }).on('error', () => undefined);
    for (const event of ['response', 'trailers']) call.on(event, (received) => Object.assign(seen, received));
    call.on('close', () => {
      resolve({ code: Number(seen['grpc-status']), message: decodeURI(seen['grpc-message'] ?? '') });
    });
    call.resume().end(body);
  });
}

/** Writes the gateway's settings into the deployment's unmoor.conf, and starts nothing. */
export async function gatewayRig(cloud: Deployment) {
  const ca = await authority(cloud.dir, 'ca');
  const listen = `127.0.0.1:${await freePort()}`;
  cloud.configure({ gateway: { listen, ca_file: ca.ca_file, ...(await ca.issue('controller-1')) } });
  const revokedFile = join(cloud.dir, 'revoked');
  const lines = [];
  const closers: (() => unknown)[] = [];

  /** Someone with a certificate, and an unmoor.conf that leads through the gateway. */
  async function holder(name: string, terms?: Parameters<typeof ca.issue>[1], issuer = ca) {
    const { cert_file, key_file } = await issuer.issue(name, terms);
    const options = { address: listen, server_name: 'controller-1', ca_file: ca.ca_file, cert_file, key_file };
    const section = Object.entries(options).map(([option, value]) => `${option} = ${value}`);
    const env = { UNMOOR_CONFIG: `${cert_file}.conf` };
    const direct = readFileSync(cloud.env.UNMOOR_CONFIG, 'utf8');
    writeFileSync(env.UNMOOR_CONFIG, direct.replace(/^address = .*/m, section.join('\n')));
    const settings = loadSettings({}, env);
    const client = lazyClient(settings);
    closers.push(() => client.connection.close());
    const [cert, key, trusted] = [cert_file, key_file, ca.ca_file].map((file) => readFileSync(file));
    const serial = new X509Certificate(cert).serialNumber;
    return {
      env,
      settings,
      client,
      serial,
      service: client.workflowService,
      json: (...args: string[]) => cloud.json(args, { env }),
      revoke: () => appendFileSync(revokedFile, `serial=${serial}\n`),
      connect() {
        const session = connect(`https://${listen}`, { ca: trusted, cert, key, servername: 'controller-1' });
        closers.push(() => session.destroy());
        return session.on('error', () => undefined);
      },
    };
  }

  return {
    listen,
    revokedFile,
    holder,
    /** What a gateway in this process has logged. */
    lines,
    /** Runs the gateway in this process, from the source. */
    async start(settings = cloud.settings()) {
      const log = pino({}, { write: (line) => void lines.push(JSON.parse(line)) });
      const gateway = await startGatewayRole({ settings, log });
      closers.push(gateway.stop);
      return gateway;
    },
    async close() {
      for (const close of closers.toReversed()) await close();
    },
  };
}
