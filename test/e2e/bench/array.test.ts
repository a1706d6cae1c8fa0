// unmoor beside Cinder's own PowerMax driver, on the same simulator. BENCH_QUEUE=100 shortens the longest cases.
import pLimit from 'p-limit';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Rig, startRig } from '../../support/array-rig.ts';
import { startDrivers } from '../openstack/powermax-driver.ts';
import { SLOW_ARRAY, times } from './delete-rig.ts';
import { alternating, FEW_ROUNDS, peakMegabytes, ratioWithSpread, results, secondsOf, withSpread } from './measure.ts';

const LINK_MS = 120_000;
const QUEUE = Number(process.env.BENCH_QUEUE ?? 1000);

type Site = Awaited<ReturnType<Rig['array']>>;
/** Gives the devices to delete. `kept` is their source, and keeps their group from emptying. */
type Arrange = (site: Site, kept: string) => string[];

const plain =
  (count: number): Arrange =>
  ({ volume }) =>
    times(count, () => volume());
const CASES: Record<string, Arrange> = {
  'one plain volume': plain(1),
  'one ready clone': ({ clone }, source) => [clone(source)],
  '10 ready clones of one source': ({ clone }, source) => times(10, () => clone(source)),
};
const slowLink: Arrange = ({ clone }, source) => [clone(source, { readyInMs: LINK_MS })];

const row = results('CASE', 'CINDER (s)', 'REQUESTS', 'UNMOOR (s)', 'REQUESTS', 'TIMES SOONER');
const fact = results('MEASURE', 'VALUE');

let rig: Rig;
beforeAll(async () => {
  rig = await startRig({});
});
afterAll(() => rig.close());

/** Start-up and discovery are left out, for both. */
async function measure(site: Site, arrange: Arrange, remove: (devices: string[]) => Promise<unknown>) {
  const { array, unisphere } = site;
  const kept = site.volume();
  unisphere.requests.length = 0;
  unisphere.latency = SLOW_ARRAY;
  const seconds = await secondsOf(() => remove(arrange(site, kept)));
  const clean = array.volumes.size === 1 && array.volumes.has(kept) && array.snapshots.length === 0;
  return { seconds, requests: unisphere.requests.length, refused: site.refusedWrites().length, clean };
}

async function cinder(arrange: Arrange) {
  const site = await rig.array();
  const { drivers, stop } = await startDrivers([{ unisphere: site.unisphere }]);
  return measure(site, arrange, drivers[0].remove).finally(stop);
}

async function unmoor(arrange: Arrange) {
  const site = await rig.array();
  await (await site.remove(site.volume())).ending();
  const result = await measure(site, arrange, async (devices) => {
    const works = await pLimit(30).map(devices, (device) => site.remove(device));
    await pLimit(30).map(works, ({ ending }) => ending());
  });
  expect(result).toMatchObject({ clean: true, refused: 0 });
  return result;
}

test.for(Object.keys(CASES))('beside the driver: %s', async (name) => {
  const requests: Record<string, number> = {};
  const side = (remove: typeof unmoor) => async () => {
    const result = await remove(CASES[name]);
    expect(result.clean).toBe(true);
    requests[remove.name] = result.requests;
    return result.seconds;
  };
  const { theirs, ours } = await alternating({ theirs: side(cinder), ours: side(unmoor) }, FEW_ROUNDS);
  row(name, withSpread(theirs), requests.cinder, withSpread(ours), requests.unmoor, ratioWithSpread(theirs, ours));
});

test('beside the driver: a link that needs 120 s', async () => {
  // Both only sleep and wait for replies, so they run side by side, each on an array of its own.
  const [theirs, ours] = await Promise.all([cinder(slowLink), unmoor(slowLink)]);
  const ending = `${theirs.clean ? 'done' : 'gave up'} at ${Math.round(theirs.seconds)}, ${theirs.refused} refused`;
  row('a link that needs 120 s, once', ending, theirs.requests, ours.seconds, ours.requests, '');
});

test('a long queue', async () => {
  for (const count of [QUEUE / 10, QUEUE])
    fact(`${count} queued deletes, once (s)`, (await unmoor(plain(count))).seconds);
  fact('  the control worker, at most (MB)', peakMegabytes(rig.control.pid));
});

test('a ready delete behind a long queue of waiting ones', async () => {
  const { array, unisphere, volume, clone, remove } = await rig.array();
  const sources = times(QUEUE / 10, () => volume());
  const clones = sources.flatMap((source) => times(10, () => clone(source, { readyInMs: Number.POSITIVE_INFINITY })));
  const waiting = await pLimit(30).map(clones, (device) => remove(device));
  for (const { blocker } of waiting) await expect.poll(blocker, { timeout: 600_000 }).toBe('link-unfinished');
  unisphere.latency = SLOW_ARRAY;
  const { ready } = await alternating({ ready: () => secondsOf(async () => (await remove(volume())).ending()) });
  expect(array.volumes.size).toBe(sources.length + clones.length);
  fact(`one plain volume while ${QUEUE} wait (s)`, withSpread(ready));
});
