// unmoor beside Cinder's own PowerMax driver, on the same simulator. BENCH_QUEUE=100 shortens the longest cases.
import { readFileSync } from 'node:fs';
import pLimit from 'p-limit';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { table } from '../../../src/cli/output.ts';
import { type Rig, startRig } from '../../support/array-rig.ts';
import { startDrivers } from '../openstack/powermax-driver.ts';

const LATENCY = { read: 200, write: 1000, job: 1000 };
const LINK_MS = 120_000;
const QUEUE = Number(process.env.BENCH_QUEUE ?? 1000);

type Site = Awaited<ReturnType<Rig['array']>>;
/** Gives the devices to delete. `kept` is their source, and keeps their group from emptying. */
type Arrange = (site: Site, kept: string) => string[];

const times = (count: number, make: () => string) => Array.from({ length: count }, make);
const CASES: Record<string, Arrange> = {
  'one plain volume': ({ volume }) => [volume()],
  'one ready clone': ({ clone }, source) => [clone(source)],
  '30 plain volumes of one group': ({ volume }) => times(30, () => volume()),
  '10 ready clones of one source': ({ clone }, source) => times(10, () => clone(source)),
};
const slowLink: Arrange = ({ clone }, source) => [clone(source, { readyInMs: LINK_MS })];

let rig: Rig;
const rows: string[][] = [];
const notes: string[] = [];

beforeAll(async () => {
  rig = await startRig({});
});

afterAll(async () => {
  await rig.close();
  const head = ['CASE', 'CINDER', 'REQUESTS', 'UNMOOR', 'REQUESTS', 'TIMES SOONER'];
  process.stdout.write(`\n${table(head, rows)}\n\n${notes.join('\n')}\n\n`);
});

const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;
const peakMegabytes = (pid: number) =>
  Math.round(Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024);

/** Start-up and discovery are left out, for both. */
async function measure(site: Site, arrange: Arrange, remove: (devices: string[]) => Promise<unknown>) {
  const { array, unisphere } = site;
  const kept = site.volume();
  unisphere.requests.length = 0;
  unisphere.latency = LATENCY;
  const started = Date.now();
  await remove(arrange(site, kept));
  const clean = array.volumes.size === 1 && array.volumes.has(kept) && array.snapshots.length === 0;
  return { ms: Date.now() - started, requests: unisphere.requests.length, refused: site.refusedWrites().length, clean };
}

async function prepareCinder(arrange: Arrange) {
  const site = await rig.array();
  const { drivers, stop } = await startDrivers([{ unisphere: site.unisphere }]);
  return () => measure(site, arrange, drivers[0].remove).finally(stop);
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

test('beside the driver', async () => {
  // The driver only sleeps and waits for replies, so its cases run side by side, each on an array of its own.
  const runs = await Promise.all([slowLink, ...Object.values(CASES)].map(prepareCinder));
  const [ourLink, theirLink, ...theirs] = await Promise.all([unmoor(slowLink), ...runs.map((run) => run())]);
  for (const [at, [name, arrange]] of Object.entries(CASES).entries()) {
    const [cinder, ours] = [theirs[at], await unmoor(arrange)];
    expect(cinder.clean).toBe(true);
    const ratio = (cinder.ms / ours.ms).toFixed(1);
    rows.push([name, seconds(cinder.ms), `${cinder.requests}`, seconds(ours.ms), `${ours.requests}`, ratio]);
  }
  const ending = `${theirLink.clean ? 'done' : 'gave up'} at ${seconds(theirLink.ms)}`;
  rows.push([
    'a link that needs 120 s',
    ending,
    `${theirLink.requests}`,
    seconds(ourLink.ms),
    `${ourLink.requests}`,
    '',
  ]);
  notes.push(`Refused writes on that link: Cinder ${theirLink.refused}, unmoor ${ourLink.refused}.`);
});

test('a long queue', async () => {
  const queue = (count: number) => unmoor(({ volume }) => times(count, () => volume()));
  const [short, long] = [await queue(QUEUE / 10), await queue(QUEUE)];
  const growth = `${(long.ms / short.ms).toFixed(1)} times the ${seconds(short.ms)} of ${QUEUE / 10}`;
  notes.push(
    `${QUEUE} queued deletes: ${seconds(long.ms)}, ${growth}; control worker at most ${peakMegabytes(rig.control.pid)} MB.`,
  );
});

test('a ready delete behind a long queue of waiting ones', async () => {
  const { array, unisphere, volume, clone, remove } = await rig.array();
  const sources = times(QUEUE / 10, () => volume());
  const clones = sources.flatMap((source) => times(10, () => clone(source, { readyInMs: Number.POSITIVE_INFINITY })));
  const waiting = await pLimit(30).map(clones, (device) => remove(device));
  for (const { blocker } of waiting) await expect.poll(blocker, { timeout: 600_000 }).toBe('link-unfinished');
  unisphere.latency = LATENCY;
  const timings: number[] = [];
  for (const device of times(5, () => volume())) {
    const started = Date.now();
    await (await remove(device)).ending();
    timings.push(Date.now() - started);
  }
  expect(array.volumes.size).toBe(sources.length + clones.length);
  const median = seconds(timings.sort((a, b) => a - b)[2]);
  notes.push(
    `One plain volume while ${QUEUE} wait: ${median}; control worker at most ${peakMegabytes(rig.control.pid)} MB.`,
  );
});
