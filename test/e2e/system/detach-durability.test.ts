// Every activity of a detach meets a failure before its effect and a lost reply after it; then its processes die.
// The table of scenarios has the host worker's kill -9 at each step, on the real kernel too.
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import { hostActivities } from '../../../activities/host/steps.ts';
import { detachRequest } from '../../../src/contract/detach-request.ts';
import { hostQueue } from '../../../src/contract/messages.ts';
import { Journal } from '../../../src/nova-hook/journal.ts';
import { installRuntime, startWorker } from '../../../src/roles/worker.ts';
import { freePort } from '../../../src/util/ports.ts';
import { describeWork, submit } from '../../../src/work/work.ts';
import { type Point, STEPS, serveGates } from '../../host/scenarios/gates.ts';
import { type Deployment, deploy, type Served } from '../../support/deployment.ts';
import { startHookHost } from '../../support/nova-hook.ts';
import { iscsi, plainHost, wwidOf } from '../../support/plain-host.ts';

const ACTIVITIES = ['findVolumes', 'inspect', 'flush', 'watch', 'verify', 'removePaths', 'logout'];
const log = pino({}, { write() {} });

let cloud: Deployment;
let control: Served;
let temporal: Served;
beforeAll(async () => {
  cloud = await deploy({ host: { park_after: 0 } });
  temporal = cloud.temporal;
  control = await cloud.serve(['control']);
  installRuntime(log);
});
afterAll(() => cloud.close());

/** An instance whose one volume is open and dirty, so that its detach takes every activity. */
async function openVolume({ expect, onTestFinished }: TestContext) {
  const site = await plainHost();
  onTestFinished(() => site.close());
  const { kernel } = site;
  const [host, instance, wwid] = [`compute-${randomUUID()}`, randomUUID(), wwidOf(1)];
  const use = kernel.open(kernel.attach(wwid, iscsi(1)));
  use.device.dirty = 'last words';
  await site.connect(randomUUID(), wwid, instance);
  const input = {
    format: 1,
    host,
    instance,
    volumes: [],
    ticket: randomUUID(),
    requestedAt: Date.now(),
    origin: { by: 'test' },
  };
  const workflowId = await submit(cloud.client, detachRequest(input));
  const handle = cloud.client.workflow.getHandle(workflowId);
  return {
    site,
    host,
    handle,
    release: () => kernel.close(use),
    blocksOn: (code: string) =>
      expect
        .poll(async () => (await describeWork(cloud.client, workflowId)).items)
        .toMatchObject([{ state: 'blocked', blocker: { code } }]),
    async endsClean() {
      expect(await handle.result()).toMatchObject({ items: [{ outcome: 'detached' }] });
      expect([kernel.removals, kernel.volumes.get(wwid).data]).toEqual([
        ['dm-0', 'sda', 'sdb', 'session1', 'session2'],
        'last words',
      ]);
      const steps = await cloud.completedSteps(workflowId);
      expect(steps.filter((step) => !['flush', 'watch', 'ping', 'findVolumes'].includes(step))).toEqual([
        'inspect',
        'verify',
        'removePaths',
        'logout',
      ]);
    },
  };
}

/** The host worker as a process, on the test's simulated host. */
function serveHost({ site, host }: Awaited<ReturnType<typeof openVolume>>, env: object = {}) {
  const own = { UNMOOR_STATE_DIR: site.dir, UNMOOR_SIMULATOR: join(site.dir, 'host.sock') };
  return cloud.serve(['host', '--host', host, '--lock-path', site.dir], { env: { ...own, ...env } });
}

describe.concurrent.for(ACTIVITIES)('%s', (name) => {
  // Three failures in a row use up Temporal's own retries, so the workflow has to recover too.
  test.for([
    ['fails before its effect', false, 3],
    ['loses its reply', true, 1],
  ] as const)('%s', async ([, acts, times], context) => {
    const volume = await openVolume(context);
    const activities = hostActivities(volume.site.host, log);
    const real = activities[name];
    let struck = 0;
    activities[name] = async (input: object) => {
      if (struck++ >= times) return real(input);
      if (acts) await real({ ...input, ...(name === 'watch' && { forMs: 0 }) });
      throw new Error('injected');
    };
    const worker = startWorker({ settings: cloud.settings(), log }, { taskQueue: hostQueue(volume.host), activities });
    await volume.blocksOn('in-use');
    if (name === 'watch') await context.expect.poll(() => struck).toBeGreaterThan(times);
    await volume.release();
    await volume.endsClean();
    await worker.stop();
    context.expect(struck).toBeGreaterThan(times);
  });
});

test.for(['host worker', 'control worker', 'Temporal server'])(
  'a blocked detach outlives kill -9 of the %s',
  async (victim, context) => {
    const volume = await openVolume(context);
    const worker = await serveHost(volume);
    await volume.blocksOn('in-use');
    await { 'host worker': worker, 'control worker': control, 'Temporal server': temporal }[victim].kill();
    await volume.release();
    if (victim === 'host worker') await serveHost(volume);
    if (victim === 'control worker') control = await cloud.serve(['control']);
    if (victim === 'Temporal server') temporal = await cloud.serve(['temporal']);
    await volume.endsClean();
  },
);

test('a host that is cut off from Temporal in the middle of a step finishes when the link is back', async (context) => {
  const links = new Set<Socket>();
  let cut = false;
  const relay = createServer((near) => {
    const far = connect(cloud.port, '127.0.0.1');
    for (const end of [near, far]) links.add(end.on('error', () => end.destroy()));
    if (cut) near.destroy();
    else near.pipe(far).pipe(near);
  });
  await once(relay.listen(0, '127.0.0.1').unref(), 'listening');
  const volume = await openVolume(context);
  const { devices } = volume.site;
  const { deleteDisk } = devices;
  devices.deleteDisk = (...call) => {
    cut = true;
    for (const link of links) link.destroy();
    return deleteDisk(...call);
  };
  await serveHost(volume, { TEMPORAL_ADDRESS: `127.0.0.1:${relay.address().port}` });
  await volume.release();
  await volume.blocksOn('no-worker');
  cut = false;
  await volume.endsClean();
});

test('a detach that is retried again and again continues as new, and keeps its status and its pin', async (context) => {
  const { expect } = context;
  const volume = await openVolume(context);
  const { kernel } = volume.site;
  await serveHost(volume);
  await volume.blocksOn('in-use');
  const { runId, memo } = await volume.handle.describe();
  const pinsDir = join(volume.site.host.records.dir, 'pins');
  const pins = () => readdirSync(pinsDir).map((name) => ({ name, inode: statSync(join(pinsDir, name)).ino }));
  const before = pins();
  expect(before).not.toEqual([]);

  const retry = () => volume.handle.signal('retry').then(async () => (await volume.handle.describe()).runId);
  await expect.poll(retry, { interval: 20, timeout: 200_000 }).not.toBe(runId);
  await expect.poll(() => cloud.completedSteps(volume.handle.workflowId)).toContain('flush');
  await volume.blocksOn('in-use');
  expect((await volume.handle.describe()).memo.blockedSince).toBe(memo.blockedSince);
  // A pin that is written again is a new file.
  expect(pins()).toEqual(before);

  await volume.release();
  expect(await volume.handle.result()).toMatchObject({ items: [{ outcome: 'detached' }] });
  expect(kernel.disks.size).toBe(0);
});

test('a worker that is too starved to send heartbeats is given longer', async (context) => {
  const volume = await openVolume(context);
  const activities = hostActivities(volume.site.host, log);
  const { verify } = activities;
  activities.verify = (input) => sleep(6000).then(() => verify(input));
  const worker = startWorker({ settings: cloud.settings(), log }, { taskQueue: hostQueue(volume.host), activities });
  await volume.release();
  await volume.endsClean();
  await worker.stop();
});

test("Nova's detach outlives kill -9 at any point before its workflow has started", async (context) => {
  const { expect } = context;
  const [host, gates] = await Promise.all([startHookHost(), serveGates()]);
  context.onTestFinished(() => host.close());
  const { deployment, kernel, calls } = host;
  await host.services.worker.stop();
  // Nothing listens at this address, so this worker gets no workflow started.
  const env = {
    TEMPORAL_ADDRESS: `127.0.0.1:${await freePort()}`,
    NODE_OPTIONS: `--import=${new URL('../../host/scenarios/gate-client.js', import.meta.url)}`,
    GATE_PORT: String(gates.port),
  };
  const doomed = await deployment.serve(['host'], { env, waitFor: 'waiting for Temporal' });

  const points = STEPS.flatMap((step): Point[] => [`before ${step}`, `after ${step}`]);
  const stopped = [];
  for (const point of points) {
    const volume = await host.attach();
    const gate = gates.shut(volume, point);
    host.detach('delete', volume).catch(() => undefined);
    await gate.reached();
    stopped.push(volume);
  }
  // Two are answered. One is connected again, as in a hard reboot, and the other still has its node records.
  const [rebooted, withNodeRecords] = [await host.attach(), await host.attach()];
  expect(await host.detach('reboot', rebooted)).toMatchObject({ verdict: 'clean' });
  const journal = new Journal(deployment.settings());
  const stepsOf = ({ instance }) =>
    journal.entries().find(({ entry }) => entry.input.instance === instance).entry.steps;
  await expect.poll(() => stepsOf(rebooted).filter(({ partial }) => !partial)).toHaveLength(STEPS.length);
  const { iscsiadm } = calls;
  const death = new EventEmitter();
  const killed = once(death, 'killed');
  calls.iscsiadm = async (args) => {
    if (!args.includes('delete')) return iscsiadm(args);
    await killed;
    return { exitCode: 1, output: 'killed' };
  };
  expect(await host.detach('delete', withNodeRecords)).toMatchObject({ verdict: 'clean' });
  await doomed.kill();
  const killedAt = Date.now();
  death.emit('killed');
  calls.iscsiadm = iscsiadm;
  await host.record(rebooted, 2, [rebooted.instance]);
  kernel.attach(rebooted.wwid, rebooted.addresses);

  await deployment.serve(['host']);
  for (const volume of [...stopped, rebooted, withNodeRecords]) {
    expect(await host.ended(volume)).toMatchObject([{ state: 'done', outcome: 'detached' }]);
    const [{ workflowId }, ...others] = await host.workflowsOf(volume);
    const steps = await deployment.stepResults(workflowId);
    expect([[...new Set(steps.map(({ name }) => name).filter((name) => name !== 'watch'))], others]).toEqual([
      STEPS,
      [],
    ]);
    if (volume !== rebooted) continue;
    for (const { result } of steps) expect(Date.parse(result.ranAhead.startedAt)).toBeLessThan(killedAt);
  }
  expect([...kernel.disks.values()].map(({ wwid }) => wwid)).toEqual([rebooted.wwid, rebooted.wwid]);
  expect([kernel.mappings.size, kernel.sessions.size, kernel.nodeRecords.size]).toEqual([1, 2, 2]);
});
