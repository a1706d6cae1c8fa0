// What the audit concludes from the simulated services and array, without Temporal.
import { randomUUID } from 'node:crypto';
import { type TestContext, test } from 'vitest';
import { audit } from '../../src/audit/audit.ts';
import type { Sources } from '../../src/audit/look.ts';
import { pack, unpack } from '../../src/audit/packing.ts';
import { startOpenStack } from '../../src/sim/openstack/server.ts';
import { poolOn, type SimServer } from '../../src/sim/openstack/state.ts';
import { listDevices } from '../../src/vmax/unisphere/inventory.ts';
import { clientsOf, simulatedWorld } from '../support/world.ts';
import { direct } from '../vmax/direct.ts';
import { HOUR } from './rig.ts';

async function cloud(context: TestContext, options: Parameters<typeof direct>[1] = {}) {
  const { dir, array, unisphere, client } = await direct(context, { pageSize: 3, ...options });
  const openstack = await startOpenStack({ dir });
  context.onTestFinished(() => openstack.close());
  const world = simulatedWorld(openstack, array);
  const { state } = openstack;
  state.maxPage = 3;
  /** By host. A compute host that is missing here has no worker. */
  const hosts = new Map([['compute-1', []]]);
  const openWork = new Set<string>();
  const wwidOf = (device: string) => `3${array.wwn(device).toLowerCase()}`;
  const connect = (device: string, use = 'idle', host = 'compute-1') =>
    hosts.get(host).push({ wwid: wwidOf(device), use });

  async function run({ between = () => {}, user = 'unmoor' } = {}) {
    let looks = 0;
    const answerOf = (host: string) =>
      hosts.has(host)
        ? { worker: 'up', report: { volumes: [...hosts.get(host)], initiators: [] } }
        : { worker: 'none', reason: 'no worker' };
    const sources = {
      cloud: () => clientsOf(world, user),
      serials: [array.serial],
      listDevices: () => client().failover.through(listDevices),
      askHosts: async (names) => new Map(names.map((host) => [host, answerOf(host)])),
      async openWork() {
        if (looks++ === 0) between();
        return openWork;
      },
    } as Sources;
    return audit(sources, { settleMs: 0, stuckAfterMs: HOUR, skip: [], covers: () => true });
  }

  return {
    ...{ array, unisphere, openstack, state, world, hosts, openWork, wwidOf, connect, run },
    kinds: async (options?: Parameters<typeof run>[0]) => (await run(options)).findings.map(({ kind }) => kind),
    async attached(situation: SimServer['situation'], host = 'compute-1') {
      const [instance, volume] = [await world.addServer(situation, host), await world.addVolume()];
      const connectionInfo = { driver_volume_type: 'iscsi' };
      await world.attach({ instance, volumeId: volume.volumeId, status: 'attached', host, connectionInfo });
      return { instance, ...volume };
    },
    /** Exported and on the host with no attachment, which is two findings unless something explains it. */
    async loose(given = {}) {
      const volume = await world.addVolume(given);
      array.mask(volume.device);
      connect(volume.device);
      return volume;
    },
  };
}

test.concurrent.for([84, 92, 100, 103] as const)('a sound cloud has no findings, on API %i', async (api, context) => {
  const { array, world, state, attached, connect, run } = await cloud(context, { api });
  connect((await attached('active')).device, 'guest');
  await attached('stopped');
  await attached('soft-deleted');
  const shelved = await world.addVolume();
  await world.attach({ instance: await world.addServer('shelved'), volumeId: shelved.volumeId, status: 'reserved' });
  await world.setStatus(shelved.volumeId, 'reserved', 0);
  await world.addVolume({ nameId: randomUUID() });
  const fromBeforePike = await world.addVolume();
  array.volume(fromBeforePike.device).identifier = fromBeforePike.volumeId;
  array.addSnapshot(fromBeforePike.device, { name: 'users-own', takenAt: 1 });
  array.link(array.addSnapshot(fromBeforePike.device, { takenAt: 1 }), (await world.addVolume()).device);
  array.addSnapshot(fromBeforePike.device);
  // Unmanaged, Kubernetes', a spare, and the other half of a replicated volume.
  array.addVolume({ identifier: randomUUID(), groups: ['OS-Unmanaged'] });
  for (const identifier of ['csi-pv-1', undefined]) array.addVolume({ identifier });
  array.addVolume({ volumeId: state.addVolume({ pool: 'controller@ceph#rbd' }), rdfGroup: 1 });
  state.addVolume({ status: 'error' });
  context.expect(await run()).toMatchObject({ findings: [], unaudited: [], devices: 11, hosts: 1, inFlight: 0 });
});

test.concurrent.for([
  ['an image copy', { status: 'downloading', updatedAt: Date.now() - 5 * HOUR }],
  ['a backup', { status: 'backing-up' }],
  ["a backup's temporary clone", { name: `backup-vol-${randomUUID()}` }],
  ['a migration', { migrationStatus: `target:${randomUUID()}` }],
  ['a delete', { status: 'deleting' }],
] as const)("Cinder's work in flight is not reported: %s", async ([, given], context) => {
  const { loose, run } = await cloud(context);
  await loose(given);
  context.expect(await run()).toMatchObject({ findings: [], inFlight: 1 });
});

test.concurrent("nor is Nova's, however long it takes", async (context) => {
  const { state, world, attached, kinds } = await cloud(context);
  const [migrating, building] = [await attached('migrating'), await attached('building')];
  await world.setStatus(building.volumeId, 'attaching', 0);
  context.expect(await kinds()).toEqual([]);
  for (const { instance } of [migrating, building]) state.servers.get(instance).situation = 'active';
  context.expect(await kinds()).toEqual(['missing-host-device', 'stuck-volume']);
});

test.concurrent("nor is unmoor's own, by any of its names", async (context) => {
  const { array, world, loose, attached, openWork, wwidOf, kinds } = await cloud(context);
  const [queued, swept, rolledBack] = [randomUUID(), await loose(), await attached('active')];
  array.addVolume({ volumeId: queued });
  const migrated = array.addVolume({ volumeId: randomUUID() });
  await world.deleteServer(rolledBack.instance);
  context.expect(await kinds()).toHaveLength(5);
  for (const name of [queued, wwidOf(swept.device), rolledBack.instance, `${array.serial} ${migrated}`])
    openWork.add(name);
  context.expect(await kinds()).toEqual([]);
});

test.concurrent('a finding must be in both looks, of a volume that did not change between them', async (context) => {
  const { array, state, loose, run } = await cloud(context);
  const [passing, lasting] = [1, 2].map(() => array.addVolume({ volumeId: randomUUID() }));
  const reattached = await loose();
  const { findings } = await run({
    between() {
      array.erase(passing);
      array.addVolume({ volumeId: randomUUID() });
      state.volumes.get(reattached.volumeId).updatedAt += 1;
    },
  });
  context.expect(findings).toMatchObject([{ kind: 'unknown-device', device: lasting }]);
});

test.concurrent("another cloud's device is never certain, and has no command while it is exported", async (context) => {
  const { array, run } = await cloud(context);
  array.mask(array.addVolume({ volumeId: randomUUID() }), 'theirs-7');
  array.addVolume({ volumeId: randomUUID() });
  context.expect((await run()).findings).toMatchObject([
    { kind: 'unknown-device', certain: false, repair: null, advice: context.expect.stringContaining('Another cloud') },
    { kind: 'unknown-device', certain: false, advice: context.expect.stringContaining('no other cloud') },
  ]);
});

test.concurrent('what a migration left on its source host is found, and an attached volume is not unmapped', async (context) => {
  const { array, state, hosts, attached, connect, run } = await cloud(context);
  const source = 'a-host-with-a-long-name.example.org';
  state.computeHosts.add(source);
  hosts.set(source, []);
  const { device } = await attached('active');
  connect(device, 'guest');
  connect(device, 'idle', source);
  // The label that Cinder's driver gives it.
  array.mask(device, 'g-namea97954ab1d');
  context.expect((await run()).findings).toMatchObject([
    { kind: 'stray-host-device', host: source, repair: context.expect.stringMatching(/^unmoor detach --wwid/) },
    { kind: 'stale-export', host: source, repair: null },
  ]);
});

test.concurrent('a forgotten device that may have been unmanaged is listed, with no command', async (context) => {
  const { array, run } = await cloud(context);
  array.mask(array.addVolume({ identifier: randomUUID() }));
  context.expect((await run()).findings).toMatchObject([{ kind: 'unknown-device', certain: false, repair: null }]);
});

test.concurrent('the dead paths of a deleted device are found', async (context) => {
  const { connect, run } = await cloud(context);
  connect('00ABC', 'dead');
  const repair = 'unmoor scan --clean --host compute-1';
  context.expect((await run()).findings).toMatchObject([{ kind: 'stray-host-device', gigabytes: null, repair }]);
});

const down = () => ({ status: 503 });
type Cloud = Awaited<ReturnType<typeof cloud>>;

test.concurrent.for<[string, object, (cloud: Cloud) => unknown]>([
  ['a host', { source: 'host', name: 'compute-1' }, ({ hosts }) => hosts.clear()],
  ['an array', { source: 'array' }, ({ unisphere }) => unisphere.intercept(/Iterator/, down)],
  ['Cinder', { source: 'cinder' }, ({ openstack }) => openstack.intercept(/volumes\/detail/, down)],
  ["Cinder's attachments", { source: 'cinder' }, ({ openstack }) => openstack.intercept(/attachments/, down)],
  ['Nova', { source: 'nova' }, ({ openstack }) => openstack.intercept(/compute/, down)],
  [
    'a cell of Nova',
    { source: 'nova' },
    ({ openstack }) => {
      openstack.intercept(/servers\/detail/, () => ({ status: 200, body: { servers: [] } }));
      openstack.intercept(/servers\/[^/]+$/, () => ({ status: 200, body: { server: { status: 'UNKNOWN' } } }));
    },
  ],
  ['an array that no worker has', { name: '000197800999' }, ({ state }) => state.pools.push(poolOn('000197800999'))],
  [
    "an array that is not this Cinder's",
    { source: 'array' },
    ({ state }) => {
      state.pools = [];
      state.volumes.clear();
    },
  ],
  [
    'a listing without identifiers',
    { source: 'array' },
    ({ unisphere, array }) => {
      const header = { capGB: 1, numSymDevMaskingViews: 0 };
      const result = [...array.volumes.keys()].map((volumeId) => ({ volumeHeader: { volumeId, ...header } }));
      unisphere.intercept(/private/, () => ({ status: 200, body: { count: result.length, resultList: { result } } }));
    },
  ],
])('%s that cannot be read is named, and causes no finding', async ([, source, fail], context) => {
  const site = await cloud(context);
  for (const _ of [1, 2, 3, 4]) site.connect((await site.attached('active')).device, 'guest');
  fail(site);
  context.expect(await site.run()).toMatchObject({ findings: [], unaudited: [source] });
});

test.concurrent('a user who sees only one project audits nothing', async (context) => {
  const { world, run } = await cloud(context);
  await world.addVolume();
  context.expect(await run({ user: 'tenant' })).toMatchObject({ findings: [], unaudited: [{ source: 'cinder' }] });
});

test.concurrent('findings that do not fit are counted', async (context) => {
  const { array, run } = await cloud(context, { pageSize: 1000 });
  for (let n = 0; n < 300; n++) array.addVolume({ volumeId: randomUUID() });
  const { findings } = await run();
  const part = await pack(findings, 8000);
  context.expect(part.packedFindings.length).toBeLessThanOrEqual(8000);
  context.expect(part.omitted).toBeGreaterThan(0);
  context.expect(unpack(part)).toEqual(findings.slice(0, 300 - part.omitted));
});
