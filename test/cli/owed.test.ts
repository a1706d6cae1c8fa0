// What needs a person stays in `unmoor status` until it is settled or dismissed, and `unmoor history` says who did what.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { readOwed } from '../../src/work/owed.ts';
import { keepOwed } from '../../src/work/owed-markers.ts';
import { type SimulatedRig, startSimulatedRig } from '../support/cloud-rig.ts';

let rig: SimulatedRig;
beforeAll(async () => {
  rig = await startSimulatedRig();
});
afterAll(() => rig.close());

const json = (...args: string[]) => rig.deployment.json(args);
const text = async (...args: string[]) => (await rig.deployment.cli(args)).stdout;
const owedOf = (name: string) => async () =>
  (await readOwed(rig.deployment.client)).owed.filter(({ subject }) => subject === name);

function volume(status: string) {
  const id = rig.openstack.state.addVolume({ status });
  return { id, device: rig.array.addVolume({ volumeId: id }), record: Object(rig.openstack.state.volumes.get(id)) };
}

async function blockedDetach() {
  const disk = await rig.addDisk(await rig.world.addServer('stopped', 'compute-1'));
  const holder = rig.kernel.open(disk.map);
  const { workflows } = await json('detach', '--wwid', disk.wwid);
  return { ...disk, holder, workflowId: workflows[0].workflowId as string };
}

describe.concurrent('what needs a person', () => {
  test('a refused delete is listed until a later one erases the volume', async ({ expect }) => {
    const { id, device, record } = volume('available');
    await json('delete', id, '--dry-run');
    expect(await json('delete', id)).toMatchObject({ exitCode: 4 });
    await expect.poll(owedOf(id)).toMatchObject([{ kind: 'refused' }]);
    const listing = await text('status');
    expect(listing).toMatch(/^Needs a person: .*refused/);
    expect(listing).toMatch(new RegExp(`^${id.slice(0, 8)} +refused +delete .*available`, 'm'));
    expect(await text('status', id.slice(0, 8))).toContain(`unmoor dismiss ${id}`);

    record.status = 'error_deleting';
    expect(await json('delete', id, '--array', rig.array.serial)).toMatchObject({ exitCode: 0 });
    await expect.poll(owedOf(id)).toEqual([]);
    const by = expect.stringContaining('@');
    await expect
      .poll(async () => (await json('history', id)).entries)
      .toMatchObject([
        { work: 'delete', outcome: 'refused', by },
        { work: 'delete', outcome: 'deleted', by, device, array: rig.array.serial, gigabytes: 10 },
      ]);
    expect(await text('history', id)).toContain('1 volume, 10 GB');
  });

  test('a cancelled detach is listed until it is resumed, and the history has the reason', async ({ expect }) => {
    const disk = await blockedDetach();
    const short = disk.wwid.slice(-8);
    expect(await text('status', '--blocked')).toMatch(
      new RegExp(`^${short} +detach +compute-1 +blocked .*in-use`, 'm'),
    );
    await json('cancel', short, '--reason', 'the backup still reads it');
    await expect
      .poll(owedOf(disk.wwid))
      .toMatchObject([{ kind: 'abandoned', next: `unmoor retry ${disk.workflowId}` }]);
    const stopped = { by: expect.stringContaining('@'), reason: 'the backup still reads it' };
    expect(await json('history', disk.wwid)).toMatchObject({ entries: [{ outcome: 'cancelled', stopped }] });

    await rig.kernel.close(disk.holder);
    await json('retry', short);
    await expect.poll(() => rig.kernel.disksOf(disk.wwid)).toEqual([]);
    await expect.poll(owedOf(disk.wwid)).toEqual([]);
  });

  test('lost writes are warned of, fail the command, and stay until they are dismissed', async ({ expect }) => {
    const disk = await rig.addDisk(await rig.world.addServer('stopped', 'compute-1'));
    rig.kernel.open(disk.map).device.dirty = 'last words';
    rig.kernel.unexport(disk.wwid);
    const forced = await json('detach', '--wwid', disk.wwid, '--force', '--reason', 'the array is gone');
    expect(forced).toMatchObject({
      exitCode: 5,
      items: [{ writesLost: true }],
      stderr: expect.stringContaining('lost'),
    });
    expect(rig.host.log()).toMatch(new RegExp(`"level":"warn".*${disk.wwid}.*writes were lost`));
    await expect.poll(rig.control.log).toMatch(new RegExp(`"level":"warn".*${disk.wwid} lost writes`));

    await json('detach', '--wwid', disk.wwid);
    await expect.poll(owedOf(disk.wwid)).toMatchObject([{ kind: 'writes-lost' }]);
    expect(await json('status', disk.wwid)).toMatchObject({ exitCode: 5 });
    expect(await json('dismiss', disk.wwid, '--reason', 'x', '--dry-run')).toMatchObject({ dismissed: [{}] });
    expect(await owedOf(disk.wwid)()).toHaveLength(1);
    await json('dismiss', disk.wwid, '--reason', 'its owner has been told');
    await expect.poll(owedOf(disk.wwid)).toEqual([]);
    const { entries } = await json('history', disk.wwid);
    expect([entries[0], entries.at(-1)]).toMatchObject([
      { outcome: 'quarantined', writesLost: true, forced: { reason: 'the array is gone' } },
      { work: 'dismiss', outcome: 'writes-lost', reason: 'its owner has been told' },
    ]);
  });

  test("an item outlasts its workflow's history", async ({ expect }) => {
    const { client } = rig.deployment;
    const { id, record } = volume('available');
    const [{ workflowId }] = (await json('delete', id)).workflows;
    await expect.poll(owedOf(id)).toHaveLength(1);
    await keepOwed(client, 0);
    await client.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution: { workflowId } });
    await expect.poll(async () => (await client.workflow.count(`WorkflowId = '${workflowId}'`)).count).toBe(0);
    expect(await json('status', id)).toMatchObject({ exitCode: 4, workflows: [], owed: [{ kind: 'refused' }] });

    record.status = 'error_deleting';
    await json('delete', id);
    await expect.poll(owedOf(id)).toEqual([]);
    await keepOwed(client, 3_600_000);
    await expect.poll(async () => (await readOwed(client)).kept.filter(({ subject }) => subject === id)).toEqual([]);
  });

  test.for([
    [['dismiss', randomUUID(), '--reason', 'x'], 4, 'lists nothing'],
    [['dismiss', '--reason', 'x'], 2, '--kind'],
    [['status', '0badc0de'], 2, 'whole id'],
    [['history', '--since', '7'], 2, '--since must be'],
    [['queue', 'pause', '--for', '0'], 2, '--for'],
  ] as const)('%j is refused', async ([args, exitCode, words], { expect }) => {
    expect(await json(...args)).toMatchObject({ exitCode, error: expect.stringContaining(words) });
  });
});

test('status --watch prints each change until Ctrl-C', async ({ expect }) => {
  const disk = await blockedDetach();
  const watching = rig.deployment.cli(['status', disk.wwid.slice(-8), '--watch']);
  let printed = '';
  watching.stdout.on('data', (chunk) => {
    printed += chunk;
  });
  await expect.poll(() => printed).toContain('in-use');
  await rig.kernel.close(disk.holder);
  await expect.poll(() => printed).toContain('detached');
  watching.kill('SIGINT');
  expect((await watching).exitCode).toBe(0);
});

test('a pause holds deletes until it expires, and is recorded with its reason', async ({ expect }) => {
  const { id, device } = volume('error_deleting');
  const pause = (...flags: string[]) => json('queue', 'pause', '--array', rig.array.serial, ...flags);
  await pause('--reason', 'microcode');
  expect(await json('delete', id)).toMatchObject({ items: [{ blocker: { code: 'array-paused' } }] });
  expect(await text('status')).toMatch(/paused .* by .*: microcode\. It lasts until/);
  expect(rig.array.volumes.has(device)).toBe(true);
  await pause('--for', '1s');
  await expect.poll(() => rig.array.volumes.has(device)).toBe(false);
  const pauses = async () => (await json('history', '--since', '1h')).entries.filter(({ work }) => work === 'pause');
  await expect
    .poll(pauses)
    .toMatchObject([{ outcome: 'paused', reason: 'microcode' }, { outcome: 'paused' }, { outcome: 'expired' }]);
  expect(await json('history', '--since', '2999-01-01 00:00')).toMatchObject({ exitCode: 0, entries: [] });
});

test('the embedded Temporal keeps histories for 30 days', async ({ expect }) => {
  const { config } = await rig.deployment.client.workflowService.describeNamespace({ namespace: 'default' });
  expect(Number(config?.workflowExecutionRetentionTtl?.seconds)).toBe(30 * 86_400);
});
