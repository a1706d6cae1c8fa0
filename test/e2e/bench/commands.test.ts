// The commands that delete, as an operator types them, from the start of the process to its exit.
import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { DELETED } from '../../support/cloud-rig.ts';
import { startDrivers } from '../openstack/powermax-driver.ts';
import { type DeleteRig, idsOf, SLOW_ARRAY, startDeleteRig, times } from './delete-rig.ts';
import { alternating, FEW_ROUNDS, ratioWithSpread, results, secondsOf, withSpread } from './measure.ts';

const row = results('COMMAND', 'SIZES', 'SMALL (s)', 'TEN TIMES LARGER (s)');
const beside = results('CASE', 'CINDER (s)', 'UNMOOR (s)', 'TIMES SOONER', 'TARGET');

test("30 volumes by id alone, beside Cinder's driver", async () => {
  const rig = await startDeleteRig();
  const { array, unisphere } = rig;
  const { drivers, stop } = await startDrivers([{ unisphere }]);
  onTestFinished(stop);
  // It keeps the group from emptying. Start-up and discovery are left out, for both.
  const kept = array.addVolume({ volumeId: randomUUID() });
  await rig.run(['delete', ...idsOf(rig.plain(1))]);
  unisphere.latency = SLOW_ARRAY;

  const timeOf = (remove: (volumes: ReturnType<DeleteRig['plain']>) => Promise<unknown>) => async () => {
    const volumes = rig.plain(30);
    const seconds = await secondsOf(() => remove(volumes));
    expect([...array.volumes.keys()]).toEqual([kept]);
    return seconds;
  };
  const { cinder, unmoor } = await alternating(
    {
      cinder: timeOf((volumes) => drivers[0].remove(volumes.map(({ device }) => device))),
      unmoor: timeOf((volumes) => rig.run(['delete', ...idsOf(volumes)]).then(() => rig.expectGone(volumes))),
    },
    FEW_ROUNDS,
  );
  beside('30 volumes by id alone', withSpread(cinder), withSpread(unmoor), ratioWithSpread(cinder, unmoor), '12');
});

/** The array answers at once, so that the time is unmoor's and Temporal's own. */
function timeCommand(
  name: string,
  small: number,
  unit: string,
  once: (rig: DeleteRig, size: number) => Promise<number>,
) {
  test(`unmoor ${name}, small and large`, async () => {
    const rig = await startDeleteRig();
    await once(rig, 1);
    const samples = await alternating({ small: () => once(rig, small), large: () => once(rig, 10 * small) });
    row(name, `${small} and ${10 * small} ${unit}`, withSpread(samples.small), withSpread(samples.large));
  });
}

timeCommand('delete', 5, 'volumes', async (rig, size) => {
  const volumes = rig.plain(size);
  const seconds = await rig.timed(['delete', ...idsOf(volumes)]);
  rig.expectGone(volumes);
  return seconds;
});

timeCommand('delete --dry-run', 5, 'volumes', async (rig, size) => {
  const seconds = await rig.timed(['delete', '--dry-run', ...idsOf(rig.plain(size))]);
  expect(rig.unisphere.writes).toEqual([]);
  return seconds;
});

async function instanceWith(rig: DeleteRig, situation: 'failed-delete' | 'stopped', size: number) {
  const instance = await rig.world.addServer(situation, 'compute-1');
  return { instance, disks: await Promise.all(times(size, () => rig.addDisk(instance))) };
}

timeCommand('rollback', 2, 'volumes', async (rig, size) => {
  const { instance, disks } = await instanceWith(rig, 'failed-delete', size);
  const seconds = await rig.timed(['rollback', instance]);
  expect(await Promise.all(disks.map(rig.stateOf))).toEqual(disks.map(() => DELETED));
  return seconds;
});

timeCommand('force', 5, 'blocked volumes', async (rig, size) => {
  const { instance, disks } = await instanceWith(rig, 'stopped', size);
  const openers = disks.map(({ map }) => rig.kernel.open(map));
  await rig.run(['detach', instance, ...disks.flatMap(({ wwid }) => ['--wwid', wwid])], 3);
  const planned = async () => (await rig.deployment.json(['force', instance, '--reason', 'x', '--dry-run'])).workflows;
  await expect.poll(planned).toHaveLength(size);
  const seconds = await rig.timed(['force', instance, '--reason', 'the guest is gone']);
  await expect.poll(() => disks.flatMap(({ wwid }) => rig.kernel.disksOf(wwid))).toEqual([]);
  for (const opener of openers) await rig.kernel.close(opener);
  await rig.untilOpen(0, "WorkflowType = 'detachInstance'");
  return seconds;
});

test('unmoor queue, small and large', async () => {
  const queueOf = async (size: number) => {
    const rig = await startDeleteRig();
    await rig.run(['delete', '--no-wait', ...idsOf(rig.copying(size))]);
    await rig.untilOpen(size, "UnmoorState = 'waiting'");
    expect(await rig.run(['queue'])).toContain(`${size} queued, ${10 * size} GB owed`);
    return () => rig.timed(['queue']);
  };
  const { small, large } = await alternating({ small: await queueOf(50), large: await queueOf(500) });
  row('queue', '50 and 500 waiting deletes', withSpread(small), withSpread(large));
});
