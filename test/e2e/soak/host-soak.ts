// Attach and detach cycles under seeded random faults, on any site. The promises are checked from outside the product.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect } from 'vitest';
import { at, type IscsiPort, type Port } from '../../host/scenarios/rig.ts';
import type { Site } from '../../host/scenarios/site.ts';
import { stageOn } from '../../host/scenarios/stage.ts';
import { type Attached, attach, eventually, exportVolume, loggedIn, newVolume } from '../../host/scenarios/volumes.ts';

type Fault = 'none' | 'holder' | 'force' | 'rescan' | 'reconnect' | 'path loss' | 'kill';
export type Weights = Record<Fault, number>;
type Cycle = ReturnType<typeof cyclesOf>[number];
type Discard = (ports: IscsiPort[], wwids: string[]) => Promise<unknown>;

export const SEED = Number(process.env.SOAK_SEED ?? 1);
const LANES = ['shared iSCSI', 'last LUN', 'FC'] as const;

function cyclesOf(count: number, weights: Weights) {
  const faults = Object.entries(weights).map(([fault, weight]) => ({ arbitrary: fc.constant(fault as Fault), weight }));
  const cycle = fc.record({
    fault: fc.oneof(...faults),
    volumes: fc.constantFrom(3, 3, 4),
    recorded: fc.boolean(),
    replay: fc.boolean(),
    recycle: fc.boolean(),
    delayMs: fc.nat(400),
  });
  return fc.sample(cycle, { numRuns: count, seed: SEED, unbiased: true });
}

/** Three lanes run side by side, each reusing its LUN numbers. Gives what was done, by kind. */
export async function soakHost(site: Site, count: number, weights: Weights, discard: Discard = async () => {}) {
  const tally: Record<string, number> = {};
  const add = (what: string, n = 1) => Object.assign(tally, { [what]: (tally[what] ?? 0) + n });
  const queue = cyclesOf(count, weights).entries();
  let restarting = Promise.resolve();

  async function lane(kind: (typeof LANES)[number]) {
    const fixed =
      kind === 'last LUN' ? undefined : kind === 'FC' ? await site.rig.fcTarget() : await loggedIn(site.rig);
    const keeper = fixed && (await newVolume(site.rig, fixed, 9));
    let previous: { volumes: Attached[]; instance: string } | undefined;
    for (const [index, cycle] of queue) {
      const ports = fixed ?? (await loggedIn(site.rig));
      const spare = previous?.volumes[0].wwid;
      previous = await run(cycle, ports, keeper, fixed && previous).catch((error) => {
        console.log(site.workerLog().slice(-20_000));
        throw new Error(`cycle ${index} of seed ${SEED} in lane ${kind}: ${JSON.stringify(cycle)}`, { cause: error });
      });
      // The first device stays on the array, for the next cycle to recycle.
      const [first, ...others] = previous.volumes.map(({ wwid }) => wwid);
      await discard(fixed ? [] : (ports as IscsiPort[]), spare && spare !== first ? [spare, ...others] : others);
      add('cycles');
      if (tally.cycles % 25 === 0) console.log(`${tally.cycles} of ${count} cycles`);
    }
    if (keeper) await stageOn(site).expectWorking(keeper);
  }

  async function run(
    cycle: Cycle,
    ports: Port[],
    keeper?: Attached,
    previous?: { volumes: Attached[]; instance: string },
  ) {
    const stage = stageOn(site);
    const { rig } = stage;
    const instance = randomUUID();
    const fault = cycle.fault === 'path loss' && ports[0].transport === 'fc' ? 'none' : cycle.fault;
    const recorded = cycle.recorded || fault === 'reconnect';
    // Only the hook's record tells a recycled device from its predecessor.
    const recycled = recorded && cycle.recycle ? previous?.volumes[0].wwid : undefined;
    const volumes = await Promise.all(
      Array.from({ length: cycle.volumes }, async (_, n) => {
        const exported = await exportVolume(rig, at(ports, n + 1), { wwid: n === 0 ? recycled : undefined });
        if (recorded) await site.recordConnect(exported, instance);
        return attach(rig, exported);
      }),
    );
    const untouched = (some: Attached[]) =>
      Promise.all([...some, ...(keeper ? [keeper] : [])].map(stage.expectUntouched));
    const detach = async (some: Attached[], terms: object = {}) => {
      add('workflows');
      add('volume detaches', some.length);
      return stage.start(some, { instance, ...terms });
    };

    if (previous && cycle.replay) {
      add(recycled ? 'replays onto a recycled WWID' : 'replays onto reused LUN numbers');
      await (await detach(previous.volumes, { instance: previous.instance })).ends({});
      await untouched(volumes);
    }

    const [held, ...others] = volumes;
    const opener = await rig.open(held.device);
    await opener.write(instance);
    if (!['holder', 'force', 'reconnect'].includes(fault)) await opener.release();
    const removals = await stage.watchRemovals([held.device, ...held.disks]);
    add(`fault: ${fault}`);
    if (fault === 'path loss') await rig.cut([ports[0] as IscsiPort]);
    const loop = fault === 'rescan' ? stage.repeat(() => rig.rescan(ports)) : undefined;
    let work = await detach(volumes);

    if (fault === 'kill') {
      await sleep(cycle.delayMs);
      restarting = restarting.then(site.killWorker).then(site.startWorker);
      await restarting;
    }
    if (['holder', 'force', 'reconnect'].includes(fault)) {
      await work.reaches({ blocker: { code: 'in-use' } });
      await Promise.all(others.map((volume) => work.reaches({ state: 'done' }, volume)));
      await untouched([held]);
      if (fault === 'force') {
        await work.handle.signal('force', 'soak');
        await work.reaches({ outcome: 'quarantined', writesLost: false });
        expect(await opener.read()).toBe('EIO');
      }
      if (fault === 'reconnect') await site.recordConnect(held, instance);
      await opener.release();
      if (fault === 'reconnect') {
        await work.reaches({ state: 'superseded' });
        await work.ends({});
        await untouched([held]);
        work = await detach([held]);
      }
    }
    await work.ends({ state: 'done' });
    await loop?.release();
    expect(await rig.stored(held.wwid)).toBe(instance);
    if (fault !== 'rescan' && fault !== 'force') {
      await stage.expectGone(...volumes);
      expect((await removals())[0]).toBe(held.device);
    }

    await stage.undo();
    for (const { wwid } of volumes) await rig.unmap(wwid);
    await eventually(() => stage.expectGone(...volumes));
    if (keeper) await arrivedAgain(keeper);
    else await eventually(() => stage.expectLoggedOut(ports as IscsiPort[]));
    await untouched([]);
    return { volumes, instance };

    /** A lane's next attach needs both its paths back. */
    function arrivedAgain({ wwid }: Attached) {
      const usable = async () =>
        (await rig.observe()).disks.filter((disk) => disk.wwid === wwid && disk.state === 'running');
      return fault === 'path loss' && eventually(async () => expect(await usable()).toHaveLength(2));
    }
  }

  await Promise.all(LANES.map(lane));
  await eventually(async () => expect(await site.rig.stuckTasks()).toEqual([]));
  const { disks, maps } = await site.rig.observe();
  expect([disks.length, maps.length], 'only the two keepers are left').toEqual([4, 2]);
  return tally;
}
