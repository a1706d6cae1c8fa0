// What deploy/temporal gives a cloud: the server's settings, and the gateway.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { vi } from 'vitest';
import { parse } from 'yaml';
import { freePort, isListening } from '../../src/util/ports.ts';
import { ensurePackages } from './debian.ts';
import type { Deployment } from './deployment.ts';

/** test/e2e/bench/fleet.test.ts measures this on a real host worker. */
export const POLLS_PER_HOST = 5;

export function shippedSettings(): Record<string, unknown> {
  const settings = Object.entries(parse(readFileSync('deploy/temporal/dynamic-config.yaml', 'utf8')));
  return Object.fromEntries(settings.map(([key, [{ value }]]) => [key, value]));
}

/** Real HAProxy on loopback, with certificates made as docs/security.md says. Gives compute-1's. */
export async function startGateway({ dir, port: temporal }: Deployment) {
  await ensurePackages(['haproxy', 'openssl']);
  const [, recipe] = /```sh\n(.*?)```/s.exec(readFileSync('docs/security.md', 'utf8'));
  await execa('sh', ['-ec', recipe], { cwd: dir });
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const env = { GATEWAY_LISTEN: address, GATEWAY_TEMPORAL: `127.0.0.1:${temporal}`, GATEWAY_TLS_DIR: dir };
  const gateway = execa('/usr/sbin/haproxy', ['-db', '-f', 'deploy/temporal/haproxy.cfg'], { env, reject: false });
  await vi.waitUntil(() => isListening({ host: '127.0.0.1', port }), { timeout: 60_000 });
  const [ca_file, cert_file, key_file] = ['ca.pem', 'compute-1.pem', 'compute-1.key'].map((name) => join(dir, name));
  return { address, ca_file, cert_file, key_file, stop: () => void gateway.kill() };
}
