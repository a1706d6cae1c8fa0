// The repairs' writes, judged by the simulated array.
import { test } from 'vitest';
import { DEFAULT_GROUP } from '../../src/sim/unisphere/array.ts';
import { staleSnapshots, terminateStale } from '../../src/vmax/repair/snapshots.ts';
import { planUnmap, unmap } from '../../src/vmax/repair/unmap.ts';
import { listSnapshots } from '../../src/vmax/unisphere/inventory.ts';
import { readVolume } from '../../src/vmax/unisphere/resources.ts';
import { type Direct, direct } from './direct.ts';

const INITIATORS = ['iqn.1993-08.org.debian:compute-1'];

async function planned({ client, step }: Direct, device: string) {
  const plan = await client().failover.through(async (connection) =>
    planUnmap(connection, await readVolume(connection, device, 'check'), INITIATORS),
  );
  const repair = { ...step(device), keepsData: true } as const;
  return { ...plan, step: repair, run: (given = {}) => unmap(client(), { ...repair, ...given }, plan.departures) };
}

test.concurrent.for([84, 92, 100] as const)(
  "a view goes only with its host's last device, on API %i",
  async (api, context) => {
    const rig = await direct(context, { api });
    const { array } = rig;
    const [first, last] = [rig.volume(), rig.volume()];
    for (const device of [first, last]) array.mask(device);
    await (await planned(rig, first)).run();
    context.expect(array.exports()).toMatchObject([{ device: last, lun: 2 }]);
    await (await planned(rig, last)).run();
    context.expect([array.views.size, [...array.group(DEFAULT_GROUP).devices]]).toEqual([0, [first, last]]);
  },
);

test.concurrent('a view that gains a device during the check stays', async (context) => {
  const rig = await direct(context);
  const [stale, joining] = [rig.volume(), rig.volume()];
  rig.array.mask(stale);
  const askCinder = async () => rig.array.mask(joining) && { bareName: false };
  context.expect(await (await planned(rig, stale)).run({ askCinder })).toEqual({ kind: 'changed' });
  context.expect(rig.array.isMasked(joining)).toBe(true);
});

test.concurrent('an unmap that was interrupted after the view is finished by the next try', async (context) => {
  const rig = await direct(context);
  const device = rig.volume();
  rig.array.mask(device);
  rig.unisphere.intercept(/^DELETE/, (_, proceed) => proceed().then(() => 'drop'), 1);
  const { run } = await planned(rig, device);
  await context.expect(run()).rejects.toThrow('does not answer');
  context.expect(await run()).toEqual({ kind: 'done' });
  context.expect(rig.array.groupsOf(device)).toMatchObject([{ name: DEFAULT_GROUP }]);
});

test.concurrent("another host's export stays, and so does one that another initiator shares", async (context) => {
  const rig = await direct(context);
  const { array } = rig;
  const device = rig.volume();
  for (const host of ['compute-1', 'compute-10']) array.mask(device, host);
  array.host('OS-compute-1-I-IG').push('iqn.1993-08.org.debian:a-stranger');
  context.expect((await planned(rig, device)).departures).toEqual([]);
  array.host('OS-compute-1-I-IG').pop();
  await (await planned(rig, device)).run();
  context.expect(array.exports()).toMatchObject([{ device, initiator: 'iqn.1993-08.org.debian:compute-10' }]);
});

test.concurrent("the gate stops an unmap of a device that has changed hands, and any write that is not a repair's", async (context) => {
  const rig = await direct(context);
  const device = rig.volume();
  rig.array.mask(device);
  const { run } = await planned(rig, device);
  context.expect(await run({ keepsData: undefined })).toEqual({ kind: 'changed' });
  rig.volume({ device });
  rig.array.mask(device);
  context.expect(await run()).toMatchObject({ kind: 'gone' });
  context.expect(rig.unisphere.writes).toEqual([]);
});

test.concurrent.for([84, 92] as const)(
  'a new snapshot is never taken for the stale one, on API %i',
  async (api, context) => {
    const { array, client, volume, step } = await direct(context, { api });
    const device = volume();
    const old = array.addSnapshot(device, { takenAt: 1000 });
    const list = () => client().failover.through((connection) => listSnapshots(connection, device));
    const terminate = (listed) =>
      terminateStale(client(), step(device), staleSnapshots(device, listed, 1000)[0], listed);
    const listed = await list();
    const fresh = array.addSnapshot(device);
    await terminate(listed);
    context.expect(array.snapshotsOf(device)).toEqual(api === 84 ? [fresh, old] : [fresh]);
    if (api === 84) await terminate(await list());
    context.expect(array.snapshotsOf(device)).toEqual([fresh]);
  },
);
