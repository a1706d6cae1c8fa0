// Nova's libvirt driver, stock and hooked in turn, in one guest with 4 paths a volume. `-t` picks a case.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, test } from 'vitest';
import { STEPS } from '../../host/scenarios/gates.ts';
import { at } from '../../host/scenarios/rig.ts';
import { exportVolume, type Volume } from '../../host/scenarios/volumes.ts';
import { alternating, cpuSecondsIn, median, ROUNDS, ratioWithSpread, results, withSpread } from './measure.ts';
import { type NovaBench, type Side, startNovaBench } from './nova-bench.ts';

/** For the cases in which a round takes a minute or more. */
const FEW_ROUNDS = Math.min(ROUNDS, 3);
/** The worker's code is compiled as it runs, and os-brick's privilege daemon starts at its first call. */
const WARM_UPS = 3;

let bench: NovaBench;
let one: Volume;
let eight: Volume[];
const sooner = results('CASE', 'STOCK (s)', 'UNMOOR (s)', 'TIMES SOONER', 'TARGET');
const longer = results('CASE', 'BASE (s)', 'THIS (s)', 'TIMES AS LONG', 'AT MOST');
const stepRow = results('CASE', ...STEPS.map((step) => `${step} (ms)`));
const fact = results('MEASURE', 'VALUE');

beforeAll(async () => {
  bench = await startNovaBench();
  eight = await bench.exportMany(8);
  [one] = eight;
  await bench.detach('warm-up', 'stock', [[one]]);
  for (let round = 0; round < WARM_UPS; round++) await bench.detach('warm-up', 'unmoor', each(eight.slice(0, 2)));
  bench.stepTimes.clear();
});

afterAll(async () => {
  for (const [name, times] of bench?.stepTimes ?? []) stepRow(name, ...STEPS.map((step) => median(times[step])));
  await bench?.close();
});

const each = (volumes: Volume[]) => volumes.map((volume) => [volume]);

async function inTurn(run: (side: Side) => Promise<number>, rounds = ROUNDS) {
  return alternating({ stock: () => run('stock'), unmoor: () => run('unmoor') }, rounds);
}

function compare(name: string, target: number, run: (name: string, side: Side) => Promise<number>, rounds = ROUNDS) {
  test(name, async () => {
    const { stock, unmoor } = await inTurn((side) => run(name, side), rounds);
    sooner(name, withSpread(stock), withSpread(unmoor), ratioWithSpread(stock, unmoor), target);
  });
}

async function repeated(run: () => Promise<number>, rounds = ROUNDS) {
  return (await alternating({ only: run }, rounds)).only;
}

compare('one volume', 3, (name, side) => bench.detach(name, side, [[one]]));

compare('one volume, with address randomisation off', 3, (name, side) => {
  bench.host.randomisesAddresses = false;
  return bench.detach(name, side, [[one]]).finally(() => {
    bench.host.randomisesAddresses = true;
  });
});

compare('an instance with 8 volumes', 6, (name, side) => bench.detach(name, side, [eight]), FEW_ROUNDS);

compare('8 instances at once', 5, (name, side) => bench.detach(name, side, each(eight)), FEW_ROUNDS);

test("the kernel's own time", async () => {
  for (const volumes of [[one], eight]) {
    const seconds = await repeated(() => bench.removeBare(volumes), FEW_ROUNDS);
    fact(`removing ${volumes.length} with no check at all (s)`, withSpread(seconds));
  }
  fact('the kernel answering the checks, empty host (s)', withSpread(await repeated(bench.searchBare)));
});

compare('last LUN, with logout', 2, async (name, side) => {
  const ports = await bench.rig.iscsiTarget({ portals: 4 });
  const volume = await exportVolume(bench.rig, at(ports, 1));
  await bench.rig.login(ports);
  const seconds = await bench.detach(name, side, [[volume]]);
  await bench.untilLoggedOut(ports[0].iqn);
  await bench.rig.discard(ports, [volume.wwid]);
  return seconds;
});

compare('a map held open for 2 s', 25, (name, side) => bench.detach(name, side, [[one]], 2), FEW_ROUNDS);

test('a connect', async () => {
  await bench.connect('unmoor', one);
  const { stock, unmoor } = await inTurn((side) => bench.connect(side, one));
  longer('a connect: stock, and hooked', withSpread(stock), withSpread(unmoor), ratioWithSpread(unmoor, stock), 1.1);
});

// Filling the host takes minutes, so the small case is run before and after the large one, not in turn with it.
test('a busy host', async () => {
  const more = await bench.exportMany(62);
  const small = async (rounds: number) => ({
    one: await repeated(() => bench.detach('one volume, empty host', 'unmoor', [[one]]), rounds),
    eight: await repeated(() => bench.detach('8 volumes in one request', 'unmoor', [eight]), Math.ceil(rounds / 2)),
  });
  const before = await small(Math.ceil(ROUNDS / 2));

  const stopDomains = await bench.runDomains(100, await bench.attachAll(more));
  const workerCpu = async () => cpuSecondsIn(await bench.guest.sh(`cat /proc/${bench.worker.pid}/stat`));
  // The first sweep parses the domains, as it would have long before on a real host.
  await sleep(15_000);
  const idleFrom = await workerCpu();
  await sleep(10_000);
  fact('idle worker on the busy host, emulated (% of a core)', ((await workerCpu()) - idleFrom) * 10);
  const busy = await repeated(() => bench.detach('one volume, busy host', 'unmoor', [[one]]));
  fact('the kernel answering the checks, busy host (s)', withSpread(await repeated(bench.searchBare)));
  await stopDomains();
  const many = await bench.detach('62 volumes in one request', 'unmoor', [more]);

  const after = await small(Math.max(1, Math.floor(ROUNDS / 2)));
  const empty = [...before.one, ...after.one];
  const name = 'one volume: empty host, and 64 volumes with 100 domains';
  longer(name, withSpread(empty), withSpread(busy), ratioWithSpread(busy, empty), 1.3);
  const ofEight = [...before.eight, ...after.eight].map((seconds) => seconds / eight.length);
  const ofMany = many / more.length;
  longer('each volume: of 8, and of 62 (one run)', withSpread(ofEight), ofMany, ofMany / median(ofEight), 1);
});
