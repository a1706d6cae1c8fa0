// The host side at scale, on simulated hosts and without emulation.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { pino } from 'pino';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hostActivities } from '../../../activities/host/steps.ts';
import { detachRequest } from '../../../src/contract/detach-request.ts';
import { hostQueue } from '../../../src/contract/messages.ts';
import { scanHost } from '../../../src/host/scan.ts';
import { installRuntime, startWorker } from '../../../src/roles/worker.ts';
import { submit } from '../../../src/work/work.ts';
import { type Deployment, deploy, type Served } from '../../support/deployment.ts';
import { iscsi, type PlainHost, plainHost, wwidOf } from '../../support/plain-host.ts';
import { cpuSeconds, median, results, secondsOf } from './measure.ts';

const row = results('MEASURE', 'SMALL', 'TEN TIMES LARGER');
const fact = results('MEASURE', 'VALUE');
const log = pino({}, { write() {} });
const range = (count: number) => Array.from({ length: count }, (_, n) => n + 1);

let cloud: Deployment;
let control: Served;
beforeAll(async () => {
  cloud = await deploy({ host: { park_after: 0 } });
  control = await cloud.serve(['control']);
  installRuntime(log);
});
afterAll(() => cloud.close());

async function hostWith(volumes: number) {
  const site = await plainHost();
  for (const lun of range(volumes)) site.kernel.attach(wwidOf(lun), iscsi(lun, 4));
  return site;
}

async function medianOf(runs: number, work: (run: number) => Promise<unknown>) {
  const samples = [];
  for (const run of range(runs)) samples.push(await secondsOf(() => work(run)));
  return median(samples);
}

const request = (host: string, lun: number) =>
  detachRequest({
    format: 1,
    host,
    volumes: [{ wwid: wwidOf(lun), addresses: [] }],
    ticket: randomUUID(),
    requestedAt: Date.now(),
    origin: { by: 'bench' },
  });

const envOf = ({ dir }: PlainHost) => ({ UNMOOR_STATE_DIR: dir, UNMOOR_SIMULATOR: join(dir, 'host.sock') });

test('inspection of 400 and 4,000 paths', async () => {
  const figures = [];
  for (const volumes of [100, 1000]) {
    const site = await hostWith(volumes);
    // Rendering the simulator's sysfs is not the product's cost.
    const files = await site.host.machine.files();
    site.host.machine.files = async () => files;
    const inspect = async (lun: number) =>
      expect(await site.stepwise([{ addresses: iscsi(lun, 4) }])('inspect')).toMatchObject({ wwid: wwidOf(lun) });
    const scan = async () => expect(await scanHost(site.host)).toHaveLength(volumes);
    figures.push([1000 * (await medianOf(21, inspect)), 1000 * (await medianOf(3, scan))]);
    await site.close();
  }
  row('inspect, 400 and 4,000 paths (ms)', ...figures.map(([inspect]) => inspect));
  row('scan, 400 and 4,000 paths (ms)', ...figures.map(([, scan]) => scan));
});

test('each command, with 5 and 50 volumes', async () => {
  const figures: Record<string, number[]> = {};
  for (const volumes of [5, 50]) {
    const [site, host] = [await hostWith(volumes), `commands-${volumes}`];
    const env = envOf(site);
    const worker = await cloud.serve(['host', '--host', host], { env });
    const run = async (name: string, args: string[], runs = 3, exitCodes = [0]) => {
      const once = async () => expect(exitCodes).toContain((await cloud.cli(args, { env })).exitCode);
      figures[name] = [...(figures[name] ?? []), await medianOf(runs, once)];
    };
    const [on, all] = [['--host', host], range(volumes).flatMap((lun) => ['--wwid', wwidOf(lun)])];
    await run('--help', ['--help']);
    await run('scan', ['scan', ...on]);
    await run('doctor', ['doctor', ...on], 3, [0, 1]);
    await run('detach --dry-run', ['detach', '--dry-run', ...on, ...all]);
    const uses = range(volumes).map((lun) => site.kernel.open(site.kernel.mapOf(wwidOf(lun)).name));
    for (const lun of range(volumes)) await submit(cloud.client, request(host, lun));
    await expect
      .poll(async () => (await cloud.client.workflow.count(`UnmoorHost = '${host}' AND UnmoorState = 'blocked'`)).count)
      .toBe(volumes);
    await run('status', ['status', ...on], 3, [0, 3]);
    await run('retry --host', ['retry', ...on], 1, [0, 3]);
    await run('cancel --host', ['cancel', ...on], 1);
    for (const use of uses) await site.kernel.close(use);
    await run('detach', ['detach', ...on, ...all], 1);
    expect(site.kernel.disks.size).toBe(0);
    await worker.stop();
    await site.close();
  }
  for (const [name, seconds] of Object.entries(figures)) row(`unmoor ${name} (s)`, ...seconds);
});

test('an idle host worker, a release, and a restart', async () => {
  const site = await hostWith(8);
  const start = () => cloud.serve(['host', '--host', 'idle'], { env: envOf(site) });
  const worker = await start();
  const finished = async (id: string) =>
    expect(await cloud.client.workflow.getHandle(id).result()).toMatchObject({ items: [{ outcome: 'detached' }] });

  const releases = [];
  for (const lun of range(5)) {
    const use = site.kernel.open(site.kernel.mapOf(wwidOf(lun)).name);
    const id = await submit(cloud.client, request('idle', lun));
    await sleep(1500);
    releases.push(await secondsOf(() => site.kernel.close(use).then(() => finished(id))));
  }
  fact('from the release of a busy map to done (s)', median(releases));

  const before = cpuSeconds(worker.pid);
  await sleep(30_000);
  fact('idle host worker (% of a core)', (cpuSeconds(worker.pid) - before) / 0.3);
  fact(
    'idle host worker (MB resident)',
    Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${worker.pid}/status`, 'utf8'))[1]) / 1024,
  );

  const { deleteDisk } = site.devices;
  const killed = new Promise((resolve) => {
    site.devices.deleteDisk = (...call) =>
      worker
        .kill()
        .then(resolve)
        .then(() => deleteDisk(...call));
  });
  const id = await submit(cloud.client, request('idle', 6));
  await killed;
  fact(
    'from kill -9 in a step, restarted at once, to done (s)',
    await secondsOf(() => start().then(() => finished(id))),
  );
  await site.close();
});

test('draining 100 hosts of 10 instances', async () => {
  const sites = await Promise.all(range(100).map(() => hostWith(10)));
  const workers = sites.map(({ host }, n) =>
    startWorker(
      { settings: cloud.settings(), log },
      { taskQueue: hostQueue(`drain-${n}`), activities: hostActivities(host, log) },
    ),
  );
  await sleep(5000);
  const pids = {
    'Temporal server': Number(/"serverPid":(\d+)/.exec(cloud.temporal.log())[1]),
    'control worker': control.pid,
    'hosts, simulators and client': process.pid,
  };
  const before = Object.values(pids).map(cpuSeconds);
  // Nova drains a host one instance at a time.
  const drain = (n: number) =>
    pLimit(1).map(range(10), async (lun) =>
      cloud.client.workflow.getHandle(await submit(cloud.client, request(`drain-${n}`, lun))).result(),
    );
  const seconds = await secondsOf(() => Promise.all(sites.map((_, n) => drain(n))));
  expect(sites.map(({ kernel }) => kernel.disks.size + kernel.mappings.size + kernel.sessions.size)).toEqual(
    sites.map(() => 0),
  );
  fact('drain of 1,000 instances (detaches a second)', 1000 / seconds);
  for (const [n, [name, pid]] of Object.entries(pids).entries())
    fact(`  CPU for each: ${name} (ms)`, cpuSeconds(pid) - before[n]);
  await Promise.all(workers.map((worker) => worker.stop()));
  await Promise.all(sites.map((site) => site.close()));
});
