import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { cinderVerdict } from '../../src/openstack/cinder-check.ts';
import { openCloud, required } from '../../src/openstack/cloud.ts';
import { planRollback } from '../../src/openstack/rollback-plan.ts';
import type { SimulatedReply } from '../../src/sim/http.ts';
import { type OpenStack, startOpenStack } from '../../src/sim/openstack/server.ts';
import { SimArray } from '../../src/sim/unisphere/array.ts';
import { clientsOf, simulatedWorld, type World } from '../support/world.ts';
import { apiCases } from './api-cases.ts';

const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
let openstack: OpenStack;
let world: World;
beforeAll(async () => {
  openstack = await startOpenStack({ dir });
  openstack.state.maxPage = 2;
  world = simulatedWorld(openstack, new SimArray());
});
afterEach(() => void vi.useRealTimers());
afterAll(async () => {
  await openstack.close();
  rmSync(dir, { recursive: true });
});

describe('against the simulator', () => apiCases(() => world));

const logins = () => openstack.requests.filter((line) => line.includes('/auth/tokens')).length;
const fromEnv = (env: Record<string, string>) =>
  required(openCloud({}, { OS_AUTH_URL: `${openstack.url}/identity`, ...env }));

test('callers share one token, which is renewed before it expires and once after it is revoked', async () => {
  const { cinder } = clientsOf(world);
  const before = logins();
  const burst = () => Promise.all(Array.from({ length: 20 }, () => cinder.arrays()));
  openstack.tokens.clear();
  await burst();
  expect(logins() - before).toBe(1);
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 0.9 * openstack.tokenLifetimeMs });
  await burst();
  expect(logins() - before).toBe(2);
  openstack.tokens.clear();
  await burst();
  expect(logins() - before).toBe(3);
});

test('an application credential authenticates', async () => {
  const { cinder } = fromEnv({
    OS_APPLICATION_CREDENTIAL_ID: 'unmoor',
    OS_APPLICATION_CREDENTIAL_SECRET: openstack.password,
  });
  expect(await cinder.arrays()).toEqual([world.array.serial]);
});

test("Keystone's refusals are named without the password", async () => {
  const { cinder } = fromEnv({ OS_USERNAME: 'unmoor', OS_PASSWORD: 'wrong-Secret', OS_PROJECT_NAME: 'service' });
  await expect(cinder.arrays()).rejects.toThrow(/^Keystone at \S+ rejected the credentials$/);
  openstack.intercept(/auth/, () => ({ status: 400, body: { error: { message: "'wrong-Secret' is too short" } } }), 1);
  await expect(cinder.arrays()).rejects.toThrow(/^Keystone at \S+ answered 400 and no token$/);
});

test('a region is never guessed', async ({ onTestFinished }) => {
  openstack.regions.push('RegionTwo');
  onTestFinished(() => void openstack.regions.pop());
  const inRegion = (region: string) =>
    fromEnv({
      OS_USERNAME: 'unmoor',
      OS_PASSWORD: openstack.password,
      OS_PROJECT_ID: '1',
      OS_REGION_NAME: region,
    }).cinder.arrays();
  await expect(inRegion('')).rejects.toThrow('several regions (RegionOne, RegionTwo)');
  await expect(inRegion('Elsewhere')).rejects.toThrow('no public Cinder in region Elsewhere');
  expect(await inRegion('RegionTwo')).toHaveLength(1);
});

const SEEN = { cinderCheck: 'required', seen: true, cinderTold: false } as const;

test.each<[string, SimulatedReply]>([
  ["a proxy's 404", { status: 404, body: '<html>Not Found</html>' }],
  ['a 404 for the address', { status: 404, body: { itemNotFound: { message: 'The resource could not be found.' } } }],
  ['a 500', { status: 500 }],
  ['a redirect', { status: 302, headers: { location: '/login' } }],
  ['a login page', { status: 200, body: '<html>Sign in</html>' }],
  ['a dropped connection', 'drop'],
])('%s is never read as "gone"', async (_, reply) => {
  const [id, cloud] = [randomUUID(), clientsOf(world)];
  openstack.intercept(new RegExp(`/${id}$`), () => reply);
  expect(await cinderVerdict(() => cloud, { volumeId: id }, SEEN)).toMatchObject({ verdict: 'pending' });
  await expect(planRollback(cloud, id)).rejects.toThrow(/^Nova/);
  await expect(cloud.cinder.deleteAttachment(id)).rejects.toThrow(/^Cinder/);
});

test('a server in an unreachable cell is neither gone nor failed', async () => {
  const id = randomUUID();
  openstack.intercept(new RegExp(`/${id}$`), () => ({ status: 200, body: { server: { id, status: 'UNKNOWN' } } }));
  await expect(planRollback(clientsOf(world), id)).rejects.toThrow('unexpected answer');
});

test('an attachment of another kind is left to Nova, and its secrets stay out of the plan', async () => {
  const instance = await world.addServer('failed-build');
  const { volumeId } = await world.addVolume();
  const connectionInfo = { driver_volume_type: 'rbd', keyring: 'ceph-Secret' };
  await world.attach({ instance, volumeId, status: 'attached', host: 'compute-1', connectionInfo });
  const plan = await planRollback(clientsOf(world), instance);
  expect(plan.volumes).toMatchObject([{ attachments: [], refusal: { code: 'unsupported-attachment' } }]);
  expect(JSON.stringify(plan)).not.toContain('ceph-Secret');
});

test('with no cloud configured, a delete and a rollback are refused', async () => {
  const refusal = { blocker: { code: 'no-cloud' } };
  expect(await cinderVerdict(() => undefined, { volumeId: randomUUID() }, SEEN)).toMatchObject(refusal);
  expect(await planRollback(undefined, randomUUID())).toMatchObject({ standing: refusal, volumes: [] });
});
