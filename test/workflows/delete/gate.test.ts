// No write reaches a volume that should live, whatever started its delete. Judged by the simulated array.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { type OpenStack, startOpenStack } from '../../../src/sim/openstack/server.ts';
import { poolOn, type SimVolume } from '../../../src/sim/openstack/state.ts';
import { BRISK, gate, type Rig, startRig } from '../../support/array-rig.ts';

const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
let openstack: OpenStack;
let rig: Rig;
beforeAll(async () => {
  openstack = await startOpenStack({ dir });
  openstack.state.pools = [];
  rig = await startRig(BRISK, { openstack: { clouds_file: openstack.cloudsFile } });
});
afterAll(async () => {
  await Promise.all([rig.close(), openstack.close()]);
  rmSync(dir, { recursive: true });
});

const HELD = { copy: true, readyInMs: Number.POSITIVE_INFINITY };
const DELETED = { state: 'done', outcome: 'deleted' };
const HOOK = { cinderCheck: 'hook' } as const;
const REQUIRED = { cinderCheck: 'required' } as const;
const refusedAs = (code: string) => ({ state: 'refused', blocker: { code } });
const OFFERED = refusedAs('cinder-offers-volume');

/** An array on which the simulated Cinder has a pool. */
async function site(options: Parameters<Rig['array']>[0] = {}, backend: Record<string, string> = {}) {
  const made = await rig.array(options, backend);
  const pool = poolOn(made.array.serial);
  openstack.state.pools.push(pool);
  /** Cinder's record of a volume whose delete has failed. */
  const record = (given: Partial<SimVolume> = {}) => {
    const id = openstack.state.addVolume({ status: 'error_deleting', pool, ...given });
    return openstack.state.volumes.get(id) as SimVolume;
  };
  return {
    ...made,
    record,
    stuck(given: Partial<SimVolume> = {}, onArray: Parameters<typeof made.volume>[0] = {}) {
      const volume = record(given);
      return { volume, device: made.volume({ volumeId: volume.id, ...onArray }) };
    },
    copying() {
      const volume = record();
      return { volume, device: made.clone(made.volume(), { volumeId: volume.id, ...HELD }) };
    },
  };
}

describe.concurrent('a volume that Cinder offers', () => {
  test.for(['hook', 'required', 'skipped'] as const)('ends a waiting %s delete', async (cinderCheck, { expect }) => {
    const { array, unisphere, copying, remove } = await site();
    const { volume, device } = copying();
    const work = await remove(device, { cinderCheck });
    await work.confirm();
    await expect.poll(work.blocker).toBe('link-unfinished');
    volume.status = 'available';
    expect(await work.ending()).toMatchObject(OFFERED);
    expect([array.volumes.has(device), unisphere.writes]).toEqual([true, []]);
  });

  test('ends a hook delete that is blocked by its attachment, and outlives the detach', async ({ expect }) => {
    const { array, unisphere, stuck, remove } = await site();
    const { volume, device } = stuck();
    array.mask(device);
    const work = await remove(device, HOOK);
    await expect.poll(work.blocker).toBe('volume-masked');
    volume.status = 'in-use';
    array.unmask(device);
    expect(await work.ending()).toMatchObject(OFFERED);
    expect(unisphere.writes).toEqual([]);
  });

  test('is not erased by the retry of a cancelled hook delete', async ({ expect }) => {
    const { array, unisphere, copying, remove } = await site();
    const { volume, device } = copying();
    const work = await remove(device, HOOK);
    await expect.poll(work.blocker).toBe('link-unfinished');
    await work.handle.cancel();
    await expect.poll(work.item).toMatchObject({ state: 'cancelled' });
    volume.status = 'available';
    array.finishLink(device);
    await rig.cloud.cli(['retry', work.workflowId]);
    await expect.poll(work.item).toMatchObject(OFFERED);
    expect(unisphere.writes).toEqual([]);
  });

  test('is not erased by a delete that was waiting for a write slot', async ({ expect }) => {
    const { array, unisphere, stuck, remove } = await site();
    const slots = gate();
    const sent = new Set<string>();
    unisphere.intercept(/DELETE/, ({ path }, proceed) => {
      sent.add(path.split('/').at(-1) as string);
      return slots.opened.then(proceed);
    });
    const volumes = Array.from({ length: 10 }, () => stuck({}, { groups: [] }));
    const works = await Promise.all(volumes.map(({ device }) => remove(device, REQUIRED)));
    for (const work of works) await expect.poll(work.steps).toContain('inspectVolume');
    await expect.poll(() => sent.size).toBe(4);
    const reset = volumes.filter(({ device }) => !sent.has(device));
    for (const { volume } of reset) volume.status = 'available';
    slots.open();
    const endings = await Promise.all(works.map((work) => work.ending()));
    expect([...array.volumes.keys()]).toEqual(reset.map(({ device }) => device));
    expect(endings.filter(({ state }) => state === 'refused')).toMatchObject(reset.map(() => OFFERED));
  });

  test.for([
    ['a deallocation', { api: 90 }, {}],
    ['a forced unlink', {}, { snapvx_unlink_symforce: 'True' }],
  ] as const)('is spared %s that was decided on a moment before', async ([, options, backend], { expect }) => {
    const { array, unisphere, stuck, copying, remove } = await site(options, backend);
    const { volume, device } = 'api' in options ? stuck({}, { groups: [] }) : copying();
    unisphere.intercept(/GET .*\/volume\//, (_, proceed) => {
      volume.status = 'available';
      return proceed();
    });
    expect(await (await remove(device, HOOK)).ending()).toMatchObject(OFFERED);
    expect([array.volume(device).freeStartedAt, unisphere.writes]).toEqual([undefined, []]);
  });

  test('is refused under --skip-cinder-check', async ({ expect }) => {
    const { unisphere, stuck } = await site();
    const { volume } = stuck({ status: 'available' });
    expect(await rig.cloud.json(['delete', volume.id, '--skip-cinder-check'])).toMatchObject({
      exitCode: 4,
      items: [OFFERED],
    });
    expect(unisphere.writes).toEqual([]);
  });
});

describe.concurrent('a volume that Cinder does not know', () => {
  test("may be another cloud's, and is erased only on an operator's word", async ({ expect }) => {
    const { array, unisphere, volume, remove } = await site();
    const device = volume();
    expect(await (await remove(device, REQUIRED)).ending()).toMatchObject(refusedAs('cinder-other-cloud'));
    expect(unisphere.writes).toEqual([]);
    expect(await (await remove(device, { cinderCheck: 'skipped' })).ending()).toMatchObject(DELETED);
    expect(array.volumes.size).toBe(0);
  });

  test('is already gone if no device is named for it', async ({ expect }) => {
    const { array } = await site();
    const work = await rig.start({ volumeId: randomUUID(), array: array.serial, ...REQUIRED });
    expect(await work.ending()).toMatchObject({ outcome: 'already-gone' });
  });

  test.for(['hook', 'required'] as const)('goes if an earlier %s delete saw it', async (cinderCheck, { expect }) => {
    const { array, copying, remove } = await site();
    const { volume, device } = copying();
    const first = await remove(device, { cinderCheck });
    await expect.poll(first.blocker).toBe('link-unfinished');
    await first.handle.terminate();
    openstack.state.volumes.delete(volume.id);
    array.finishLink(device);
    // Temporal's listings trail a little.
    const again = async () => (await rig.start({ volumeId: volume.id, array: array.serial, ...REQUIRED })).ending();
    await expect.poll(again).toMatchObject(DELETED);
    expect(array.volumes.has(device)).toBe(false);
  });

  test("waits for the hook's confirmation if this Cinder has no pool on its array", async ({ expect }) => {
    const { array, unisphere, volume, remove } = await rig.array();
    const work = await remove(volume(), HOOK);
    await expect.poll(work.blocker).toBe('cinder-other-cloud');
    expect(unisphere.writes).toEqual([]);
    await work.confirm();
    expect([await work.ending(), array.volumes.size]).toMatchObject([DELETED, 0]);
    openstack.state.pools.push(poolOn(array.serial));
  });

  test('is kept if it was unmanaged while its delete waited (LP 1792888)', async ({ expect }) => {
    const { array, unisphere, copying, remove } = await site();
    const { volume, device } = copying();
    const work = await remove(device, HOOK);
    await work.confirm();
    await expect.poll(work.blocker).toBe('link-unfinished');
    array.volume(device).identifier = volume.id;
    openstack.state.volumes.delete(volume.id);
    array.finishLink(device);
    expect(await work.ending()).toMatchObject(refusedAs('volume-unmanaged'));
    expect(unisphere.writes).toEqual([]);
  });

  test('is kept if it was unmanaged before its first inspection, or just after', async ({ expect }) => {
    const { array, unisphere, volume, stuck, remove } = await site();
    const volumeId = randomUUID();
    const early = await remove(volume({ identifier: volumeId }), HOOK);
    await early.confirm();
    await expect.poll(early.blocker).toBe('volume-unmanaged');
    await early.handle.terminate();

    const late = stuck({}, { groups: [] });
    const unmanage = () => {
      array.volume(late.device).identifier = late.volume.id;
      openstack.state.volumes.delete(late.volume.id);
    };
    unisphere.intercept(new RegExp(`volume/${late.device}$`), (_, proceed) => proceed().finally(unmanage), 1);
    expect(await (await remove(late.device, HOOK)).ending()).toMatchObject(refusedAs('volume-unmanaged'));
    expect(unisphere.writes).toEqual([]);
  });
});

describe.concurrent('a volume that Cinder is deleting', () => {
  test('takes 7 requests, and its record goes with it', async ({ expect }) => {
    const { unisphere, stuck, remove } = await site();
    const { volume, device } = stuck();
    expect(await (await remove(device, REQUIRED)).ending()).toMatchObject(DELETED);
    expect(unisphere.requests.filter(({ path }) => !/version|system/.test(path))).toHaveLength(7);
    expect(openstack.state.volumes.has(volume.id)).toBe(false);
  });

  test('goes under its bare name from before Pike', async ({ expect }) => {
    const { array, record, volume, remove } = await site();
    const device = volume({ identifier: record().id });
    expect([await (await remove(device, REQUIRED)).ending(), array.volumes.size]).toMatchObject([DELETED, 0]);
  });

  test.for([
    ['on another backend', { pool: 'controller@netapp#pool1' }, 'cinder-other-backend'],
    ['in a group', { groupId: randomUUID() }, 'cinder-group-member'],
  ] as const)('keeps its record if it is %s', async ([, given, code], { expect }) => {
    const { unisphere, stuck } = await site();
    const { volume } = stuck(given);
    expect(await (await rig.start({ volumeId: volume.id, ...REQUIRED })).ending()).toMatchObject(refusedAs(code));
    expect([openstack.state.volumes.get(volume.id)?.status, unisphere.writes]).toEqual(['error_deleting', []]);
  });

  test('is refused as the R1 of an SRDF delete that stopped halfway', async ({ expect }) => {
    const { array, unisphere, stuck } = await site();
    const metadata = { 'R2-DeviceID': '00ABC', 'R2-ArrayID': '000197800777', 'RDFG-Label': 'async-7' };
    stuck({ replicationStatus: 'enabled', metadata }, { groups: [] });
    stuck({}, { groups: ['OS-async-7-Asynchronous-rdf-sg'] });
    stuck({}, { groups: ['OS-SRP_1-Diamond-NONE-RM-SG'] });
    const { exitCode, items } = await rig.cloud.json(['delete', '--stuck', '--array', array.serial]);
    expect([exitCode, unisphere.writes]).toEqual([4, []]);
    expect(items).toMatchObject([1, 2, 3].map(() => refusedAs('volume-replicated')));
    expect(JSON.stringify(items)).toMatch(/R2, device 00ABC on array 000197800777.*SRDF group async-7 suspended/);
  });

  test('loses its record, and a nameless device on its old id is untouched', async ({ expect }) => {
    const { array, unisphere, record } = await site();
    const { id } = record();
    const device = array.addVolume();
    const work = await rig.start({ volumeId: id, array: array.serial, device, ...HOOK });
    expect(await work.ending()).toMatchObject({ outcome: 'already-gone' });
    expect(await (await rig.start({ volumeId: id, ...REQUIRED })).ending()).toMatchObject({ outcome: 'already-gone' });
    expect([openstack.state.volumes.has(id), unisphere.writes]).toEqual([false, []]);
  });

  test("is a migration's source, and goes though the live half on other storage has its name", async ({ expect }) => {
    const { array, record, volume } = await site();
    const live = record({ status: 'available', pool: 'controller@ceph#rbd' });
    const device = volume({ volumeId: live.id });
    const work = await rig.start({ volumeId: randomUUID(), nameId: live.id, array: array.serial, device, ...HOOK });
    expect([await work.ending(), array.volumes.size]).toMatchObject([DELETED, 0]);
  });

  test("is a backup's clone, and goes only once Cinder has dropped it", async ({ expect }) => {
    const { array, unisphere, stuck, remove } = await site();
    const { volume, device } = stuck({ status: 'backing-up' });
    const work = await remove(device, { ...HOOK, hookStatus: 'backing-up' });
    await expect.poll(work.blocker).toBe('cinder-keeps-record');
    expect(unisphere.writes).toEqual([]);
    openstack.state.volumes.delete(volume.id);
    expect([await work.ending(), array.volumes.size]).toMatchObject([DELETED, 0]);
  });

  test("is left to Cinder's own code while the hook has not confirmed", async ({ expect }) => {
    const { array, unisphere, stuck, remove } = await site();
    const { volume, device } = stuck({ status: 'deleting' });
    const work = await remove(device, HOOK);
    await expect.poll(work.blocker).toBe('cinder-keeps-record');
    expect(unisphere.writes).toEqual([]);
    volume.status = 'error_deleting';
    expect([await work.ending(), array.volumes.size]).toMatchObject([DELETED, 0]);
  });

  test('waits while Cinder cannot be asked, even under --skip-cinder-check', async ({ expect }) => {
    const { array, unisphere, stuck, remove } = await site();
    const { volume, device } = stuck();
    const fix = openstack.intercept(new RegExp(volume.id), () => ({ status: 503 }));
    const work = await remove(device, { cinderCheck: 'skipped' });
    await expect.poll(work.blocker).toBe('cinder-unavailable');
    expect(unisphere.writes).toEqual([]);
    fix();
    expect([await work.ending(), array.volumes.size]).toMatchObject([DELETED, 0]);
  });
});

describe.concurrent('a cancelled delete', () => {
  test('says that the data is erased once the device is deallocated', async ({ expect }) => {
    const { stuck, remove } = await site({ api: 90 });
    const work = await remove(stuck({}, { freeMs: 3_600_000 }).device, REQUIRED);
    await expect.poll(work.blocker).toBe('deallocating');
    await work.handle.cancel();
    await expect.poll(work.item).toMatchObject({ state: 'cancelled', message: expect.stringContaining('is erased') });
  });

  test("says that the device is gone while it waits for Cinder's record", async ({ expect }) => {
    const { array, stuck, remove } = await site();
    const { volume, device } = stuck({ hasSnapshots: true });
    const work = await remove(device, REQUIRED);
    await expect.poll(work.blocker).toBe('cinder-refused');
    await work.handle.cancel();
    const message = `it is gone from the array. If Cinder still lists it: unmoor delete ${volume.id}`;
    await expect.poll(work.item).toMatchObject({ state: 'cancelled', message });
    expect(array.volumes.size).toBe(0);
  });

  test('says that the device may be gone when the reply to its delete was lost', async ({ expect }) => {
    const { unisphere, stuck, remove } = await site();
    unisphere.intercept(/DELETE/, async (_, proceed) => {
      await proceed();
      unisphere.intercept(/./, () => 'drop');
      return 'drop';
    });
    const work = await remove(stuck().device, REQUIRED);
    await expect.poll(work.blocker).toBe('unisphere-unreachable');
    await work.handle.cancel();
    await expect.poll(work.item).toMatchObject({ message: expect.stringContaining('may already be deleted') });
  });
});
