// Every activity of a delete meets a failure before its effect, a lost reply after it, and a kill -9 of its worker.
import { afterAll, beforeAll, describe, type ExpectStatic, expect, test } from 'vitest';
import type { SimulatedReply } from '../../../src/sim/http.ts';
import type { UnisphereInterceptor } from '../../../src/sim/unisphere/server.ts';
import { describeWork } from '../../../src/work/work.ts';
import { BRISK, gate, type Rig, startRig } from '../../support/array-rig.ts';

let rig: Rig;
beforeAll(async () => {
  rig = await startRig({ ...BRISK, max_poll_interval: '3s' });
});
afterAll(() => rig.close());

const HELD = { readyInMs: Number.POSITIVE_INFINITY };
const never = () => new Promise<SimulatedReply>(() => undefined);

type Site = Awaited<ReturnType<Rig['array']>>;
type Work = Awaited<ReturnType<Rig['start']>>;
type Cascade = { middle: string; leaf: string };

/** Something that makes the delete wait. The fault is armed during that wait, and the wait ends as it strikes. */
interface Wait {
  blocker: string;
  /** Gives the function that ends it. */
  begin(site: Site, cascade: Cascade): () => unknown;
}

const FOR_A_LINK: Wait = {
  blocker: 'link-unfinished',
  begin({ array }, { leaf }) {
    array.originOf(leaf).links[0].readyAt = Number.POSITIVE_INFINITY;
    return () => array.finishLink(leaf);
  },
};
const FOR_A_SECURE_SNAPSHOT: Wait = {
  blocker: 'retained-snapshot',
  begin({ array }, { middle }) {
    const snapshot = array.addSnapshot(middle, { name: 'audit', secured: true });
    return () => Object.assign(snapshot, { expired: true });
  },
};
const FOR_DEALLOCATION: Wait = {
  blocker: 'deallocating',
  begin({ array }, { middle }) {
    array.volume(middle).freeMs = Number.POSITIVE_INFINITY;
    return () => Object.assign(array.volume(middle), { freeMs: 0 });
  },
};

const UNLINK = ['inspectVolume', 'unlinkTarget', 'terminateSnapshot', 'unlinkFromSource'];
const UP_TO_THE_DELETE = [...UNLINK, 'terminateSnapshot', 'leaveStorageGroups', 'deleteVolume'];
const STEPS = [...UP_TO_THE_DELETE, 'confirmDeleted'];
const STEPS_ON_API_84 = [
  ...UNLINK,
  'leaveStorageGroups',
  'deallocateVolume',
  'waitForDeallocation',
  'deleteVolume',
  'confirmDeleted',
];

interface Case {
  /** The activity's request that the fault meets. */
  request: RegExp;
  /** The fault is armed during a wait, or after another request; else from the start. */
  wait?: Wait;
  afterRequest?: RegExp;
  api?: 84;
  steps: string[];
  /** The steps instead, if the request took effect and its reply was lost. */
  stepsIfDone?: string[];
}

const ACTIVITIES: Record<string, Case> = {
  inspectVolume: { request: /GET .*storagegroup/, steps: STEPS },
  waitForLinks: { request: /GET .*snapshot/, wait: FOR_A_LINK, steps: ['inspectVolume', 'waitForLinks', ...STEPS] },
  watchBlocker: {
    request: /GET .*volume/,
    wait: FOR_A_SECURE_SNAPSHOT,
    steps: ['inspectVolume', 'watchBlocker', ...STEPS.toSpliced(2, 0, 'terminateSnapshot')],
  },
  unlinkTarget: { request: /PUT .*snapshot\/temp-0012B/, steps: STEPS },
  terminateSnapshot: { request: /DELETE .*snapshot/, steps: STEPS },
  unlinkFromSource: { request: /PUT .*snapshot\/temp-0012A/, steps: STEPS },
  leaveStorageGroups: { request: /PUT .*storagegroup/, steps: STEPS },
  deallocateVolume: { request: /PUT .*volume/, api: 84, steps: STEPS_ON_API_84 },
  waitForDeallocation: { request: /GET .*volume/, wait: FOR_DEALLOCATION, api: 84, steps: STEPS_ON_API_84 },
  // The second attempt finds the device gone, which leaves nothing to confirm.
  deleteVolume: { request: /DELETE .*volume/, steps: STEPS, stepsIfDone: UP_TO_THE_DELETE },
  confirmDeleted: { request: /GET .*volume/, afterRequest: /DELETE .*volume/, steps: STEPS },
};

interface Fault {
  takesEffect: boolean;
  intercept: UnisphereInterceptor;
}

const REFUSED: Fault = { takesEffect: false, intercept: () => ({ status: 503, body: 'Service Unavailable' }) };
const REPLY_LOST: Fault = { takesEffect: true, intercept: (_, proceed) => proceed().then(() => 'drop') };
const HANGS_BEFORE: Fault = { takesEffect: false, intercept: never };
const HANGS_AFTER: Fault = { takesEffect: true, intercept: (_, proceed) => proceed().then(never) };

/** Starts the delete of the middle of a cascade, which takes every step, and returns once the fault has struck. */
async function startWithFault(expect: ExpectStatic, site: Site, cascade: Cascade, given: Case, fault: Fault) {
  const { request, wait, afterRequest } = given;
  const endWait = wait?.begin(site, cascade);
  const struck = gate();
  const strike: UnisphereInterceptor = async (logged, proceed) => {
    endWait?.();
    struck.open();
    return fault.intercept(logged, proceed);
  };
  const arm = () => site.unisphere.intercept(request, strike, 1);

  if (afterRequest) site.unisphere.intercept(afterRequest, (_, proceed) => proceed().finally(arm), 1);
  else if (!wait) arm();
  const work: Work = await site.remove(cascade.middle);
  if (wait) {
    await expect.poll(work.blocker).toBe(wait.blocker);
    arm();
  }
  await struck.opened;
  return work;
}

/** Gives the function that judges the delete's end. */
async function deleteWithFault(expect: ExpectStatic, activity: string, fault: Fault) {
  const given = ACTIVITIES[activity];
  const site = await rig.array({ api: given.api });
  const root = site.volume();
  const middle = site.clone(root);
  const leaf = site.clone(middle);
  const work = await startWithFault(expect, site, { middle, leaf }, given, fault);

  return async () => {
    const ending = await work.ending();
    const { volumes, snapshots } = site.array;
    const seen = {
      ending: `${ending.state}: ${ending.outcome}`,
      devices: [...volumes.keys()],
      damaged: [...volumes.values()].filter(({ damaged }) => damaged),
      // On API 84 a clone's own snapshot is left to expire.
      snapshots: snapshots.filter(({ links }) => given.api !== 84 || links.length > 0),
      refusedWrites: site.refusedWrites().filter(({ status }) => status !== 503),
      steps: await work.steps(),
    };
    expect(seen, activity).toEqual({
      ending: 'done: deleted',
      devices: [root, leaf],
      damaged: [],
      snapshots: [],
      refusedWrites: [],
      steps: fault.takesEffect ? (given.stepsIfDone ?? given.steps) : given.steps,
    });
  };
}

describe.concurrent.for(Object.keys(ACTIVITIES))('%s', (activity) => {
  test('fails before its effect', async ({ expect }) => {
    const judge = await deleteWithFault(expect, activity, REFUSED);
    await judge();
  });

  test('loses its reply', async ({ expect }) => {
    const judge = await deleteWithFault(expect, activity, REPLY_LOST);
    await judge();
  });
});

describe('the worker is killed in every activity at once', () => {
  const FAULTS = { before: HANGS_BEFORE, after: HANGS_AFTER };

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
