// Each write checks, at the last moment, that it is still safe.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { DEFAULT_GROUP } from '../../src/sim/unisphere/array.ts';
import { type ArrayStep, CHECK_KEEPS_MS, type StepResult } from '../../src/vmax/delete/guard.ts';
import * as teardown from '../../src/vmax/delete/teardown.ts';
import { gate, idOf } from '../support/array-rig.ts';
import { blockedBy, type Direct, direct } from './direct.ts';

const HELD = { readyInMs: Number.POSITIVE_INFINITY };
const DONE = { kind: 'done' };
const CHANGED = { kind: 'changed' };

function linkTo({ array }: Direct, target: string) {
  const { source, name, snapId } = array.originOf(target);
  return { source, name, snapId: array.api >= 92 ? snapId : undefined, target, symforce: false };
}

/** Each gives a device, and the write that is due on it. */
const WRITES: Record<string, (rig: Direct) => [string, (step: ArrayStep) => Promise<StepResult>]> = {
  unlinkTarget(rig) {
    const link = linkTo(rig, rig.clone(rig.volume()));
    return [link.source, (step) => teardown.unlinkTarget(rig.client(), step, link)];
  },
  unlinkFromSource(rig) {
    const link = linkTo(rig, rig.clone(rig.volume()));
    return [link.target, (step) => teardown.unlinkFromSource(rig.client(), step, link, true)];
  },
  terminateSnapshot(rig) {
    const snapshot = rig.array.addSnapshot(rig.volume());
    return [snapshot.source, (step) => teardown.terminateSnapshot(rig.client(), step, snapshot)];
  },
  leaveGroups: (rig) => [rig.volume(), (step) => teardown.leaveGroups(rig.client(), step)],
  deallocate: (rig) => [rig.volume({ groups: [] }), (step) => teardown.deallocate(rig.client(), step)],
  deleteDevice: (rig) => [rig.volume({ groups: [] }), (step) => teardown.deleteDevice(rig.client(), step)],
};

const CHANGES: [string, string, (rig: Direct, device: string) => unknown][] = [
  ['nothing changes', 'done', () => undefined],
  ['the device is re-issued', 'gone', ({ array }, id) => Object.assign(array.volume(id), { identifier: 'OS-another' })],
  ['its name is cleared', 'changed', ({ array }, id) => Object.assign(array.volume(id), { identifier: undefined })],
  ['it is masked', 'changed', ({ array }, id) => array.mask(id)],
  ['it joins a group', 'changed', ({ array }, id) => array.addGroup('backup').devices.add(id)],
  [
    'it is unmanaged',
    'changed',
    ({ array }, id) => Object.assign(array.volume(id), { identifier: idOf(array.volume(id).identifier) }),
  ],
  ['Cinder offers it', 'changed', ({ cinder }, id) => cinder.offers.add(id)],
  ['it is paired', 'changed', ({ array }, id) => Object.assign(array.volume(id), { rdfGroup: 7 })],
];

test('an answer that went stale while the other was slow is asked for again', async (context) => {
  const rig = await direct(context);
  const [slowCinder, slowArray] = [rig.volume({ groups: [] }), rig.volume({ groups: [] })];
  const later = (change: () => unknown) =>
    sleep(CHECK_KEEPS_MS)
      .then(change)
      .then(() => sleep(1500));
  const reissued = later(() => Object.assign(rig.array.volume(slowCinder), { identifier: 'OS-another' }));
  const offered = later(() => rig.cinder.offers.add(slowArray));
  rig.unisphere.intercept(new RegExp(`volume/${slowArray}$`), (_, proceed) => offered.then(proceed));
  const results = await Promise.all([
    teardown.deleteDevice(rig.client(), {
      ...rig.step(slowCinder),
      askCinder: () => reissued.then(() => ({ bareName: false })),
    }),
    teardown.deleteDevice(rig.client(), rig.step(slowArray)),
  ]);
  expect([results, rig.unisphere.writes]).toMatchObject([[{ kind: 'gone' }, CHANGED], []]);
});

describe.for(Object.keys(WRITES))('%s, queued behind another write', (name) => {
  test.for(CHANGES)('if %s meanwhile, is %s', async ([, kind, change], context) => {
    const rig = await direct(context, { settings: { max_writes: '1' } });
    const [device, write] = WRITES[name](rig);
    const { server } = await rig.client().failover.through(async (connection) => connection);
    const slot = gate();
    void server.writeSlot(() => slot.opened);
    const result = write(rig.step(device));
    await expect.poll(() => server.writeSlot.pendingCount, { interval: 1 }).toBe(1);
    change(rig, device);
    slot.open();
    expect(await result).toMatchObject({ kind });
    expect(rig.unisphere.writes.map(({ status }) => status < 300)).toEqual(kind === 'done' ? [true] : []);
  });

  test('sends nothing once it is no longer wanted', async (context) => {
    const rig = await direct(context);
    const [device, write] = WRITES[name](rig);
    await expect(write({ ...rig.step(device), mayWrite: () => Promise.reject(new Error('no')) })).rejects.toThrow('no');
    expect(rig.unisphere.writes).toEqual([]);
  });
});

describe('SnapVX', () => {
  test('a target that still lacks data is not unlinked, whatever the plan says', async (context) => {
    const rig = await direct(context, { api: 84 });
    const link = linkTo(rig, rig.clone(rig.volume(), { copy: true, ...HELD }));
    expect(await teardown.unlinkTarget(rig.client(), rig.step(link.source), link)).toEqual(CHANGED);
    expect(await teardown.unlinkFromSource(rig.client(), rig.step(link.target), link, true)).toEqual(CHANGED);
    expect(rig.unisphere.writes).toEqual([]);
  });

  test("a user's snapshot is neither unlinked nor terminated, whatever the plan says", async (context) => {
    const rig = await direct(context);
    const [source, target] = [rig.volume(), rig.volume()];
    const idle = rig.array.addSnapshot(source, { name: 'weekly' });
    rig.array.link(rig.array.addSnapshot(source, { name: 'nightly' }), target);
    await teardown.unlinkTarget(rig.client(), rig.step(source), linkTo(rig, target));
    await teardown.terminateSnapshot(rig.client(), rig.step(source), idle);
    expect(rig.unisphere.writes).toEqual([]);
  });

  test('clones of one source unlink one by one while their generations shift', async (context) => {
    const rig = await direct(context, { api: 84, latency: { read: 0, write: 5, job: 0 } });
    const source = rig.volume();
    const links = Array.from({ length: 8 }, () => linkTo(rig, rig.clone(source))).reverse();
    for (const snapshot of rig.array.snapshots) snapshot.expired = true;
    const unlinks = links.map((link) => teardown.unlinkFromSource(rig.client(), rig.step(link.target), link, true));
    expect(await Promise.all(unlinks)).toEqual(Array(8).fill(DONE));
    expect([rig.array.snapshots, rig.unisphere.writes.length, rig.unisphere.peak.writes]).toEqual([[], 8, 1]);
  });

  test('an array that refuses a SnapVX write gets one at a time per source from then on', async (context) => {
    const rig = await direct(context, { latency: { read: 0, write: 5, job: 0 } });
    const source = rig.volume();
    const links = Array.from({ length: 4 }, () => linkTo(rig, rig.clone(source)));
    const unlink = (link) => teardown.unlinkFromSource(rig.client(), rig.step(link.target), link, true);
    rig.unisphere.intercept(/PUT/, () => ({ status: 500, body: { message: 'The device is locked' } }), 1);
    await expect(unlink(links[0])).rejects.toMatchObject(blockedBy('write-refused', 'locked'));
    expect(await Promise.all(links.map(unlink))).toEqual(Array(4).fill(DONE));
    expect(rig.unisphere.peak.writes).toBe(1);
  });

  test('a finished restore is ended, and then its snapshot', async (context) => {
    const { array, volume, client, step } = await direct(context);
    const device = volume();
    const snapshot = array.addSnapshot(device);
    array.link(snapshot, device);
    await teardown.unlinkTarget(client(), step(device), { ...snapshot, target: device });
    await teardown.terminateSnapshot(client(), step(device), snapshot);
    expect(array.snapshots).toEqual([]);
    expect(await teardown.terminateSnapshot(client(), step(device), snapshot)).toEqual(DONE);
  });

  test('a snapshot with another target is left to that target', async (context) => {
    const rig = await direct(context);
    const link = linkTo(rig, rig.clone(rig.volume()));
    expect(await teardown.terminateSnapshot(rig.client(), rig.step(rig.volume()), link)).toEqual(DONE);
    expect(rig.unisphere.writes).toEqual([]);
  });

  test("another volume's snapshot is never terminated by generation", async (context) => {
    const { array, unisphere, volume, client, step } = await direct(context, { api: 84 });
    const { source, name } = array.addSnapshot(volume());
    expect([await teardown.terminateSnapshot(client(), step(volume()), { source, name }), unisphere.writes]).toEqual([
      DONE,
      [],
    ]);
  });

  test('a volume that is still a source is not deleted', async (context) => {
    const { array, volume, client, step, unisphere } = await direct(context);
    const { source } = array.addSnapshot(volume({ groups: [] }));
    expect([await teardown.deleteDevice(client(), step(source)), unisphere.writes]).toEqual([CHANGED, []]);
  });

  test('a delete that was acknowledged but did not happen is not confirmed', async (context) => {
    const { volume, client, step } = await direct(context);
    await expect(teardown.confirmGone(client(), step(volume()).target)).rejects.toThrow(
      'still exists after its delete',
    );
  });
});

test("a proxy's 404 confirms no delete", async (context) => {
  const { unisphere, volume, client, step } = await direct(context);
  unisphere.intercept(/volume/, () => ({ status: 404, body: '<html>Not Found</html>' }));
  await expect(teardown.confirmGone(client(), step(volume()).target)).rejects.toMatchObject(
    blockedBy('unisphere-error'),
  );
});

describe('storage groups', () => {
  test('a volume stays in if its group is masked meanwhile', async (context) => {
    const { array, unisphere, volume, client, step } = await direct(context);
    const leaving = step(volume());
    array.views.set('by-hand', { name: 'by-hand', group: DEFAULT_GROUP, host: 'db-1', portGroup: 'PG1' });
    expect([await teardown.leaveGroups(client(), leaving), unisphere.writes]).toEqual([CHANGED, []]);
  });

  test('thirty volumes leave in one request, and the group stays', async (context) => {
    const { array, unisphere, volume, client, step } = await direct(context);
    await Promise.all(Array.from({ length: 30 }, () => teardown.leaveGroups(client(), step(volume()))));
    expect(array.group(DEFAULT_GROUP).devices.size).toBe(0);
    // A machine that stalls for seconds has the stale members checked again.
    expect(unisphere.writes.length).toBeLessThan(4);
  });

  test("volumes that arrive during a lone volume's check leave with it", async (context) => {
    const { array, unisphere, volume, client, step } = await direct(context);
    const leave = (device: string) => teardown.leaveGroups(client(), step(device));
    const [first, ...later] = Array.from({ length: 4 }, () => volume());
    const joined: Promise<StepResult>[] = [];
    const join: Parameters<typeof unisphere.intercept>[1] = (_, proceed) => {
      joined.push(...later.map(leave));
      return proceed();
    };
    unisphere.intercept(new RegExp(first), join, 1);
    // With the clock stopped, no check is too slow to wait for another.
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now());
    await leave(first).finally(() => clock.mockRestore());
    await Promise.all(joined);
    expect([array.group(DEFAULT_GROUP).devices.size, unisphere.writes.length]).toEqual([0, 1]);
  });

  test('one bad member does not fail the rest', async (context) => {
    const { array, unisphere, volume, client, step } = await direct(context);
    const devices = Array.from({ length: 16 }, () => volume());
    const refusal = { status: 500, body: { message: 'The device is reserved' } };
    unisphere.intercept(/PUT/, ({ body }, proceed) =>
      JSON.stringify(body).includes(devices[5]) ? refusal : proceed(),
    );
    const results = await Promise.allSettled(devices.map((device) => teardown.leaveGroups(client(), step(device))));
    expect(results.flatMap(({ status }, at) => (status === 'rejected' ? at : []))).toEqual([5]);
    expect([...array.group(DEFAULT_GROUP).devices]).toEqual([devices[5]]);
  });

  test("a member is checked again if another's check was slow", async (context) => {
    const { array, unisphere, volume, client, step } = await direct(context);
    const [quick, slow] = [volume(), volume()];
    const steps = [step(quick), step(slow)];
    unisphere.intercept(
      new RegExp(slow),
      async (_, proceed) => {
        await expect.poll(() => unisphere.requests.find(({ path }) => path.endsWith(quick))?.status).toBe(200);
        volume({ device: quick });
        await new Promise((resolve) => setTimeout(resolve, 3500));
        return proceed();
      },
      1,
    );
    const results = await Promise.all(steps.map((each) => teardown.leaveGroups(client(), each)));
    expect(results).toMatchObject([{ kind: 'gone' }, DONE]);
    expect([...array.group(DEFAULT_GROUP).devices]).toEqual([quick]);
  });
});
