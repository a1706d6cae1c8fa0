// Control workers that have different arrays, and no cloud configured but what their cinder.conf holds.
import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { startOpenStack } from '../../../src/sim/openstack/server.ts';
import { poolOn } from '../../../src/sim/openstack/state.ts';
import type { Unisphere } from '../../../src/sim/unisphere/server.ts';
import { servedArrays } from '../../../src/work/array-directory.ts';
import { idOf, type Rig, startRig } from '../../support/array-rig.ts';

let rig: Rig;
let first: Awaited<ReturnType<Rig['array']>>;
let second: Unisphere;
let secondConf: string;
beforeAll(async () => {
  rig = await startRig();
  [first, second] = [await rig.array(), await rig.server()];
  secondConf = second.writeCinderConf({}, join(rig.cloud.dir, 'second-cinder.conf'));
  await rig.cloud.serve(['control', '--cinder-conf', secondConf]);
  await vi.waitUntil(async () => (await servedArrays(rig.cloud.client)).length === 2, 60_000);
});
afterAll(() => rig.close());

test("each array's work goes to the worker that has it, whether or not the array is named", async () => {
  const arrays = [first.array, second.array];
  const works = arrays.flatMap((array) =>
    [true, false, false, false].map((named) => {
      const volumeId = randomUUID();
      array.addVolume({ volumeId });
      return rig.start({ volumeId, array: named ? array.serial : undefined });
    }),
  );
  for (const work of works) expect(await (await work).ending()).toMatchObject({ outcome: 'deleted' });
  expect(arrays.map(({ volumes }) => volumes.size)).toEqual([0, 0]);
});

test('a volume is gone only if it is on neither array, and is kept if it is on both', async () => {
  const absent = await (await rig.start({ volumeId: randomUUID() })).ending();
  expect(absent.message).toContain(`${first.array.serial} or ${second.array.serial}`);
  const volumeId = randomUUID();
  const twins = [first.array, second.array].map((array) => ({ array, device: array.addVolume({ volumeId }) }));
  expect(await (await rig.start({ volumeId })).ending()).toMatchObject({ blocker: { code: 'volume-ambiguous' } });
  expect(twins.map(({ array, device }) => array.volumes.has(device))).toEqual([true, true]);
});

test('with no way to ask Cinder, a hook delete waits until Cinder is known to have its answer', async () => {
  const device = first.volume();
  const work = await first.remove(device, { cinderCheck: 'hook' });
  await expect.poll(work.blocker).toBe('no-cloud');
  expect(first.array.groupsOf(device)).toHaveLength(1);
  await work.confirm();
  expect(await work.ending()).toMatchObject({ outcome: 'deleted' });
  expect(first.array.volumes.has(device)).toBe(false);
});

test("an operator's word finishes a hook delete that was never confirmed", async () => {
  const device = first.volume();
  const volumeId = idOf(first.array.volume(device).identifier);
  const work = await first.remove(device, { cinderCheck: 'hook' });
  await expect.poll(work.blocker).toBe('no-cloud');
  expect(await rig.cloud.json(['delete', volumeId, '--skip-cinder-check'])).toMatchObject({ exitCode: 0 });
  expect(first.array.volumes.has(device)).toBe(false);
  expect(await work.ending()).toMatchObject({ outcome: 'already-gone' });
});

test("Cinder is asked as cinder.conf's service user, whose 404 counts only if it is an admin", async (context) => {
  const openstack = await startOpenStack({ dir: rig.cloud.dir });
  context.onTestFinished(() => openstack.close());
  openstack.state.pools = [poolOn(second.array.serial)];
  const logInAs = (username: string) => {
    const login = `auth_url = ${openstack.url}/identity\nusername = ${username}\npassword = ${openstack.password}`;
    appendFileSync(secondConf, `\n[keystone_authtoken]\n${login}\nproject_name = service\n`);
  };
  const volumeId = openstack.state.addVolume();
  const device = second.array.addVolume({ volumeId });
  logInAs('nova');
  const work = await rig.start({ volumeId, array: second.array.serial, device, cinderCheck: 'hook' });
  await expect.poll(work.blocker).toBe('no-cloud');
  logInAs('admin');
  await expect.poll(work.item).toMatchObject({ state: 'refused', blocker: { code: 'cinder-offers-volume' } });
  expect(second.array.groupsOf(device)).toHaveLength(1);
});

test("every array is listed as served, whichever of Temporal's partitions its worker polls", async () => {
  const more = await Promise.all(Array.from({ length: 10 }, () => rig.array()));
  await expect.poll(() => servedArrays(rig.cloud.client)).toHaveLength(2 + more.length);
});
