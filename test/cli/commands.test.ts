import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, test } from 'vitest';
import { findWork } from '../../src/work/find-work.ts';
import { resumable } from '../../src/work/resume.ts';
import { type Rig, startRig } from '../support/operator-rig.ts';

let rig: Rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.close());

test.concurrent('status says who blocks a detach and what to do, and shows escapes as text', async ({ expect }) => {
  const detach = await rig.blockedDetach({ command: 'evil\u001b[2Jname' });
  const { exitCode, stdout } = await rig.cloud.cli(['status', detach.instance.slice(0, 8)]);
  expect(exitCode).toBe(3);
  expect(stdout).toContain(`${detach.workflowId}: blocked for `);
  expect(stdout).toContain(`evil\uFFFD[2Jname (pid ${detach.pid})`);
  expect(stdout).toMatch(new RegExp(`${detach.volumeId} +blocked +in-use`));
  expect(stdout).toContain(`unmoor force ${detach.wwid}`);
  expect(await rig.cloud.json(['status', detach.instance])).toMatchObject({
    exitCode: 3,
    workflows: [{ workflowId: detach.workflowId, state: 'blocked', host: 'compute-1' }],
  });

  await detach.release();
  await detach.listedAs('Completed');
  expect(await rig.cloud.json(['status', detach.wwid])).toMatchObject({ exitCode: 0, workflows: [{ state: 'done' }] });
});

test.concurrent('work is found by each of its names, however they are typed', async ({ expect }) => {
  const { workflowId, instance, volumeId, wwid, requestId } = await rig.blockedDetach();
  const found = async (what: string, host?: string) =>
    (await findWork(rig.cloud.client, { what, host })).map((work) => work.workflowId);
  for (const what of [workflowId, instance.toUpperCase(), ` ${volumeId}\r`, wwid, `naa.${wwid.slice(1)}`, requestId]) {
    expect(await found(what), what).toEqual([workflowId]);
  }
  expect(await found(instance, 'compute-2')).toEqual([]);
  expect(await found(instance.slice(0, 8))).toEqual([]);
  expect(await found('1VENDOR_disk#7+a=b@c')).toEqual([]);
  for (const what of ["x' OR UnmoorState = 'blocked", 'x" OR "', 'a\\', '*', '', 'x'.repeat(2000)]) {
    await expect(found(what), what).rejects.toThrow('WHAT must be');
  }
  await expect(found(instance, "x' OR UnmoorHost != 'x")).rejects.toThrow('--host: must be a host name');
});

test.concurrent.for([
  [['retry'], 'name the work'],
  [['cancel', 'x', '--all'], 'name the work'],
  [['cancel', randomUUID()], 'no work matches'],
  [['status', '--host', 'compute-99'], 'no host worker has the name compute-99'],
  [['status', '--host', 'compute-1.example.org'], 'Did you mean --host compute-1?'],
  [['retry', '--host', 'COMPUTE-1'], 'Did you mean --host compute-1?'],
  [['cancel', '--host', 'compute-99'], 'no host worker has the name compute-99'],
  [['scan', '--host', 'compute-2'], 'no host worker has the name compute-2'],
  [['scan', '--clean', '--host', 'compute-2'], 'no host worker has the name compute-2'],
  [['scan', '--all', '--host', 'compute-1'], 'but not both'],
  [['hosts', 'compute-1; reboot'], 'HOST 1: must be a host name'],
  [['queue', '--array', '000197800999'], 'The arrays are: 000197800123'],
  [['queue', 'pause', '--array', '000197800999'], 'The arrays are: 000197800123'],
  [['queue', 'resume', '--array', '000197800999'], 'The arrays are: 000197800123'],
  [['force', randomUUID(), '--reason', ' '], '--reason: reason: must not be empty'],
] as const)('bad usage exits 2: %j', async ([args, message], { expect }) => {
  expect(await rig.cloud.json([...args])).toMatchObject({ exitCode: 2, error: expect.stringContaining(message) });
});

test.concurrent('resuming an array that was not paused does not claim to', async ({ expect }) => {
  expect(await rig.cloud.json(['queue', 'resume', '--array', rig.array.serial])).toMatchObject({
    exitCode: 0,
    resumed: [],
  });
});

test.concurrent('force says that it must wait for the worker of a dead host', async ({ expect }) => {
  const { volumeId } = await rig.blockedDetach({ on: 'dead-2.example.org' });
  expect(await rig.cloud.json(['force', volumeId, '--reason', 'it is dead'])).toMatchObject({
    exitCode: 3,
    workflows: [{ action: 'forcing', note: expect.stringContaining('once a host worker runs on dead-2') }],
  });
  expect((await rig.cloud.json(['status', '--host', 'dead-2'])).error).toContain('--host dead-2.example.org?');
});

test.concurrent('status of an instance gives the exit code of its refused rollback', async ({ expect }) => {
  const { volumeId, addresses } = rig.volume();
  const { state } = rig.openstack;
  const instance = state.addServer('failed-build');
  const target_portals = addresses.map(({ portal }) => portal);
  const target = { target_portals, target_iqns: addresses.map(({ iqn }) => iqn), target_lun: addresses[0].lun };
  const attached = { instance, status: 'attached', host: 'compute-1' } as const;
  state.attach({ ...attached, volumeId, connectionInfo: { driver_volume_type: 'iscsi', ...target } });
  state.attach({ ...attached, volumeId: state.addVolume(), connectionInfo: { driver_volume_type: 'rbd' } });
  expect((await rig.cloud.cli(['rollback', instance, '--wait', '100'])).exitCode).toBe(4);
  const status = () => rig.cloud.json(['status', instance]);
  await expect.poll(status).toMatchObject({ exitCode: 4 });
  expect((await status()).workflows[0].workflowType).toBe('detachInstance');
});

test.concurrent('retry resumes a terminated detach under its old ticket', async ({ expect }) => {
  const detach = await rig.blockedDetach();
  await detach.handle.terminate();
  await detach.listedAs('Terminated');
  await detach.release();
  expect((await rig.cloud.cli(['status'])).stdout).toContain(`"unmoor retry ${detach.workflowId}" resumes it`);
  expect(detach.paths()).toBe(2);

  expect(await rig.cloud.json(['retry', detach.volumeId])).toMatchObject({ workflows: [{ action: 'resumed' }] });
  expect(await detach.handle.result()).toMatchObject({ items: [{ state: 'done' }] });
  expect(detach.paths()).toBe(0);
  const [started] = await detach.events();
  expect(JSON.parse(Buffer.from(started.workflowExecutionStartedEventAttributes.input.payloads[0].data))).toMatchObject(
    {
      ticket: detach.ticket,
      origin: { by: expect.stringMatching(/@.*, resuming for a test$/), requestId: detach.requestId },
    },
  );
});

test.concurrent('a resumed detach leaves a volume that has been connected again', async ({ expect }) => {
  const detach = await rig.blockedDetach();
  expect(await rig.cloud.json(['cancel', detach.instance])).toMatchObject({ workflows: [{ action: 'cancelled' }] });
  await detach.release();
  await rig.reconnect(detach);
  expect((await rig.cloud.cli(['retry', detach.workflowId])).exitCode).toBe(0);
  expect(await detach.handle.result()).toMatchObject({ items: [{ state: 'superseded' }] });
  expect(detach.paths()).toBe(2);
  expect((await rig.cloud.cli(['retry', detach.workflowId])).exitCode).toBe(4);
});

test.concurrent('force on one volume quarantines that one alone, and is audited', async ({ expect }) => {
  const detach = await rig.blockedDetach({ count: 2 });
  const [chosen, other] = detach.volumes;
  const force = ['force', chosen.wwid, '--reason', 'the guest is gone'];
  expect((await rig.cloud.cli([...force, '--dry-run'])).stdout).toContain(`would be forced: ${detach.workflowId}`);
  expect((await detach.signals()).filter(({ signalName }) => signalName === 'force')).toEqual([]);

  expect((await rig.cloud.cli(force)).exitCode).toBe(0);
  await expect.poll(detach.items).toMatchObject([{ outcome: 'quarantined' }, { state: 'blocked' }]);
  expect([chosen.paths(), other.paths()]).toEqual([0, 2]);
  const audit = rig.worker
    .log()
    .split('\n')
    .filter((line) => line.includes('"audit":true') && line.includes(chosen.wwid));
  expect(audit.map((line) => JSON.parse(line))).toContainEqual(
    expect.objectContaining({ workflowId: detach.workflowId, requestId: detach.requestId }),
  );
  expect(audit.join()).toContain('the guest is gone');
});

test.concurrent("cancelling a delete gives the workflow's own report, and retry finishes it", async ({ expect }) => {
  const { volumeId, device, handle, listedAs, items } = await rig.waitingDelete();
  expect((await rig.cloud.cli(['cancel', volumeId, '--dry-run'])).stdout).not.toContain('stays behind');
  const { exitCode, stdout } = await rig.cloud.cli(['cancel', volumeId]);
  const [{ message }] = await items();
  expect(message).toContain('stays behind');
  expect({ exitCode, stdout }).toEqual({ exitCode: 0, stdout: expect.stringContaining(message.slice(1)) });
  await listedAs('Canceled');
  rig.array.finishLink(device);
  expect((await rig.cloud.cli(['force', volumeId, '--reason', 'none'])).exitCode).toBe(4);
  expect(rig.array.volumes.has(device)).toBe(true);

  await rig.cloud.cli(['retry', volumeId]);
  await handle.result();
  expect(rig.array.volumes.has(device)).toBe(false);
});

test.concurrent("cancel --host ends a dead host's detaches and no other's", async ({ expect }) => {
  const [dead, alive] = await Promise.all([rig.blockedDetach({ on: 'dead-1' }), rig.blockedDetach()]);
  expect(await rig.cloud.json(['cancel', '--host', 'dead-1'])).toMatchObject({
    exitCode: 0,
    workflows: [{ workflowId: dead.workflowId, action: 'cancelled' }],
  });
  expect((await dead.handle.describe()).status.name).toBe('CANCELLED');
  expect((await alive.handle.describe()).status.name).toBe('RUNNING');
});

test.concurrent.for([
  ['the latest stopped work of one kind', ['a:detach:TERMINATED', 'b:detach:CANCELLED', 'c:delete:CANCELLED'], 'ab'],
  ['no delete that later work has superseded', ['a:detach:COMPLETED', 'b:delete:CANCELLED'], ''],
  ['a rollback, not its children', ['a:detach:CANCELLED:b', 'b:rollback:CANCELLED'], 'b'],
] as const)('a name resumes %s', ([, newestFirst, expected], { expect }) => {
  const works = newestFirst
    .map((text) => text.split(':'))
    .map(([workflowId, workflowType, status, parentId]) => ({ workflowId, workflowType, status, parentId }));
  expect(resumable(works).map(({ workflowId }) => workflowId)).toEqual([...expected]);
});

// Alone, since it wakes every detach on the host.
test('retry --host tries blocked work now, and resumes nothing that was stopped', async ({ expect }) => {
  const [blocked, stopped] = await Promise.all([rig.blockedDetach(), rig.blockedDetach()]);
  await stopped.handle.terminate();
  await stopped.listedAs('Terminated');
  const { workflows } = await rig.cloud.json(['retry', '--host', 'compute-1']);
  expect(workflows).toContainEqual({ workflowId: blocked.workflowId, action: 'retried' });
  const flushes = async () => (await rig.cloud.completedSteps(blocked.workflowId)).filter((step) => step === 'flush');
  await expect.poll(async () => (await flushes()).length).toBeGreaterThan(1);
  expect((await stopped.handle.describe()).status.name).toBe('TERMINATED');
});
