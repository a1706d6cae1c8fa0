// The simulator's cases against the real Keystone, Nova and Cinder: the rollback, the rescue and unmoor's clients.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openCloud, required } from '../../../src/openstack/cloud.ts';
import { everyKindCase } from '../../audit/cases.ts';
import { apiCases } from '../../openstack/api-cases.ts';
import { type Rig, startRig } from '../../support/cloud-rig.ts';
import { failedBuildCase, rescueCase, rollbackCases } from '../../workflows/rollback/cases.ts';
import { type Backend, type RealCloud, startRealCloud } from './services/cloud.ts';
import { openstackCommand } from './services/python.ts';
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

// It comes first, while the listings are short: this Cinder's pages hold two rows.
describe('the audit', () => {
  beforeAll(() => {
    backend = 'stock';
  });
  everyKindCase(
    () => rig,
    async () => {
      const client = [...(await openstackCommand()), '-m', 'openstackclient.shell', '--os-cloud', 'admin'];
      client.push('--os-user-domain-id', 'default', '--os-project-domain-id', 'default');
      const words = client.map((word) => `'${word}'`).join(' ');
      return { script: `exec env -i PATH="$PATH" OS_CLIENT_CONFIG_FILE=${real.cloudsFile} ${words} "$@"` };
    },
  );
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

// These come last, because they leave stuck volumes that a rescue would take.
describe('the clients', () => {
  beforeAll(() => {
    backend = 'stock';
  });
  apiCases(() => rig.world);

  test('an application credential authenticates, and a wrong secret is named as such', async () => {
    const { id, secret } = await real.keystone.addApplicationCredential('unmoor');
    const env = { OS_AUTH_URL: real.keystone.url, OS_APPLICATION_CREDENTIAL_ID: id };
    const arrays = (given: string) =>
      required(openCloud({}, { ...env, OS_APPLICATION_CREDENTIAL_SECRET: given })).cinder.arrays();
    expect(await arrays(secret)).toEqual([rig.world.array.serial]);
    await expect(arrays('wrong')).rejects.toThrow('rejected the credentials');
  });
});
