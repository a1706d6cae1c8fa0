// Many deletes at once: what they do to a detach, how soon they are accepted, and what a long queue costs.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { type DeleteRig, INSTANT_ARRAY, idsOf, SLOW_ARRAY, startDeleteRig, times } from './delete-rig.ts';
import {
  alternating,
  FEW_ROUNDS,
  median,
  peakMegabytes,
  ratioWithSpread,
  results,
  secondsOf,
  withSpread,
} from './measure.ts';

const BURST = Number(process.env.BENCH_BURST ?? 500);
const WAITING = Number(process.env.BENCH_WAITING ?? 10_000);
/** On a slow array only the start of a burst is hard on Temporal. The rest is run without latency, and not timed. */
const SLOW_FOR_MS = 30_000;

const row = results('MEASURE', 'MEDIAN (LEAST TO GREATEST)', 'TARGET');

async function timeDetach(rig: DeleteRig) {
  const disk = await rig.addDisk(await rig.world.addServer('stopped', 'compute-1'));
  const seconds = await rig.timed(['detach', '--wwid', disk.wwid]);
  expect(await rig.stateOf(disk)).toMatchObject({ host: 'clean' });
  return seconds;
}

test.for([
  ['an instant array', INSTANT_ARRAY],
  ['a slow array', SLOW_ARRAY],
] as const)('a detach during a burst on %s', async ([name, latency]) => {
  const rig = await startDeleteRig();
  const slowest: number[] = [];
  const lengths: number[] = [];
  const cpu: { temporal: number; worker: number }[] = [];
  await timeDetach(rig);

  async function usual() {
    const samples = [];
    for (let run = 0; run < 5; run++) samples.push(await timeDetach(rig));
    return median(samples);
  }

  /** One detach after another, from the moment that the command is typed. */
  async function inBurst() {
    const volumes = [...rig.plain(BURST * 0.8), ...rig.clones(BURST * 0.2, {})].sort(() => Math.random() - 0.5);
    rig.unisphere.latency = latency;
    const [used, started] = [rig.cpuMeter(), Date.now()];
    let isOver = false;
    const burst = rig.timed(['delete', ...idsOf(volumes)]).finally(() => {
      isOver = true;
    });
    const samples = [];
    while (!isOver && (latency === INSTANT_ARRAY || Date.now() - started < SLOW_FOR_MS)) {
      samples.push(await timeDetach(rig));
    }
    rig.unisphere.latency = INSTANT_ARRAY;
    lengths.push(await burst);
    cpu.push(used());
    rig.expectGone(volumes);
    slowest.push(Math.max(...samples));
    await rig.untilOpen(0);
    return median(samples);
  }

  const samples = await alternating({ usual, inBurst }, FEW_ROUNDS);
  row('a detach, usually (s)', withSpread(samples.usual), '');
  row(`  during ${BURST} deletes on ${name} (s)`, withSpread(samples.inBurst), '');
  row('  times its usual time', ratioWithSpread(samples.inBurst, samples.usual), 'at most 2');
  row('  the same, for the slowest of each burst', ratioWithSpread(slowest, samples.usual), 'at most 2');
  if (latency !== INSTANT_ARRAY) return;
  row('  the burst (s)', withSpread(lengths), '');
  row("  Temporal's CPU for each delete (ms)", withSpread(cpu.map(({ temporal }) => (1000 * temporal) / BURST)), '');
  row("  the control worker's (ms)", withSpread(cpu.map(({ worker }) => (1000 * worker) / BURST)), '');
});

test('accepting 100 and 1,000 ids', async () => {
  const accept = (count: number) => async () => {
    const rig = await startDeleteRig();
    rig.unisphere.latency = SLOW_ARRAY;
    const seconds = await rig.timed(['delete', '--no-wait', ...idsOf(rig.plain(count))]);
    // With the worker gone, none ends while they are counted.
    await rig.control.kill();
    const accepted = async () => (await rig.deployment.client.workflow.count()).count;
    await expect.poll(accepted).toBe(count);
    await rig.close();
    return seconds;
  };
  const { few, many } = await alternating({ few: accept(100), many: accept(1000) });
  row('accepting 100 ids (s)', withSpread(few), '');
  row('accepting 1,000 ids (s)', withSpread(many), 'at most 10');
});

test('a long queue of waiting deletes', async () => {
  const rig = await startDeleteRig();
  const volumes = rig.copying(WAITING);
  for (let at = 0; at < WAITING; at += 1000)
    await rig.run(['delete', '--no-wait', ...idsOf(volumes.slice(at, at + 1000))]);
  await rig.untilOpen(WAITING, "UnmoorState = 'waiting'");
  rig.unisphere.latency = SLOW_ARRAY;

  const used = rig.cpuMeter();
  await sleep(30_000);
  const idle = used();
  row(`${WAITING} waiting: Temporal (% of a core)`, idle.temporal / 0.3, '');
  row('  the control worker (% of a core)', idle.worker / 0.3, '');

  const listing = (command: string) => async () => {
    let output = '';
    const seconds = await secondsOf(async () => {
      output = await rig.run([command]);
    });
    expect(new Set(output.match(/^[\da-f]{8}/gm))).toEqual(new Set(idsOf(volumes).map((id) => id.slice(0, 8))));
    return seconds;
  };
  const samples = await alternating({
    status: listing('status'),
    queue: listing('queue'),
    one: (round) => rig.timed(['status', volumes[round].volumeId], 3),
    detach: () => timeDetach(rig),
  });
  row('  unmoor status (s)', withSpread(samples.status), 'at most 3');
  row('  unmoor queue (s)', withSpread(samples.queue), 'at most 3');
  row('  unmoor status VOLUME (s)', withSpread(samples.one), '');
  row('  unmoor detach (s)', withSpread(samples.detach), '');
  for (const command of ['status', 'queue'])
    row(`  unmoor ${command} --json, once (s)`, await rig.timed([command, '--json']), '');

  const finished = times(5, (at) => volumes[Math.floor(((at + 0.5) * WAITING) / 5)]);
  expect(rig.unisphere.writes).toEqual([]);
  for (const { device } of finished) rig.array.finishLink(device);
  const untilGone = ({ device }) =>
    secondsOf(() => expect.poll(() => rig.array.volumes.has(device), { timeout: 1_800_000 }).toBe(false));
  row('  from the end of a copy to its delete (s)', withSpread(await Promise.all(finished.map(untilGone))), '');
  row('  the control worker, at most (MB)', peakMegabytes(rig.control.pid), 'under 1,000');
});
