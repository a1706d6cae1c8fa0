// No workflow outgrows Temporal's limits, up to the most volumes that one request may have.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { afterAll, beforeAll, test } from 'vitest';
import { MAX_VOLUMES } from '../../../src/contract/names.ts';
import { installRuntime } from '../../../src/roles/worker.ts';
import { DELETED, KEPT, type SimulatedRig, startSimulatedRig, UNTOUCHED } from '../../support/cloud-rig.ts';
import { computeHost, operate, silent } from '../../support/compute-rig.ts';
import { iscsi, wwidOf } from '../../support/plain-host.ts';

let rig: SimulatedRig;
beforeAll(async () => {
  rig = await startSimulatedRig();
  installRuntime(silent);
});
afterAll(() => rig?.close());

test('140 held volumes block, are all in the status, and are all detached', async (context) => {
  const host = await computeHost(rig.deployment, context);
  const volumes = Array.from({ length: 140 }, host.heldVolume);
  host.work();
  const detach = await host.start(volumes);
  await detach.blocksOn('in-use');
  const { workflows } = await rig.deployment.json(['status', detach.workflowId]);
  context.expect(workflows[0].items.map(({ subject }) => subject)).toEqual(volumes.map(({ volumeId }) => volumeId));
  for (const { release } of volumes) await release();
  context.expect(await detach.endings()).toMatchObject(volumes.map(() => ({ outcome: 'detached' })));
  context.expect(host.kernel.disks.size).toBe(0);
});

test('the most volumes, with long stories, are retried until the history is renewed for its size', async (context) => {
  const { expect } = context;
  const host = await computeHost(rig.deployment, context);
  const blocker = { code: 'in-use', message: 'it is open. '.repeat(40), next: 'Close it. '.repeat(20) };
  const ending = { state: 'done', outcome: 'detached', message: 'it is gone' };
  let flushes = 0;
  const answer = (outcome: (task) => object) => (job) => ({ outcomes: job.tasks.map(outcome), parkAfterMs: 0 });
  const passed = answer(({ volume }) => ({ kind: 'passed', wwid: volume.wwid }));
  const flush = answer(({ force }) => (force ? { kind: 'ended', ending } : { kind: 'held', blocker }));
  host.work(() => ({
    inspect: passed,
    flush: (job) => ++flushes && flush(job),
    async watchMany() {
      for (const activity = Context.current(); ; activity.heartbeat()) await activity.sleep(500);
    },
  }));
  const volumes = Array.from({ length: MAX_VOLUMES }, (_, lun) => ({
    volumeId: randomUUID(),
    wwid: wwidOf(lun),
    addresses: iscsi(lun, 4),
  }));
  const detach = await host.start([], { volumes });
  await detach.blocksOn('in-use');

  const firstRun = await detach.runId();
  for (let before = flushes; (await detach.runId()) === firstRun; before = flushes) {
    await detach.handle.signal('retry');
    while (flushes === before) await sleep(100);
  }
  expect((await rig.deployment.client.workflow.getHandle(detach.workflowId, firstRun).describe()).status.name).toBe(
    'CONTINUED_AS_NEW',
  );
  await detach.blocksOn('in-use');
  expect((await rig.deployment.json(['status', detach.workflowId])).workflows[0].items).toHaveLength(MAX_VOLUMES);
  await detach.handle.signal('force', 'the host is being rebuilt. '.repeat(10));
  expect(await detach.endings()).toMatchObject(volumes.map(({ volumeId }) => ({ subject: volumeId, state: 'done' })));
});

test('a rollback continues as new with each volume where it was, and restarts no cancelled child', async ({
  expect,
}) => {
  const instance = await rig.world.addServer('failed-delete', 'compute-1');
  const [open, stopped, done] = [await rig.addDisk(instance), await rig.addDisk(instance), await rig.addDisk(instance)];
  const copying = await rig.addDisk(instance, { clone: true });
  const guests = [open, stopped].map(({ map }) => rig.kernel.open(map));
  const rollback = await rig.rollBack(instance);
  const work = operate(rig.deployment, rollback.workflowId);
  await expect.poll(rollback.heldAt).toBe('detach: in-use,detach: in-use,delete: link-unfinished');
  await expect.poll(() => rig.stateOf(done)).toEqual(DELETED);
  const { workflows } = await rig.deployment.json(['status', stopped.volumeId]);
  await operate(rig.deployment, workflows.find(({ parentId }) => parentId).workflowId).cancel();
  const HELD = 'detach: in-use,detach: step-cancelled,delete: link-unfinished';
  await expect.poll(rollback.heldAt).toBe(HELD);
  await rig.kernel.close(guests[1]);

  await work.fillHistory(1100);
  await expect.poll(async () => (await rig.deployment.completedSteps(work.workflowId)).length).toBeGreaterThan(2);
  expect([await rollback.heldAt(), await rig.stateOf(stopped)]).toEqual([HELD, UNTOUCHED]);
  expect(await rollback.steps()).toEqual({ own: [], children: [] });

  await rig.kernel.close(guests[0]);
  rig.array.finishLink(copying.device);
  await rollback.handle.signal('retry');
  const disks = [open, stopped, done, copying];
  expect(await rollback.endings()).toMatchObject(disks.map(({ volumeId }) => ({ subject: volumeId, state: 'done' })));
  for (const disk of disks) expect(await rig.stateOf(disk)).toEqual(DELETED);
});

test('a rollback with more held volumes than a worker watches at once accounts for each, and finishes', async ({
  expect,
}) => {
  const instance = await rig.world.addServer('failed-delete', 'compute-1');
  const disks = await Promise.all(
    Array.from({ length: 36 }, () => rig.addDisk(instance, { deleteOnTermination: false })),
  );
  const guests = disks.map(({ map }) => rig.kernel.open(map));
  const rollback = operate(rig.deployment, (await rig.rollBack(instance)).workflowId);
  await rollback.blocksOn('in-use');
  expect(await rollback.items()).toHaveLength(disks.length);
  const reportsByTask = new Map<string, number>();
  for (const { workflowPropertiesModifiedEventAttributes: report } of await rollback.events()) {
    const task = String(report?.workflowTaskCompletedEventId);
    if (report) reportsByTask.set(task, (reportsByTask.get(task) ?? 0) + 1);
  }
  expect(Math.max(...reportsByTask.values())).toBeLessThanOrEqual(2);
  for (const guest of guests) await rig.kernel.close(guest);
  expect(await rollback.endings()).toMatchObject(disks.map(() => ({ outcome: 'kept' })));
  for (const disk of disks) expect(await rig.stateOf(disk)).toEqual(KEPT);
});
