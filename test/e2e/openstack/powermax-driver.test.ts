// The simulator, checked from outside: Cinder's own driver runs its own delete_volume against it.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, test } from 'vitest';
import { startUnisphere } from '../../../src/sim/unisphere/server.ts';
import { ensurePackages } from '../../support/debian.ts';
import { startDriver } from './powermax-driver.ts';

const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
beforeAll(() => ensurePackages(['python3-cinder']));
afterAll(() => rmSync(dir, { recursive: true }));

const ours = () => ({ volumeId: randomUUID() });

async function start({ onTestFinished }) {
  const unisphere = await startUnisphere({ dir });
  onTestFinished(() => unisphere.close());
  const { array } = unisphere;
  return { unisphere, array, bystander: array.addVolume(ours()), driver: await startDriver(unisphere) };
}

test.concurrent('it deletes plain volumes, clones and sources, on known routes alone', async (context) => {
  const { unisphere, array, bystander, driver } = await start(context);
  const source = array.addVolume(ours());
  const kept = array.addClone(source, ours());
  const lastMember = array.addVolume({ ...ours(), groups: ['OS-SRP_1-Bronze-NONE-SG'] });
  const clones = [array.addClone(bystander, ours()), array.addClone(bystander, { ...ours(), copy: true })];

  const errors = await driver.remove([array.addVolume(ours()), lastMember, source, ...clones]);
  context.expect(errors).toEqual([null, null, null, null, null]);
  context.expect([[...array.volumes.keys()], array.snapshots, unisphere.unknown]).toEqual([[bystander, kept], [], []]);
  context.expect(array.volume(kept).damaged).toBeUndefined();
});

test.concurrent('it probes an unfinished copy by PUT, and gets through once that ends', async (context) => {
  const { unisphere, array, bystander, driver } = await start(context);
  const clone = array.addClone(bystander, { ...ours(), copy: true, readyInMs: Number.POSITIVE_INFINITY });
  unisphere.intercept(/PUT .*snapshot/, (_, proceed) => proceed().finally(() => array.finishLink(clone)), 1);
  context.expect(await driver.remove([clone])).toEqual([null]);
  context.expect(unisphere.writes.slice(0, 2).map(({ status }) => status)).toEqual([500, 200]);
  context.expect([[...array.volumes.keys()], array.snapshots]).toEqual([[bystander], []]);
});

test.concurrent('it takes a 500 for "already gone", and leaks the device', async (context) => {
  const { unisphere, array, bystander, driver } = await start(context);
  unisphere.intercept(/GET .*volume\//, () => ({ status: 500, body: { message: 'busy' } }), 1);
  context.expect([await driver.remove([bystander]), array.volumes.has(bystander)]).toEqual([[null], true]);
});

test.concurrent('it unmasks and deletes a volume that a host is using', async (context) => {
  const { unisphere, array, bystander, driver } = await start(context);
  const attached = array.addVolume(ours());
  for (const device of [bystander, attached]) array.mask(device);
  context.expect(await driver.remove([attached])).toEqual([null]);
  context.expect([[...array.volumes.keys()], unisphere.unknown]).toEqual([[bystander], []]);
});
