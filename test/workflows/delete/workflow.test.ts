// deleteVmaxVolume on a real Temporal server, judged by the simulated array's state.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { DEFAULT_GROUP } from '../../../src/sim/unisphere/array.ts';
import { gate, type Rig, startRig } from '../../support/array-rig.ts';

let rig: Rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.close());

const HELD = { readyInMs: Number.POSITIVE_INFINITY };
const DELETED = { state: 'done', outcome: 'deleted' };

describe.concurrent('generations', () => {
  test.for([84, 90, 91, 92, 100, 103] as const)('API %i: a clone that is still copying', async (api, { expect }) => {
    const { array, unisphere, volume, clone, remove, refusedWrites } = await rig.array({ api, alwaysJobs: api === 91 });
    const source = volume();
    const device = clone(source, { copy: true, freeMs: 400, ...HELD });
    const sibling = clone(source, { copy: true, ...HELD });
    const work = await remove(device);
    await expect.poll(work.blocker).toBe('link-unfinished');
    expect(unisphere.writes).toEqual([]);
    clone(source, HELD);
    array.finishLink(device);

    expect(await work.ending()).toMatchObject(DELETED);
    expect(array.volumes.has(device)).toBe(false);
    expect(array.originOf(sibling)).toBeDefined();
    // A snapshot that only a generation can name is left to expire.
    expect(array.snapshots).toHaveLength(api < 92 ? 3 : 2);
    expect(array.groups.has(DEFAULT_GROUP)).toBe(true);
    expect((await work.steps()).includes('deallocateVolume')).toBe(api <= 90);
    expect(refusedWrites()).toEqual([]);
  });

  test('an array that wants a deallocation despite its microcode gets one', async ({ expect }) => {
    const { array, unisphere, volume, remove } = await rig.array();
    const device = volume();
    const refusal = { status: 500, body: { message: 'A free of all allocations is required' } };
    unisphere.intercept(/DELETE/, (_, proceed) => (array.allocation(array.volume(device)) > 0 ? refusal : proceed()));
    expect(await (await remove(device)).ending()).toMatchObject(DELETED);
    expect(array.volumes.size).toBe(0);
  });
});

describe.concurrent('requests', () => {
  test('a plain volume takes 7 and a ready clone 14', async ({ expect }) => {
    const { unisphere, volume, clone, remove } = await rig.array();
    const cost = async (device: string) => {
      unisphere.requests.length = 0;
      expect(await (await remove(device)).ending()).toMatchObject(DELETED);
      return unisphere.requests.filter(({ path }) => !/version|system/.test(path)).length;
    };
    expect(await cost(volume())).toBe(7);
    expect(await cost(clone(volume()))).toBe(14);
  });

  test('the steps come in order, and each write has its audit line', async ({ expect }) => {
    const { array, volume, clone, remove } = await rig.array();
    const device = clone(volume());
    const { identifier } = array.volume(device);
    const work = await remove(device);
    await work.ending();
    expect(await work.steps()).toEqual([
      'inspectVolume',
      'unlinkFromSource',
      'terminateSnapshot',
      'leaveStorageGroups',
      'deleteVolume',
      'confirmDeleted',
    ]);
    const audited = () =>
      rig.control
        .log()
        .split('\n')
        .filter((line) => line.includes(`"identifier":"${identifier}"`));
    await expect.poll(audited).toHaveLength(4);
  });
});

describe.concurrent('identity', () => {
  test('a device that is re-issued during the wait is left alone', async ({ expect }) => {
    const { array, unisphere, volume, clone, remove } = await rig.array();
    const device = clone(volume(), HELD);
    const work = await remove(device);
    await expect.poll(work.blocker).toBe('link-unfinished');
    volume({ device });
    expect(await work.ending()).toMatchObject({ outcome: 'already-gone', message: expect.stringContaining('belongs') });
    expect(array.volumes.has(device)).toBe(true);
    expect(unisphere.writes).toEqual([]);
  });

  test('a volume that is attached again midway blocks with no further write, and goes on once detached', async ({
    expect,
  }) => {
    const { array, unisphere, volume, clone, remove } = await rig.array();
    const device = clone(volume());
    unisphere.intercept(/DELETE .*snapshot/, (_, proceed) => proceed().finally(() => array.mask(device)), 1);
    const work = await remove(device);
    await expect.poll(work.blocker).toBe('volume-masked');
    expect([array.isMasked(device), unisphere.writes.length]).toEqual([true, 2]);
    array.unmask(device);
    expect(await work.ending()).toMatchObject(DELETED);
  });

  test('a delete that Cinder has handed over blocks where another would be refused', async ({ expect }) => {
    const { array, volume, remove } = await rig.array();
    const device = volume();
    const snapshot = array.addSnapshot(device, { name: 'nightly' });
    const work = await remove(device, { cinderCheck: 'hook' });
    await work.confirm();
    await expect.poll(work.item).toMatchObject({ state: 'blocked', blocker: { code: 'user-snapshot' } });
    array.terminate(snapshot);
    expect(await work.ending()).toMatchObject(DELETED);
  });

  test('a migrated volume is found by its name id, and the other half of the migration is kept', async ({ expect }) => {
    const { array, volume } = await rig.array();
    const [volumeId, nameId] = [randomUUID(), randomUUID()];
    const otherHalf = volume({ volumeId });
    volume({ volumeId: nameId });
    expect(await (await rig.start({ volumeId, nameId, array: array.serial })).ending()).toMatchObject(DELETED);
    expect([...array.volumes.keys()]).toEqual([otherHalf]);
  });
});

describe.concurrent('a source', () => {
  test.for([84, 92] as const)('API %i: waits until each target is whole, even if forced', async (api, { expect }) => {
    const { array, volume, clone, remove, refusedWrites } = await rig.array(
      { api },
      { snapvx_unlink_symforce: 'True' },
    );
    const source = volume();
    const [copying, undefinedYet, twin] = [clone(source, { copy: true, ...HELD }), clone(source, HELD), volume()];
    array.link(array.snapshots[0], twin);
    const work = await remove(source);
    await expect.poll(work.blocker).toBe('link-unfinished');
    await work.handle.signal('force', 'in a hurry');
    array.finishLink(undefinedYet);
    await expect.poll(async () => (await work.steps()).filter((step) => step === 'inspectVolume')).toHaveLength(2);
    expect(array.snapshots.flatMap(({ links }) => links)).toHaveLength(3);
    array.finishLink(copying);

    expect(await work.ending()).toMatchObject(DELETED);
    expect([...array.volumes.values()].map(({ damaged }) => damaged)).toEqual([undefined, undefined, undefined]);
    expect([array.snapshots, refusedWrites()]).toEqual([[], []]);
  });

  test('queues behind its queued clone', async ({ expect }) => {
    const { array, volume, clone, remove } = await rig.array();
    const source = volume();
    const device = clone(source, { copy: true, ...HELD });
    const works = [await remove(device), await remove(source)];
    for (const work of works) await expect.poll(work.blocker).toBe('link-unfinished');
    array.finishLink(device);
    for (const work of works) expect(await work.ending()).toMatchObject(DELETED);
    expect([array.volumes.size, array.snapshots]).toEqual([0, []]);
  });

  test('in a cascade the leaves go first, and the root waits for them', async ({ expect }) => {
    const { array, volume, clone, remove, refusedWrites } = await rig.array();
    const root = volume();
    const middle = clone(root);
    const leaf = clone(middle);
    const rootWork = await remove(root);
    await expect.poll(rootWork.blocker).toBe('cascade');
    await (await remove(middle)).ending();
    await rootWork.ending();
    expect([...array.volumes.values()]).toEqual([expect.not.objectContaining({ damaged: true })]);
    expect(array.volumes.has(leaf)).toBe(true);
    expect(refusedWrites().filter(({ status }) => status !== 404)).toEqual([]);
  });

  test('leaves a snapshot policy first, then waits for what it made to expire', async ({ expect }) => {
    const { array, volume, remove } = await rig.array();
    const device = volume();
    array.group(DEFAULT_GROUP).policies = ['Daily'];
    const snapshot = array.addSnapshot(device, { name: 'Daily' });
    const work = await remove(device);
    await expect.poll(work.blocker).toBe('retained-snapshot');
    expect([array.groupsOf(device), array.snapshots]).toEqual([[], [snapshot]]);
    snapshot.expired = true;
    expect(await work.ending()).toMatchObject(DELETED);
  });
});

describe.concurrent('force', () => {
  test('skips the wait of a clone, and names who forced it', async ({ expect }) => {
    const { array, volume, clone, remove } = await rig.array();
    const source = volume();
    const work = await remove(clone(source, { copy: true, ...HELD }));
    await expect.poll(work.blocker).toBe('link-unfinished');
    await work.handle.signal('force', { reason: 'the build failed', by: 'alice' });
    expect(await work.ending()).toMatchObject(DELETED);
    expect([[...array.volumes.keys()], array.snapshots]).toEqual([[source], []]);
    await expect.poll(rig.control.log).toMatch(/alice, forcing: the build failed.*unlink with symforce/);
  });

  test('takes effect when it arrives while the volume is being inspected', async ({ expect }) => {
    const { array, unisphere, volume, clone, remove } = await rig.array();
    const device = clone(volume(), { copy: true, ...HELD });
    const [inspecting, forced] = [gate(), gate()];
    unisphere.intercept(/GET .*volume/, (_, proceed) => {
      inspecting.open();
      return forced.opened.then(proceed);
    });
    const work = await remove(device);
    await inspecting.opened;
    await work.handle.signal('force', 'the build failed');
    forced.open();
    expect([await work.ending(), array.volumes.has(device)]).toMatchObject([DELETED, false]);
  });

  test('snapvx_unlink_symforce falls back to waiting where the site forbids it', async ({ expect }) => {
    const { array, volume, clone, remove, refusedWrites } = await rig.array({}, { snapvx_unlink_symforce: 'yes' });
    array.allowsSymforce = false;
    const device = clone(volume(), HELD);
    const work = await remove(device);
    await expect.poll(work.blocker).toBe('link-unfinished');
    expect(refusedWrites()[0].body).toMatchObject({ symforce: true });
    array.finishLink(device);
    expect(await work.ending()).toMatchObject(DELETED);
  });
});
