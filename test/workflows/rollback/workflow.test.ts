import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, test } from 'vitest';
import { Records } from '../../../src/host/state/records.ts';
import {
  DELETED,
  DETACHED,
  type Disk,
  KEPT,
  type SimulatedRig,
  startSimulatedRig,
  UNTOUCHED,
} from '../../support/cloud-rig.ts';
import { operate } from '../../support/compute-rig.ts';
import { clientsOf } from '../../support/world.ts';
import { failedBuildCase, rescueCase, rollbackCases } from './cases.ts';

let rig: SimulatedRig;
beforeAll(async () => {
  rig = await startSimulatedRig();
});
afterAll(() => rig?.close());

rescueCase(() => rig, 3);
failedBuildCase(() => rig);
rollbackCases(() => rig);

async function failedDelete(options?: Parameters<SimulatedRig['addDisk']>[1]) {
  const instance = await rig.world.addServer('failed-delete', options?.host ?? 'compute-1');
  return { instance, disk: await rig.addDisk(instance, options) };
}

const failUnmap = ({ attachmentId }: Disk, status = 503) =>
  rig.openstack.intercept(new RegExp(`^DELETE .*${attachmentId}`), () => ({ status }));

/** What the Nova hook writes when it connects a volume. */
function recordConnect({ volumeId: volume, wwid }: Disk, users: string[], connectedAt = Date.now() - 60_000) {
  const instances = Object.fromEntries(users.map((user) => [user, 1]));
  const records = new Records(rig.deployment.settings().DEFAULT.state_dir);
  return records.save({ format: 1, volume, wwid, generation: 1, state: 'connected', connectedAt, instances });
}

const change = (instance: string, changes: object) =>
  Object.assign(rig.openstack.state.servers.get(instance) ?? {}, changes);

test.concurrent('a rollback that fails at the unmap resumes there automatically, and a second request joins it', async ({
  expect,
}) => {
  const { instance, disk } = await failedDelete();
  const fix = failUnmap(disk);
  const first = await rig.rollBack(instance);
  const { runId } = await first.handle.describe();
  await expect.poll(first.heldAt).toBe('unmap: step-failed');
  expect(await rig.deployment.json(['rollback', instance])).toMatchObject({
    exitCode: 3,
    items: [{ state: 'blocked', blocker: { message: expect.stringContaining('answered 503') } }],
  });
  expect(await rig.stateOf(disk)).toEqual(DETACHED);
  fix();
  expect(await first.endings()).toMatchObject([{ outcome: 'deleted' }]);
  expect(await rig.stateOf(disk)).toEqual(DELETED);
  expect((await first.handle.describe()).runId).toBe(runId);
  expect(await first.steps()).toEqual({
    own: ['planRollback', 'unmapVolume', 'deleteInCinder', 'findQueuedDeletes'],
    children: [/^detach:/, /^sweep:/, /^delete:/].map((id) => expect.stringMatching(id)),
  });
});

test.concurrent('a blocked step names its new cause', async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  const fixOutage = failUnmap(disk);
  const fixRole = failUnmap(disk, 409);
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toBe('unmap: step-failed');
  fixOutage();
  await expect.poll(rollback.heldAt).toBe('unmap: service-token-needed');
  fixRole();
  await rollback.handle.signal('retry');
  expect(await rollback.endings()).toMatchObject([{ outcome: 'deleted' }]);
});

test.concurrent('an open volume stays mapped and holds up no other', async ({ expect }) => {
  const { instance, disk: open } = await failedDelete();
  const other = await rig.addDisk(instance);
  const guest = rig.kernel.open(open.map);
  const rollback = await rig.rollBack(instance);
  await expect.poll(() => rig.stateOf(other)).toEqual(DELETED);
  await expect.poll(rollback.heldAt).toMatch(/^detach: [a-z-]+$/);
  expect(await rig.stateOf(open)).toEqual(UNTOUCHED);
  await rig.kernel.close(guest);
  expect(await rollback.endings()).toMatchObject([{ outcome: 'deleted' }, { outcome: 'deleted' }]);
  expect(await rig.stateOf(open)).toEqual(DELETED);
});

test.concurrent('a superseded detach aborts the rollback of every volume', async ({ expect }) => {
  const { instance, disk: reconnected } = await failedDelete();
  const other = await rig.addDisk(instance);
  failUnmap(other);
  await recordConnect(reconnected, [instance], Date.now() + 60_000);
  const rollback = await rig.rollBack(instance);
  expect(await rollback.endings()).toMatchObject([{ state: 'superseded' }, { state: 'superseded' }]);
  expect(await rig.stateOf(reconnected)).toEqual(UNTOUCHED);
  expect(await rig.stateOf(other)).toMatchObject({ array: 'mapped', cinder: 'in-use' });
});

test.concurrent.for([
  ['is running again', { situation: 'active', actions: ['delete', 'create'] }],
  ['was rebooted and then failed another delete', { actions: ['delete', 'reboot', 'delete', 'create'] }],
] as const)('nothing is unmapped once the instance %s', async ([, changes], { expect }) => {
  const { instance, disk } = await failedDelete();
  const guest = rig.kernel.open(disk.map);
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toMatch(/^detach/);
  change(instance, changes);
  await rig.kernel.close(guest);
  expect(await rollback.endings()).toMatchObject([{ state: 'superseded' }]);
  expect(await rig.stateOf(disk)).toEqual(DETACHED);
});

/** Runs `event` just after the disk is unmapped. */
function afterUnmap({ attachmentId }: Disk, event: () => void) {
  rig.openstack.intercept(new RegExp(`^DELETE .*${attachmentId}`), async (proceed) => {
    const reply = await proceed();
    if (!rig.openstack.state.attachments.has(attachmentId)) event();
    return reply;
  });
}

test.concurrent('nothing is deleted once the instance is running again', async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  afterUnmap(disk, () => change(instance, { situation: 'active' }));
  expect(await (await rig.rollBack(instance)).endings()).toMatchObject([{ state: 'superseded' }]);
  expect(await rig.stateOf(disk)).toEqual(KEPT);
});

test.concurrent('delete-on-termination stays pinned when Nova forgets the instance partway', async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  afterUnmap(disk, () => rig.openstack.state.deleteServer(instance));
  expect(await (await rig.rollBack(instance)).endings()).toMatchObject([{ outcome: 'deleted' }]);
  expect(await rig.stateOf(disk)).toEqual(DELETED);
});

function clearDeleteOnTermination(instance: string, { volumeId }: Disk) {
  rig.openstack.state.servers.get(instance).mappings.get(volumeId).deleteOnTermination = false;
}

test.concurrent.for([
  ['is cleared', clearDeleteOnTermination],
  [
    'is cleared, and Nova then deletes the instance,',
    (instance: string, disk: Disk) => {
      clearDeleteOnTermination(instance, disk);
      rig.openstack.state.deleteServer(instance);
    },
  ],
  ['goes with its mapping', (instance: string) => rig.openstack.state.servers.get(instance).mappings.clear()],
] as const)('a volume whose delete-on-termination %s during a wait is kept', async ([, event], { expect }) => {
  const { instance, disk } = await failedDelete();
  const guest = rig.kernel.open(disk.map);
  const rollback = await rig.rollBack(instance);
  await expect.poll(() => operate(rig.deployment, rollback.workflowId).items()).toMatchObject([{ state: 'blocked' }]);
  event(instance, disk);
  await rig.kernel.close(guest);
  expect(await rollback.endings()).toMatchObject([{ outcome: 'kept' }]);
  expect(await rig.stateOf(disk)).toEqual(KEPT);
});

test.concurrent('a volume that is unmarked and then unmanaged keeps its device', async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  afterUnmap(disk, () => {
    clearDeleteOnTermination(instance, disk);
    rig.openstack.state.volumes.delete(disk.volumeId);
  });
  await (await rig.rollBack(instance)).endings();
  expect(await rig.stateOf(disk)).toEqual({ ...KEPT, cinder: 'gone' });
});

test.concurrent('an instance of which Nova has no trace keeps its attachments', async ({ expect }) => {
  const instance = randomUUID();
  const disk = await rig.addDisk(instance);
  expect(await (await rig.rollBack(instance)).endings()).toMatchObject([{ blocker: { code: 'instance-unknown' } }]);
  expect(await rig.stateOf(disk)).toEqual(UNTOUCHED);
});

test.concurrent('an attachment that survives its delete blocks the rollback at the unmap', async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  const success = { status: 200, body: { attachments: [] } };
  const fix = rig.openstack.intercept(new RegExp(`^DELETE .*${disk.attachmentId}`), () => success);
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toBe('unmap: attachment-remains');
  expect(await rig.stateOf(disk)).toEqual(DETACHED);
  fix();
  expect(await rollback.endings()).toMatchObject([{ outcome: 'deleted' }]);
});

test.concurrent("a new attachment of the same instance is not called another's", async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  const { volumeId } = disk;
  afterUnmap(disk, () => rig.openstack.state.attach({ instance, volumeId, status: 'reserved' }, true));
  await expect.poll((await rig.rollBack(instance)).heldAt).toBe('delete in Cinder: attachment-remains');
  expect(rig.array.volumes.has(disk.device)).toBe(true);
});

test.concurrent('a volume that Nova has unmapped is deleted though its host has no record of it', async ({
  expect,
}) => {
  const { instance, disk } = await failedDelete();
  await clientsOf(rig.world).cinder.deleteAttachment(disk.attachmentId);
  expect(await (await rig.rollBack(instance)).endings()).toMatchObject([{ outcome: 'deleted' }]);
  expect(rig.array.volumes.has(disk.device)).toBe(false);
});

test.concurrent('a cancelled detach that has passed retention is started again by a retry', async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  const guest = rig.kernel.open(disk.map);
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toBe('detach: in-use');
  const detach = operate(rig.deployment, (await rollback.steps()).children[0]);
  await detach.cancel();
  const workflowExecution = { workflowId: detach.workflowId };
  await rig.deployment.client.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution });
  await expect.poll(() => detach.work().catch((error) => error.name)).toBe('WorkflowNotFoundError');
  await rig.kernel.close(guest);
  await rollback.handle.signal('retry');
  expect(await rollback.endings()).toMatchObject([{ outcome: 'deleted' }]);
  expect(await rig.stateOf(disk)).toEqual(DELETED);
});

test.concurrent("a rollback says that it takes no force, and reports its detach's", async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  rig.kernel.open(disk.map);
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toBe('detach: in-use');
  const consent = { reason: 'the guest is gone', by: 'alice' };
  await rollback.handle.signal('force', consent);
  await expect.poll(operate(rig.deployment, rollback.workflowId).notice).toContain('a rollback takes none');
  expect(await rig.stateOf(disk)).toEqual(UNTOUCHED);
  await operate(rig.deployment, (await rollback.steps()).children[0]).handle.signal('force', consent);
  expect(await rollback.endings()).toMatchObject([
    { outcome: 'deleted', message: expect.stringContaining('forced by alice: the guest is gone') },
  ]);
});

test.concurrent('a volume that another instance has attached is kept', async ({ expect }) => {
  const { instance, disk } = await failedDelete({ multiattach: true });
  const other = await rig.world.addServer('active', 'compute-2');
  await rig.world.attach({ instance: other, volumeId: disk.volumeId, status: 'attached', host: 'compute-2' });
  expect(await (await rig.rollBack(instance)).endings()).toMatchObject([
    { outcome: 'kept', message: expect.stringContaining('another instance') },
  ]);
  expect(rig.openstack.state.attachmentsOf(disk.volumeId)).toMatchObject([{ instance: other }]);
  expect(await rig.stateOf(disk)).toEqual(DETACHED);
});

test.concurrent('a volume that another instance uses on the same host stays connected', async ({ expect }) => {
  const { instance, disk } = await failedDelete({ multiattach: true });
  const other = await rig.world.addServer('active', 'compute-1');
  await rig.world.attach({ instance: other, volumeId: disk.volumeId, status: 'attached', host: 'compute-1' });
  await recordConnect(disk, [instance, other]);
  rig.kernel.open(disk.map);
  expect(await (await rig.rollBack(instance)).endings()).toMatchObject([{ outcome: 'kept' }]);
  expect(rig.openstack.state.attachmentsOf(disk.volumeId)).toMatchObject([{ instance: other }]);
  expect(await rig.stateOf(disk)).toEqual(UNTOUCHED);
});

test.concurrent('what Nova left on the host when it unmapped regardless is cleared', async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  await recordConnect(disk, [instance]);
  await clientsOf(rig.world).cinder.deleteAttachment(disk.attachmentId);
  expect(rig.kernel.disksOf(disk.wwid)).toHaveLength(2);
  expect(await (await rig.rollBack(instance)).endings()).toMatchObject([{ outcome: 'deleted' }]);
  expect([rig.kernel.mapOf(disk.wwid), rig.kernel.disksOf(disk.wwid)]).toEqual([undefined, []]);
});

test.concurrent("Cinder's refusal to delete blocks the rollback until its cause is gone", async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  const volume = Object.assign(rig.openstack.state.volumes.get(disk.volumeId) ?? {}, { hasSnapshots: true });
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toBe('delete in Cinder: cinder-refused');
  expect(await rig.stateOf(disk)).toEqual(KEPT);
  volume.hasSnapshots = false;
  await rollback.endings();
  expect(await rig.stateOf(disk)).toEqual(DELETED);
});

test.concurrent('a device that the driver leaked is found and deleted', async ({ expect }) => {
  const instance = await rig.world.addServer('failed-build');
  const { volumeId, device } = await rig.world.addVolume();
  await rig.world.attach({ instance, volumeId, status: 'reserved', deleteOnTermination: true });
  rig.openstack.state.volumes.delete(volumeId);
  for (const attachment of rig.openstack.state.attachmentsOf(volumeId)) rig.openstack.state.detach(attachment);
  expect(await (await rig.rollBack(instance)).endings()).toMatchObject([{ outcome: 'deleted' }]);
  expect(rig.array.volumes.has(device)).toBe(false);
});

test.concurrent('a dead host is skipped only once Nova has it forced down', async ({ expect }) => {
  await rig.world.addHost('dead-1');
  const { instance, disk } = await failedDelete({ host: 'dead-1' });
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toBe('detach: no-worker');
  expect(await rig.deployment.json(['cancel', '--host', 'dead-1'])).toMatchObject({ exitCode: 0 });
  await expect.poll(rollback.heldAt).toBe('detach: step-cancelled');
  expect(await rig.stateOf(disk)).toMatchObject({ array: 'mapped' });
  await rig.world.setForcedDown('dead-1', true);
  await rollback.handle.signal('retry');
  expect(await rollback.endings()).toMatchObject([
    { outcome: 'deleted', message: expect.stringContaining('dead-1 was skipped') },
  ]);
  expect(await rig.stateOf(disk)).toEqual(DELETED);
});

test.concurrent('nothing is unmapped from a skipped host that has come back', async ({ expect }) => {
  await rig.world.addHost('dead-2');
  await rig.world.setForcedDown('dead-2', true);
  const { instance, disk } = await failedDelete({ host: 'dead-2' });
  failUnmap(disk);
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toBe('unmap: step-failed');
  await rig.world.setForcedDown('dead-2', false);
  expect(await rollback.endings()).toMatchObject([{ state: 'superseded' }]);
  expect((await rollback.steps()).children).toEqual([]);
});

test.concurrent('cancelling a rollback cancels its detach, and unmoor retry resumes it', async ({ expect }) => {
  const { instance, disk } = await failedDelete();
  const guest = rig.kernel.open(disk.map);
  const rollback = await rig.rollBack(instance);
  await expect.poll(rollback.heldAt).toMatch(/^detach/);
  const detach = rig.deployment.client.workflow.getHandle((await rollback.steps()).children[0]);
  await rollback.handle.cancel();
  await expect(rollback.handle.result()).rejects.toThrow('cancelled');
  await expect(detach.result()).rejects.toThrow('cancelled');
  await rig.kernel.close(guest);
  expect(await rig.stateOf(disk)).toEqual(UNTOUCHED);
  expect(await rig.deployment.json(['retry', rollback.workflowId])).toMatchObject({ exitCode: 0 });
  expect(await rollback.endings()).toMatchObject([{ outcome: 'deleted' }]);
  expect(await rig.stateOf(disk)).toEqual(DELETED);
});

test.concurrent('bad input starts nothing', async ({ expect }) => {
  expect(await rig.deployment.json(['rollback', 'web-1'])).toMatchObject({
    exitCode: 2,
    error: 'INSTANCE: must be a UUID',
  });
  expect(
    await rig.deployment.json(['rollback', randomUUID(), '--dry-run'], { env: { OS_CLOUD: 'prod' } }),
  ).toMatchObject({
    exitCode: 2,
    error: expect.stringContaining('must name one of its clouds'),
  });
});
