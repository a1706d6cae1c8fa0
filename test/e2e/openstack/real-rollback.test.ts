// The rollback and the rescue against the real Keystone, Nova and Cinder, with the hook and with Cinder's own driver.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Rig, startRig } from '../../support/cloud-rig.ts';
import { failedBuildCase, rescueCase, rollbackCases } from '../../workflows/rollback/cases.ts';
import { type Backend, type RealCloud, startRealCloud } from './services/cloud.ts';
import { realWorld } from './services/world.ts';

let real: RealCloud;
let rig: Rig;
let backend: Backend;
beforeAll(async () => {
  real = await startRealCloud();
  const world = realWorld(real, () => backend);
  await world.addHost('compute-1');
  rig = await startRig(world, real.cinderConf, { cinder_hook: { socket: real.hookSocket, accept_timeout: '40s' } });
});
afterAll(async () => {
  await rig?.close();
  await real?.close();
});

describe("with Cinder's own driver", () => {
  beforeAll(() => {
    backend = 'stock';
  });
  rescueCase(() => rig, 5);
  failedBuildCase(() => rig);
});

describe('with the hook', () => {
  beforeAll(() => {
    backend = 'iscsi';
  });
  rescueCase(() => rig, 5);
  failedBuildCase(() => rig);
  rollbackCases(() => rig);
});

test("the project's quota matches the volumes that are left", async () => {
  await expect.poll(() => real.seedCinder('quota_drift')).toBe(0);
});
