// Deletes under seeded random faults. The promises are checked on the array, around every write that reaches it.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import pLimit from 'p-limit';
import { expect, test } from 'vitest';
import type { SimulatedReply } from '../../../src/sim/http.ts';
import { startOpenStack } from '../../../src/sim/openstack/server.ts';
import { poolOn, type SimCloud, type SimVolume } from '../../../src/sim/openstack/state.ts';
import type { SimArray } from '../../../src/sim/unisphere/array.ts';
import type { LoggedRequest } from '../../../src/sim/unisphere/server.ts';
import { BRISK, idOf, type Rig, startRig } from '../../support/array-rig.ts';

const seed = Number(process.env.SOAK_SEED ?? 1);
const CYCLES = Number(process.env.SOAK_CYCLES ?? 600);
const GOING = ['plain', 'clone', 'source', 'cascade', 're-issued', 'replayed'] as const;
const STAYING = ['masked', 'user snapshot', "another cloud's", 'reset', 'unmanaged'] as const;
/** These change while their delete waits for a link. */
const WAITING = ['re-issued', 'reset', 'unmanaged'];
const FAULTS = ['500', 'HTML 502', "proxy's 404", 'lost reply'] as const;

const sample = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number) =>
  fc.sample(arbitrary, { numRuns, seed, unbiased: true });
const cycles = sample(
  fc.record({
    shape: fc.constantFrom(...GOING, ...GOING, ...STAYING),
    startedBy: fc.constantFrom('hook' as const, 'required' as const, 'skipped' as const),
    copy: fc.boolean(),
    readyInMs: fc.nat(1500),
  }),
  CYCLES,
);
/** One request in 25 meets a fault. */
const dice = sample(fc.nat(25 * FAULTS.length - 1), 10_007);

type Site = Awaited<ReturnType<Rig['array']>>;

const tally: Record<string, number> = {};
const count = (what: string) => Object.assign(tally, { [what]: (tally[what] ?? 0) + 1 });
/** The identifiers of the volumes that may go. Every other volume must stay exactly as it is. */
const doomed = new Set<string | undefined>();
const violations: string[] = [];

function bystanders(array: SimArray) {
  const kept = [...array.volumes.values()].filter(({ identifier }) => !doomed.has(identifier));
  const userSnapshots = array.snapshots.filter(({ name }) => !name.startsWith('temp-')).length;
  return JSON.stringify([userSnapshots, kept.map((volume) => [volume, array.groupsOf(volume.device).length])]);
}

/** A route runs in one go, so nothing else can change the array between the two looks. */
function watch({ array, unisphere }: Site) {
  for (const [template, route] of Object.entries(unisphere.routes)) {
    if (template.startsWith('GET')) continue;
    unisphere.routes[template] = (call) => {
      const before = bystanders(array);
      try {
        return route(call);
      } finally {
        count('writes checked');
        if (bystanders(array) !== before) violations.push(`${template} ${call.params} ${JSON.stringify(call.body)}`);
      }
    };
  }
  unisphere.intercept(/./, async (_: LoggedRequest, proceed): Promise<SimulatedReply> => {
    const fault = FAULTS[dice[count('requests').requests % dice.length]];
    if (!fault) return proceed();
    count(`fault: ${fault}`);
    if (fault === 'lost reply') return proceed().then(() => 'drop');
    return fault === '500'
      ? { status: 500, body: { message: 'busy' } }
      : { status: fault === 'HTML 502' ? 502 : 404, body: '<html>' };
  });
}

async function cycle(rig: Rig, cinder: SimCloud, site: Site, drawn: (typeof cycles)[number]) {
  const { shape, startedBy, ...link } = drawn;
  const { array, volume, clone, remove } = site;
  const source = volume();
  const waits = WAITING.includes(shape);
  const device =
    waits || shape === 'clone' || shape === 'cascade'
      ? clone(source, waits ? { ...link, readyInMs: Number.POSITIVE_INFINITY } : link)
      : volume({ freeMs: link.readyInMs });
  const targets = ['source', 'cascade'].includes(shape) ? [clone(device, link), clone(device)] : [];
  const { identifier } = array.volume(device);
  const id = idOf(identifier);
  const goes = GOING.some((each) => each === shape);
  if (goes) doomed.add(identifier);
  if (shape === 'masked') array.mask(device);
  if (shape === 'user snapshot') array.addSnapshot(device, { name: 'nightly' });
  if (shape !== "another cloud's") cinder.addVolume({ id, status: 'error_deleting', pool: poolOn(array.serial) });

  // The hook's delete waits for a volume to be unmasked, and an operator may vouch for one that Cinder does not know.
  const cinderCheck = goes || waits ? startedBy : 'required';
  const work = await remove(device, { cinderCheck });
  if (cinderCheck === 'hook' && waits) await work.confirm();
  if (waits) await expect.poll(work.blocker, { timeout: 300_000 }).toBe('link-unfinished');
  if (shape === 're-issued') volume({ device });
  if (shape === 'reset') (cinder.volumes.get(id) as SimVolume).status = 'available';
  if (shape === 'unmanaged') {
    array.volume(device).identifier = id;
    cinder.volumes.delete(id);
  }
  if (waits && !goes) array.finishLink(device);
  const { state } = await work.ending();
  if (shape === 'replayed') {
    volume({ device });
    const replay = await rig.start({ volumeId: id, array: array.serial, device });
    expect(await replay.ending()).toMatchObject({ outcome: 'already-gone' });
  }
  const remains = [...array.volumes.values()].some((each) => idOf(each.identifier) === id);
  expect([shape, state, remains]).toEqual(goes ? [shape, 'done', false] : [shape, 'refused', true]);
  // Only a snapshot that a generation alone can name may be left to expire.
  if (array.api >= 92 && !waits) expect(array.snapshotsOf(source)).toEqual([]);
  for (const each of [source, device, ...targets]) array.erase(each);
  cinder.volumes.delete(id);
  count(`delete: ${shape}`);
}

test(`${CYCLES} deletes with seed ${seed}`, async ({ onTestFinished }) => {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
  const openstack = await startOpenStack({ dir });
  const rig = await startRig(BRISK, { openstack: { clouds_file: openstack.cloudsFile } });
  onTestFinished(async () => {
    await Promise.all([rig.close(), openstack.close()]);
    rmSync(dir, { recursive: true });
  });
  const sites = await Promise.all(
    ([84, 91, 92, 100] as const).map((api) => rig.array({ api, alwaysJobs: api === 91 })),
  );
  for (const site of sites) watch(site);
  openstack.state.pools = sites.map(({ array }) => poolOn(array.serial));
  let restarted = Promise.resolve();
  const kill = async (afterMs: number) => {
    await sleep(afterMs);
    await rig.control.kill();
    rig.control = await rig.cloud.serve(['control']);
    count('fault: kill -9');
  };
  await pLimit(16).map(cycles, async (each, at) => {
    if (at % 50 === 10) restarted = restarted.then(() => kill(each.readyInMs));
    await cycle(rig, openstack.state, sites[at % sites.length], each);
    expect(violations).toEqual([]);
  });
  await restarted;
  process.stdout.write(`${JSON.stringify(tally, Object.keys(tally).sort(), 2)}\n`);
});
