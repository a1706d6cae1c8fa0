// The files in deploy/, put before the programs that will read them. No Docker engine is needed, and none is started.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { DYNAMIC_CONFIG } from '../../../src/roles/temporal.ts';
import { temporalBinary } from '../../../src/roles/temporal-binary.ts';
import { composeBinary, composed } from '../../support/compose.ts';
import { ensurePackages } from '../../support/debian.ts';
import { type Deployment, deploy } from '../../support/deployment.ts';
import { POLLS_PER_HOST, shippedSettings } from '../../support/shipped-temporal.ts';

const read = (file: string) => readFileSync(file, 'utf8');

let cloud: Deployment;
beforeAll(async () => {
  await ensurePackages(['prometheus']);
  await composeBinary();
  cloud = await deploy();
});
afterAll(() => cloud.close());

describe('docker-compose.yml', () => {
  test('has no default password', async () => {
    await expect(composed('docker-compose.yml', { POSTGRES_PASSWORD: '' })).rejects.toThrow('POSTGRES_PASSWORD');
  });

  test('publishes on loopback alone, keeps the database on a named volume, and checks health', async () => {
    const { services, volumes, networks } = await composed('docker-compose.yml');
    const ports = Object.values(services).flatMap(({ ports = [] }) => ports);
    expect(ports.map(({ host_ip, published }) => `${host_ip}:${published}`)).toEqual([
      '127.0.0.1:7233',
      '127.0.0.1:8233',
    ]);
    expect(services.postgres.volumes).toMatchObject([{ type: 'volume', source: 'postgres' }]);
    expect(volumes).toHaveProperty('postgres');
    expect(Object.keys(services.postgres.networks).map((name) => networks[name].internal)).toEqual([true]);
    for (const name of ['postgres', 'temporal', 'ui', 'control']) expect(services[name].healthcheck).toBeDefined();
    const mounted = Object.values(services).flatMap(({ volumes = [] }) => volumes.map(({ source }) => source));
    const ours = mounted.filter((source) => source.startsWith(resolve('deploy')));
    expect(ours.map((source) => existsSync(source))).toEqual([true, true, true]);
  });

  test("runs the gateway from the control worker's image, without the cloud's credentials", async () => {
    const { gateway, control } = (await composed('docker-compose.yml')).services;
    expect(gateway).toMatchObject({ image: control.image, command: ['serve', 'gateway'], profiles: ['mtls'] });
    expect(gateway.volumes.map(({ source }) => source)).toEqual(['/etc/unmoor/unmoor.conf', '/etc/unmoor/tls']);
  });

  test("gives Temporal the embedded server's settings, and room for the polls of 1,000 hosts", () => {
    expect(shippedSettings()).toMatchObject(DYNAMIC_CONFIG);
    for (const limit of ['frontend.namespaceCount', 'frontend.rps', 'frontend.namespaceRPS', 'matching.rps']) {
      expect(shippedSettings()[limit], limit).toBeGreaterThan(1000 * POLLS_PER_HOST);
    }
  });

  test("its namespace script keeps 30 days' history, and may run again", async () => {
    const { RETENTION } = (await composed('docker-compose.yml')).services.namespace.environment;
    const PATH = `${dirname(await temporalBinary())}:${process.env.PATH}`;
    const env = { PATH, RETENTION, TEMPORAL_ADDRESS: `127.0.0.1:${cloud.port}`, TEMPORAL_NAMESPACE: 'fresh' };
    for (let run = 0; run < 2; run++) await execa('sh', ['deploy/temporal/namespace.sh'], { env });
    const { config } = await cloud.client.workflowService.describeNamespace({ namespace: 'fresh' });
    expect(Number(config.workflowExecutionRetentionTtl.seconds)).toBe(30 * 86_400);
  });
});

test("the Kolla host container shares the host's namespaces and Nova's state", async () => {
  const { host } = (await composed('deploy/kolla-host.compose.yml')).services;
  expect(host).toMatchObject({ privileged: true, network_mode: 'host', pid: 'host', ipc: 'host' });
  expect(host.volumes.map(({ target }) => target)).toEqual(
    expect.arrayContaining(['/dev', '/sys', '/run', '/var/lib/nova', '/var/lib/unmoor']),
  );
});

test('the Kolla host container needs no volume that a host may lack', async () => {
  const needed = async (env) => Object.keys((await composed('deploy/kolla-host.compose.yml', env)).volumes ?? {});
  expect(await needed({})).toEqual(['nova_compute', 'nova_libvirt_qemu']);
  expect(await needed({ NOVA_DATA: '/var/lib/nova', LIBVIRT_QEMU: '/etc/libvirt/qemu' })).toEqual([]);
});

test('promtool accepts the alert rules, and each fires when it should', async () => {
  await execa`promtool check rules deploy/monitoring/alerts.yml`;
  expect((await execa`promtool test rules test/e2e/system/alerts.test.yml`).stdout).toContain('SUCCESS');
});

test("promtool accepts the dashboard's queries", async () => {
  const { panels } = JSON.parse(read('deploy/monitoring/dashboard.json'));
  const rules = panels.map(({ id, targets }) => ({ record: `panel_${id}`, expr: targets[0].expr }));
  const file = join(cloud.dir, 'panels.yml');
  writeFileSync(file, stringify({ groups: [{ name: 'panels', rules }] }));
  expect((await execa`promtool check rules ${file}`).stdout).toContain(`${panels.length} rules found`);
});
