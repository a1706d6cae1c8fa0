// An audit of 20,000 devices and 300 hosts, at 200 ms a Unisphere read.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { NativeConnection } from '@temporalio/worker';
import { pino } from 'pino';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { hostQueue } from '../../../src/contract/messages.ts';
import { inventoryOf } from '../../../src/host/scan.ts';
import { installRuntime, polling, startWorker } from '../../../src/roles/worker.ts';
import { type OpenStack, startOpenStack } from '../../../src/sim/openstack/server.ts';
import { startUnisphere, type Unisphere } from '../../../src/sim/unisphere/server.ts';
import { type Deployment, deploy, type Served } from '../../support/deployment.ts';
import { iscsi, plainHost } from '../../support/plain-host.ts';
import { connectionInfo } from '../../support/world.ts';
import { FEW_ROUNDS, peakMegabytes, results, secondsOf, withSpread } from './measure.ts';

const HOSTS = Number(process.env.BENCH_HOSTS ?? 300);
const DEVICES = Number(process.env.BENCH_DEVICES ?? 20_000);
/** Three quarters of the volumes are attached, two to an instance. */
const PER_HOST = Math.floor((0.75 * DEVICES) / HOSTS);
const FORGOTTEN = 100;

const fact = results('MEASURE', 'VALUE');
const log = pino({}, { write() {} });

let cloud: Deployment;
let control: Served;
/** The hosts share one. Node 20 copies each connection's context to every promise, which 300 would make very slow. */
let connection: NativeConnection;
let unisphere: Unisphere;
let openstack: OpenStack;
const stops: (() => Promise<void>)[] = [];

/** The simulators' own methods search all that they hold, so the rows are written directly. */
async function addHost(name: string) {
  const [{ array }, { state }, site] = [unisphere, openstack, await plainHost()];
  state.computeHosts.add(name);
  const group = array.addGroup(`OS-${name}-SRP_1-DiamodNONE-PG1`);
  array.views.set(name, { name, group: group.name, host: name, portGroup: 'PG1' });
  let instance = '';
  for (let lun = 0; lun < PER_HOST; lun++) {
    if (lun % 2 === 0) instance = state.addServer('active', { host: name });
    const [id, volumeId, addresses] = [randomUUID(), state.addVolume({ status: 'in-use' }), iscsi(lun)];
    const attached = { status: 'attached', host: name, connectionInfo: connectionInfo(addresses) } as const;
    state.attachments.set(id, { id, volumeId, instance, ...attached });
    state.servers.get(instance).mappings.set(volumeId, { attachmentId: id, deleteOnTermination: false });
    const device = array.addVolume({ volumeId, groups: [group.name] });
    site.kernel.open(site.kernel.attach(`3${array.wwn(device).toLowerCase()}`, addresses));
  }
  // Real hosts scan side by side. These share one thread, so each scans once, and then takes as long to answer.
  const started = performance.now();
  const inventory = await inventoryOf(site.host);
  const scanMs = performance.now() - started;
  await site.close();
  const health = { version: '0', hook: 'no-nova', leftovers: [] };
  const activities = { reportHost: ({ about }) => sleep(scanMs, about === 'inventory' ? inventory : health) };
  const options = { taskQueue: hostQueue(name), activities, connection, maxConcurrentActivityTaskPolls: 1 };
  stops.push(startWorker({ settings: cloud.settings(), log }, options).stop);
}

beforeAll(async () => {
  installRuntime(log);
  cloud = await deploy();
  connection = await NativeConnection.connect({ address: `127.0.0.1:${cloud.port}` });
  const { dir } = cloud;
  unisphere = await startUnisphere({ dir, latency: { read: 200, write: 0, job: 0 } });
  openstack = await startOpenStack({ dir });
  cloud.configure({
    array: { cinder_conf: unisphere.writeCinderConf() },
    openstack: { clouds_file: openstack.cloudsFile },
  });
  control = await cloud.serve(['control']);
  openstack.state.computeHosts.clear();
  for (let n = 1; n <= HOSTS; n++) await addHost(`compute-${n}`);
  const { array } = unisphere;
  while (array.volumes.size < DEVICES - FORGOTTEN) array.addVolume({ volumeId: openstack.state.addVolume() });
  while (array.volumes.size < DEVICES) array.addVolume({ volumeId: randomUUID() });
  await vi.waitUntil(() => [...polling.values()].every(Boolean), { timeout: 120_000 });
});

afterAll(async () => {
  await Promise.all(stops.map((stop) => stop()));
  await connection.close();
  await Promise.all([cloud.close(), unisphere.close(), openstack.close()]);
});

async function timeAudit(findings: number, ...flags: string[]) {
  return secondsOf(async () => {
    const { audited, unaudited, omitted, totals } = await cloud.json(['audit', ...flags]);
    expect({ audited, unaudited, omitted, totals }).toMatchObject({
      audited: { devices: DEVICES, hosts: HOSTS },
      unaudited: [],
      omitted: 0,
      totals: [{ kind: 'unknown-device', count: findings }],
    });
  });
}

test('an audit with findings, and so with both looks and the pause between them', async () => {
  const samples = [];
  for (let round = 0; round < FEW_ROUNDS; round++) samples.push(await timeAudit(FORGOTTEN));
  fact(`unmoor audit, ${DEVICES} devices and ${HOSTS} hosts (s)`, withSpread(samples));
  fact('  reads of Unisphere', unisphere.requests.length / FEW_ROUNDS);
  fact("  the control worker's memory (MB)", peakMegabytes(control.pid));
  fact('unmoor hosts (s)', await secondsOf(async () => expect((await cloud.cli(['hosts'])).exitCode).toBe(0)));
});

test("every device as a finding still fits in Temporal's reply", async () => {
  openstack.state.volumes.clear();
  openstack.state.attachments.clear();
  unisphere.array.views.clear();
  fact(`with ${DEVICES} findings (s)`, await timeAudit(DEVICES, '--skip', 'stray-host-device'));
});
