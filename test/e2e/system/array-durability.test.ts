// Every activity of a delete meets a failure before its effect, a lost reply after it, and a kill -9 of its worker.
import { afterAll, beforeAll, describe, type ExpectStatic, expect, test } from 'vitest';
import type { SimulatedReply, UnisphereInterceptor } from '../../../src/sim/unisphere/server.ts';
import { describeWork } from '../../../src/work/work.ts';
import { BRISK, gate, type Rig, startRig } from '../../support/array-rig.ts';

let rig: Rig;
beforeAll(async () => {
  rig = await startRig({ ...BRISK, max_poll_interval: '3s' });
});
afterAll(() => rig.close());

const HELD = { readyInMs: Number.POSITIVE_INFINITY };
const never = () => new Promise<SimulatedReply>(() => undefined);

/** The request of each activity that the fault meets, and the step after which it is armed. */
const ACTIVITIES: Record<string, { request: RegExp; after?: string; api?: 84 }> = {
  inspectVolume: { request: /GET .*storagegroup/ },
  waitForLinks: { request: /GET .*snapshot/, after: 'link-unfinished' },
  watchBlocker: { request: /GET .*volume/, after: 'retained-snapshot' },
  unlinkTarget: { request: /PUT .*snapshot\/temp-0012B/ },
  terminateSnapshot: { request: /DELETE .*snapshot/ },
  unlinkFromSource: { request: /PUT .*snapshot\/temp-0012A/ },
  leaveStorageGroups: { request: /PUT .*storagegroup/ },
  deallocateVolume: { request: /PUT .*volume/, api: 84 },
  waitForDeallocation: { request: /GET .*volume/, after: 'deallocating', api: 84 },
  deleteVolume: { request: /DELETE .*volume/ },
  confirmDeleted: { request: /GET .*volume/, after: 'deleted' },
};

/** Deletes the middle of a cascade, which takes every step. `struck` resolves when the fault has met its request. */
async function deleteWithFault(expect: ExpectStatic, activity: string, fault: UnisphereInterceptor) {
  const { request, after, api } = ACTIVITIES[activity];
  const { array, unisphere, volume, clone, remove, refusedWrites } = await rig.array({ api });
  const root = volume();
  const middle = clone(root, { freeMs: after === 'deallocating' ? Number.POSITIVE_INFINITY : 0 });
  const leaf = clone(middle, after === 'link-unfinished' ? HELD : {});
  const secure = after === 'retained-snapshot' && array.addSnapshot(middle, { name: 'audit', secured: true });
  const struck = gate();
  const arm = () =>
    unisphere.intercept(
      request,
      async (logged, proceed) => {
        array.finishLink(leaf);
        if (secure) secure.expired = true;
        if (after === 'deallocating') array.volume(middle).freeMs = 0;
        struck.open();
        return fault(logged, proceed);
      },
      1,
    );
  if (after === 'deleted') unisphere.intercept(/DELETE .*volume/, (_, proceed) => proceed().finally(arm), 1);
  if (!after) arm();
  const work = await remove(middle);
  if (after && after !== 'deleted') {
    await expect.poll(work.blocker).toBe(after);
    arm();
  }
  await struck.opened;

  return async () => {
    expect(await work.ending(), activity).toMatchObject({ state: 'done', outcome: 'deleted' });
    expect([...array.volumes.values()].map(({ device, damaged }) => [device, damaged])).toEqual([
      [root, undefined],
      [leaf, undefined],
    ]);
    expect(
      array.snapshots.filter(({ links }) => api !== 84 || links.length > 0),
      activity,
    ).toEqual([]);
    expect(
      refusedWrites().filter(({ status }) => status !== 503),
      activity,
    ).toEqual([]);
    const snapshots = ['terminateSnapshot', ...(secure ? ['terminateSnapshot'] : [])];
    const wait = { 'link-unfinished': 'waitForLinks', 'retained-snapshot': 'watchBlocker' }[`${after}`];
    expect(await work.steps(), activity).toEqual([
      ...(wait ? ['inspectVolume', wait] : []),
      ...['inspectVolume', 'unlinkTarget', ...snapshots, 'unlinkFromSource'],
      ...(api
        ? ['leaveStorageGroups', 'deallocateVolume', 'waitForDeallocation']
        : ['terminateSnapshot', 'leaveStorageGroups']),
      'deleteVolume',
      ...(activity === 'deleteVolume' && unisphere.writes.at(-1)?.status === undefined ? [] : ['confirmDeleted']),
    ]);
  };
}

describe.concurrent.for(Object.keys(ACTIVITIES))('%s', (activity) => {
  test('fails before its effect', async ({ expect }) => {
    const judge = await deleteWithFault(expect, activity, () => ({ status: 503, body: 'Service Unavailable' }));
    await judge();
  });

  test('loses its reply', async ({ expect }) => {
    const judge = await deleteWithFault(expect, activity, (_, proceed) => proceed().then(() => 'drop'));
    await judge();
  });
});

describe('the worker is killed in every activity at once', () => {
  const FAULTS: Record<string, UnisphereInterceptor> = { before: never, after: (_, proceed) => proceed().then(never) };

  test.for(Object.keys(FAULTS))('%s its effect', async (when) => {
    const judges = await Promise.all(
      Object.keys(ACTIVITIES).map((name) => deleteWithFault(expect, name, FAULTS[when])),
    );
    await rig.control.kill();
    rig.control = await rig.cloud.serve(['control']);
    await Promise.all(judges.map((judge) => judge()));
  });
});

test('a wait goes on from its last heartbeat, through a restart of the worker and of Temporal', async () => {
  const { array, unisphere, volume, clone, remove } = await rig.array();
  const device = clone(volume(), { copy: true, readyInMs: 3_600_000 });
  const work = await remove(device);
  const heartbeat = async () => {
    const [pending] = (await work.handle.describe()).raw.pendingActivities ?? [];
    return JSON.parse(`${pending?.heartbeatDetails?.payloads?.[0]?.data ?? '{}'}`);
  };
  await expect.poll(heartbeat).toHaveProperty('first');
  const { first } = await heartbeat();
  await Promise.all([rig.control.kill(), rig.cloud.temporal.kill()]);
  const killedAt = Date.now();
  await rig.cloud.serve(['temporal']);
  rig.control = await rig.cloud.serve(['control']);
  await expect.poll(async () => (await heartbeat()).lookedAt).toBeGreaterThan(killedAt);
  expect([(await heartbeat()).first, unisphere.writes]).toEqual([first, []]);
  array.finishLink(device);
  expect(await work.ending()).toMatchObject({ outcome: 'deleted' });
});

test('a ready delete passes more waits than there are slots, whose looks add nothing to their histories', async () => {
  const { array, volume, clone, remove } = await rig.array();
  const source = volume();
  const waiting = await Promise.all(Array.from({ length: 70 }, () => remove(clone(source, HELD))));
  for (const { workflowId } of waiting) {
    await expect
      .poll(async () => (await describeWork(rig.cloud.client, workflowId)).activity.join())
      .toContain('defined');
  }
  expect(await (await remove(volume())).ending()).toMatchObject({ outcome: 'deleted' });
  const lengths = await Promise.all(waiting.map(async ({ handle }) => (await handle.describe()).historyLength));
  expect(Math.max(...lengths)).toBeLessThan(40);
  for (const device of array.volumes.keys()) array.finishLink(device);
  await Promise.all(waiting.map(({ ending }) => ending()));
  expect([[...array.volumes.keys()], array.snapshots]).toEqual([[source], []]);
});

test('a delete that is woken again and again continues as new, and keeps its place', async () => {
  const { array, volume, clone, remove } = await rig.array();
  const device = clone(volume(), HELD);
  const work = await remove(device);
  await expect.poll(work.blocker).toBe('link-unfinished');
  const { runId, memo, searchAttributes } = await work.handle.describe();
  const wake = async () => {
    await work.handle.signal('retry');
    return (await work.handle.describe()).runId;
  };
  await expect.poll(wake, { interval: 50, timeout: 200_000 }).not.toBe(runId);
  const { UnmoorState, UnmoorArray, UnmoorVolume } = searchAttributes;
  expect(await work.handle.describe()).toMatchObject({
    memo,
    searchAttributes: { UnmoorState, UnmoorArray, UnmoorVolume },
  });
  array.finishLink(device);
  expect(await work.ending()).toMatchObject({ outcome: 'deleted' });
  expect(array.snapshots).toEqual([]);
});

test.for([84, 92] as const)('two control workers share sources and their clones on API %i', async (api) => {
  const second = await rig.cloud.serve(['control']);
  const { array, volume, clone, remove } = await rig.array({ api, latency: { read: 5, write: 20, job: 0 } });
  const [doomed, kept] = [volume(), volume()];
  const clones = [doomed, kept].flatMap((source) => Array.from({ length: 12 }, () => clone(source)));
  const live = [clone(doomed), clone(kept)];
  for (const snapshot of array.snapshots.slice(2)) snapshot.expired = api === 84;
  const works = await Promise.all([doomed, ...clones].map((device) => remove(device)));
  await Promise.all(works.map(({ ending }) => ending()));
  expect([...array.volumes.keys()]).toEqual([kept, ...live]);
  expect(array.snapshots).toMatchObject([{ source: kept, links: [{ target: live[1] }] }]);
  expect(array.volume(live[0]).damaged).toBeUndefined();
  await second.stop();
});
