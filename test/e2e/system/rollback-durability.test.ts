// Every activity of a rollback meets a failure before its effect, a lost reply after it, and a kill -9 of its worker.
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, type ExpectStatic, test } from 'vitest';
import { DELETED, type SimulatedRig, startSimulatedRig } from '../../support/cloud-rig.ts';
import type { Served } from '../../support/deployment.ts';
import { rescueCase } from '../../workflows/rollback/cases.ts';

const ONCE = ['planRollback', 'unmapVolume', 'deleteInCinder', 'findQueuedDeletes'];
/** In order. The last runs in the rollback's delete. */
const IN_ORDER = [...ONCE, 'settleCinder'];
const ACTIVITIES = [...IN_ORDER, 'watchWork'];

let rig: SimulatedRig;
let control: Served;
async function restartControl() {
  await control.kill();
  const NODE_OPTIONS = `--import=${new URL('step-faults.js', import.meta.url)}`;
  control = await rig.deployment.serve(['control'], { env: { NODE_OPTIONS } });
}
beforeAll(async () => {
  rig = await startSimulatedRig();
  control = rig.control;
  await restartControl();
});
afterAll(() => rig?.close());

/** A failed build whose clone Cinder's driver gives up on, so that every step has work to do. */
async function failedBuild() {
  const instance = await rig.world.addServer('failed-build');
  const disk = await rig.addDisk(instance, { clone: true });
  rig.array.finishLink(disk.device);
  const source = rig.array.originOf(disk.device)?.source as string;
  async function ends(expect: ExpectStatic, rollback: Awaited<ReturnType<SimulatedRig['rollBack']>>) {
    expect(await rollback.endings()).toMatchObject([{ outcome: 'deleted' }]);
    expect(await rig.stateOf(disk)).toEqual(DELETED);
    expect([rig.array.volumes.has(source), rig.array.snapshotsOf(source)]).toEqual([true, []]);
    expect(await rollback.steps()).toMatchObject({ own: ONCE, children: { length: 3 } });
  }
  return { instance, disk, ends };
}

async function survives(expect: ExpectStatic, fault: string, activity: string) {
  const { instance, ends } = await failedBuild();
  const file = join(rig.deployment.dir, randomUUID());
  writeFileSync(file, '');
  const runs = () => readFileSync(file, 'utf8');
  const rollback = await rig.rollBack(instance, `${fault} ${activity} ${file}`);
  await expect.poll(runs, { timeout: 240_000 }).toContain('struck');
  if (fault === 'dies') await restartControl();
  await ends(expect, rollback);
  const since = runs().split('struck')[1].split('\n');
  const earlier = activity === 'watchWork' ? ['planRollback'] : IN_ORDER.slice(0, IN_ORDER.indexOf(activity));
  expect(since).toContain(activity);
  expect(since.filter((name) => earlier.includes(name))).toEqual([]);
}

test.concurrent.for(ACTIVITIES)('%s fails before its effect', (name, { expect }) => survives(expect, 'fails', name));
test.concurrent.for(ACTIVITIES)('%s loses its result', (name, { expect }) => survives(expect, 'loses', name));

test.concurrent.for(['attachments', 'volumes'])(
  "Cinder's reply to a DELETE of %s is lost",
  async (kind, { expect }) => {
    const { instance, disk, ends } = await failedBuild();
    const request = new RegExp(`^DELETE .*/${kind}/(${disk.attachmentId}|${disk.volumeId})`);
    rig.openstack.intercept(request, (proceed) => proceed().then(() => 'drop'), 2);
    await ends(expect, await rig.rollBack(instance));
  },
);

test.for(ACTIVITIES)('the worker is killed after the effect of %s', (name, { expect }) =>
  survives(expect, 'dies', name),
);

test('Temporal is killed while the unmap is in flight', async ({ expect }) => {
  const { instance, disk, ends } = await failedBuild();
  rig.openstack.intercept(
    new RegExp(`^DELETE .*${disk.attachmentId}`),
    async (proceed) => {
      await rig.deployment.temporal.kill();
      return proceed();
    },
    1,
  );
  const rollback = await rig.rollBack(instance);
  await expect.poll(() => rig.array.isMasked(disk.device)).toBe(false);
  await rig.deployment.serve(['temporal']);
  await ends(expect, rollback);
});

test('a reset to the start joins the detach that is still open', async ({ expect }) => {
  const { instance, disk } = await failedBuild();
  const guest = rig.kernel.open(disk.map);
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toMatch(/^detach/);
  const { events } = await rollback.handle.fetchHistory();
  await rig.deployment.client.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: rollback.workflowId },
    workflowTaskFinishEventId: events?.find((event) => event.workflowTaskCompletedEventAttributes)?.eventId,
    requestId: randomUUID(),
  });
  await expect.poll(rollback.heldAt).toMatch(/^detach/);
  expect((await rollback.steps()).children).toEqual([]);
  await rig.kernel.close(guest);
  expect(await rollback.endings()).toMatchObject([{ outcome: 'deleted' }]);
  expect(await rig.stateOf(disk)).toEqual(DELETED);
});

rescueCase(() => rig, 200);
