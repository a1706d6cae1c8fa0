// Attach and detach cycles under seeded random faults, on any site. The promises are checked from outside the product.
import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import pLimit from 'p-limit';
import { expect } from 'vitest';
import { at, type IscsiPort, type Port } from '../../host/scenarios/rig.ts';
import type { Site } from '../../host/scenarios/site.ts';
import { stageOn } from '../../host/scenarios/stage.ts';
import {
  type Attached,
  attach,
  eventually,
  exportVolume,
  loggedIn,
  newVolume,
  type Volume,
} from '../../host/scenarios/volumes.ts';
import { FAULTS, type Fault, type Round } from './host-faults.ts';

type FaultName = keyof typeof FAULTS;
/** How often each fault is drawn. One that is left out has the weight 1. */
export type Weights = Partial<Record<FaultName, number>>;
type Cycle = ReturnType<typeof cyclesOf>[number];
type Discard = Round['discard'];

export const SEED = Number(process.env.SOAK_SEED ?? 1);
const LANES = ['shared iSCSI', 'last LUN', 'FC'] as const;

function cyclesOf(count: number, weights: Weights) {
  const names = Object.keys(FAULTS) as FaultName[];
  const faults = names.map((name) => ({ arbitrary: fc.constant(name), weight: weights[name] ?? 1 }));
  const cycle = fc.record({
    fault: fc.oneof(...faults),
    volumes: fc.constantFrom(3, 3, 4),
    recorded: fc.boolean(),
    asNova: fc.boolean(),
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
  const disrupt = pLimit(1);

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
    const needsIscsi = (FAULTS[cycle.fault] as Fault).needs?.includes('iSCSI');
    const name = needsIscsi && ports[0].transport === 'fc' ? 'none' : cycle.fault;
    const fault: Fault = FAULTS[name];
    const recorded = cycle.recorded || fault.needs?.includes('record');
    const asNova = cycle.asNova || fault.needs?.includes('Nova');
    const generations = new Map<string, number>();
    const connect = async (volume: Volume) => {
      await site.recordConnect(volume, instance);
      generations.set(volume.id, (generations.get(volume.id) ?? 0) + 1);
    };
    // Only the hook's record tells a recycled device from its predecessor.
    const recycled = recorded && cycle.recycle ? previous?.volumes[0].wwid : undefined;
    const volumes = await Promise.all(
      Array.from({ length: cycle.volumes }, async (_, n) => {
        const exported = await exportVolume(rig, at(ports, n + 1), { wwid: n === 0 ? recycled : undefined });
        if (recorded) await connect(exported);
        return attach(rig, exported);
      }),
    );
    const untouched = (some: Attached[]) =>
      Promise.all([...some, ...(keeper ? [keeper] : [])].map(stage.expectUntouched));
    const detach = (some: Attached[]) => {
      add(asNova ? 'requests of Nova' : 'requests of the command');
      if (asNova) return stage.startAsNova(some, { instance, generations, repeated: true });
      return stage.start(some, { instance });
    };

    if (previous && cycle.replay) {
      add(recycled ? 'replays onto a recycled WWID' : 'replays onto reused LUN numbers');
      await (await stage.start(previous.volumes, { instance: previous.instance })).ends({});
      await untouched(volumes);
    }

    const [first] = volumes;
    const opener = await rig.open(first.device);
    await opener.write(instance);
    const removals = await stage.watchRemovals([first.device, ...first.disks]);
    add(`fault: ${name}`);
    const scene = { stage, instance, ports, volumes, opener, delayMs: cycle.delayMs };
    await fault.run({ ...scene, connect, detach, untouched, disrupt, discard });
    add('volumes detached', volumes.length);
    expect(await rig.stored(first.wwid)).toBe(instance);
    if (!fault.leavesDevices) await stage.expectGone(...volumes);
    if (!fault.leavesDevices && !fault.removesPath) expect((await removals())[0]).toBe(first.device);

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
      return name === 'path loss' && eventually(async () => expect(await usable()).toHaveLength(2));
    }
  }

  await Promise.all(LANES.map(lane));
  await eventually(async () => expect(await site.rig.stuckTasks()).toEqual([]));
  const { disks, maps } = await site.rig.observe();
  expect([disks.length, maps.length], 'only the two keepers are left').toEqual([4, 2]);
  return tally;
}
