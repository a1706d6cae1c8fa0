// The simulator's cases, against the real Keystone, Nova and Cinder.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openCloud, required } from '../../../src/openstack/cloud.ts';
import { apiCases } from '../../openstack/api-cases.ts';
import type { World } from '../../support/world.ts';
import { type RealCloud, startRealCloud } from './services/cloud.ts';
import { realWorld } from './services/world.ts';

let real: RealCloud;
let world: World;
beforeAll(async () => {
  real = await startRealCloud();
  world = realWorld(real, () => 'stock');
  await world.addHost('compute-1');
});
afterAll(() => real?.close());

apiCases(() => world);

test('an application credential authenticates, and a wrong secret is named as such', async () => {
  const { id, secret } = await real.keystone.addApplicationCredential('unmoor');
  const env = { OS_AUTH_URL: real.keystone.url, OS_APPLICATION_CREDENTIAL_ID: id };
  const arrays = (given: string) =>
    required(openCloud({}, { ...env, OS_APPLICATION_CREDENTIAL_SECRET: given })).cinder.arrays();
  expect(await arrays(secret)).toEqual([world.array.serial]);
  await expect(arrays('wrong')).rejects.toThrow('rejected the credentials');
});
