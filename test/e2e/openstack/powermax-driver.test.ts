// The simulator, checked from outside: Cinder's own drivers run against it.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { arraySection } from '../../../src/config/sections/array.ts';
import { readCinderConf } from '../../../src/openstack/cinder-conf.ts';
import type { Api, SimArray } from '../../../src/sim/unisphere/array.ts';
import { FC_PORT_GROUP } from '../../../src/sim/unisphere/ports.ts';
import { startUnisphere, type Unisphere } from '../../../src/sim/unisphere/server.ts';
import { Arrays } from '../../../src/vmax/arrays.ts';
import { planUnmap, unmap } from '../../../src/vmax/repair/unmap.ts';
import { readVolume } from '../../../src/vmax/unisphere/resources.ts';
import { RELEASE } from '../../support/release.ts';
import { type Driver, startDrivers } from './powermax-driver.ts';

/** Zed cannot drive Unisphere 10. */
const APIS: Api[] = RELEASE === 'Zed' ? [92] : [92, 100];
const ISCSI = { interval: '1' };
const FC = {
  ...ISCSI,
  volume_driver: 'cinder.volume.drivers.dell_emc.powermax.fc.PowerMaxFCDriver',
  powermax_port_groups: `[${FC_PORT_GROUP}]`,
};
const TARGETS = [
  { iqn: 'iqn.1992-04.com.emc:a', ip: '192.0.2.1' },
  { iqn: 'iqn.1992-04.com.emc:b', ip: '192.0.2.2' },
];
const [ONE, TWO] = [1, 2].map((n) => ({
  host: `compute-${n}`,
  initiator: `iqn.1993-08.org.debian:${n}`,
  wwpns: [`21000024ff00000${n}`, `21000024ff00001${n}`],
  multipath: true,
}));

const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
afterAll(() => rmSync(dir, { recursive: true }));

const ours = () => ({ volumeId: randomUUID() });

describe.for(APIS)('on API %i', (api) => {
  let unisphere: Unisphere;
  let array: SimArray;
  let driver: Driver;
  let fc: Driver;
  beforeAll(async () => {
    unisphere = await startUnisphere({ dir, api });
    array = unisphere.array;
    array.setIscsiPorts(TARGETS);
    const { drivers, stop } = await startDrivers([ISCSI, FC].map((options) => ({ unisphere, options })));
    [driver, fc] = drivers;
    return () => Promise.all([stop(), unisphere.close()]);
  });

  afterEach(() => {
    for (const device of [...array.volumes.keys()]) array.erase(device);
    for (const kind of ['groups', 'views', 'hosts']) array[kind].clear();
    array.linkMs = 0;
    unisphere.requests.length = 0;
    expect(unisphere.unknown.splice(0)).toEqual([]);
  });

  const refused = () =>
    unisphere.requests.filter(
      ({ method, status, reply }) => (method !== 'GET' && status >= 300) || reply?.status === 'FAILED',
    );
  const seenBy = (initiator: string) =>
    Object.fromEntries(
      array
        .exports()
        .filter((each) => each.initiator === initiator)
        .map(({ lun, device }) => [lun, device]),
    );

  /** After the deletes nothing at all is left, and the array has refused no write. */
  async function deleteAll(...volumes) {
    for (const volume of volumes) await driver.delete(volume);
    const left = ['volumes', 'groups', 'views', 'hosts'].flatMap((kind) => [...array[kind].keys()]);
    expect([left, array.snapshots, refused()]).toEqual([[], [], []]);
  }

  test('it creates and extends a volume, and reports the capacity', async () => {
    const free = async () => (await driver.stats()).pools[0].free_capacity_gb;
    expect(await free()).toBe(102_400);
    const volume = await driver.create(100);
    expect(array.volume(volume.device)).toMatchObject({ identifier: `OS-${volume.id}`, gigabytes: 100 });
    await driver.extend(volume, 1000);
    expect([array.volume(volume.device).gigabytes, await free()]).toEqual([1000, 102_000]);
    await deleteAll(volume);
    expect((await driver.create()).device).toBe(volume.device);
  });

  test('it clones, takes a snapshot, and makes a volume of that', async () => {
    const links: string[][] = [];
    array.events.on('linked', ({ source }, target) => links.push([source, target]));
    const source = await driver.create();
    const clone = await driver.clone(source);
    expect(array.originOf(clone.device).name).toBe(`temp-${source.device}-snapshot_for_clone`);
    const snapshot = await driver.snapshot(source);
    const restored = await driver.fromSnapshot(snapshot, 2);
    expect(snapshot.provider_location).toContain(array.originOf(restored.device).name);
    expect(links).toEqual([clone, restored].map(({ device }) => [source.device, device]));
    await driver.deleteSnapshot(snapshot);
    expect(array.snapshots).toEqual([]);
    await deleteAll(source, clone, restored);
  });

  test("a host's volumes get the lowest free LUNs, and the last one takes the host with it", async () => {
    const [a, b, c] = [await driver.create(), await driver.create(), await driver.create()];
    expect(await driver.attach(a, ONE)).toMatchObject({
      target_portals: ['192.0.2.1:3260', '192.0.2.2:3260'],
      target_iqns: TARGETS.map(({ iqn }) => iqn),
      target_luns: [1, 1],
    });
    expect((await driver.attach(b, ONE)).target_lun).toBe(2);
    await driver.detach(a, ONE);
    expect((await driver.attach(c, ONE)).target_lun).toBe(1);
    expect((await driver.attach(a, ONE)).target_lun).toBe(3);
    await driver.extend(b, 2);
    expect(seenBy(ONE.initiator)).toEqual({ 1: c.device, 2: b.device, 3: a.device });
    for (const volume of [a, b, c]) await driver.detach(volume, ONE);
    expect(array.exports()).toEqual([]);
    await deleteAll(a, b, c);
  });

  test("unmoor ends an export with the driver's own requests, and the driver carries on from there", async () => {
    const cinder_conf = unisphere.writeCinderConf({}, join(dir, `unmoor-${api}.conf`));
    const arrays = new Arrays(arraySection.parse({ cinder_conf, poll_interval: '10ms' }), readCinderConf);
    onTestFinished(() => arrays.close());
    const [client] = arrays.select();
    const writesOf = async (work: () => Promise<unknown>) => {
      const before = unisphere.writes.length;
      await work();
      return unisphere.writes.slice(before).map(({ method, path, body }) => ({ method, path, body }));
    };
    async function repair(volume) {
      const seen = await client.failover.through((connection) => readVolume(connection, volume.device, 'check'));
      const plan = await client.failover.through((connection) => planUnmap(connection, seen, [ONE.initiator]));
      const target = { volumeId: volume.id, array: array.serial, device: volume.device };
      const consent = { audit() {}, askCinder: async () => ({ bareName: false }), async mayWrite() {} };
      await unmap(client, { target, groups: seen.groups, keepsData: true, ...consent }, plan.departures);
      volume.connectors.length = 0;
    }
    // The third keeps the default group in being.
    const [a, b, spare] = [await driver.create(), await driver.create(), await driver.create()];
    for (const volume of [a, b]) await driver.attach(volume, ONE);
    const unmoors = await writesOf(() => repair(a).then(() => repair(b)));
    expect([array.exports(), unmoors.length]).toEqual([[], 3]);

    for (const volume of [a, b]) await driver.attach(volume, ONE);
    expect(seenBy(ONE.initiator)).toEqual({ 1: a.device, 2: b.device });
    const drivers = await writesOf(() => driver.detach(a, ONE).then(() => driver.detach(b, ONE)));
    expect(drivers).toEqual(expect.arrayContaining(unmoors));
    await deleteAll(a, b, spare);
  });

  // Zed's driver maps a volume to a second host only if its volume type names a pool, and these have no type.
  const withTwoHosts = test.skipIf(RELEASE === 'Zed');

  withTwoHosts.for([
    ['the first', ONE, TWO],
    ['the second', TWO, ONE],
  ] as const)('a volume on two hosts keeps its LUNs when %s lets go', async ([, leaving, staying]) => {
    const [other, shared] = [await driver.create(), await driver.create()];
    for (const volume of [other, shared]) await driver.attach(volume, ONE);
    expect((await driver.attach(shared, TWO)).target_lun).toBe(1);
    const before = { [ONE.host]: { 1: other.device, 2: shared.device }, [TWO.host]: { 1: shared.device } };
    expect([seenBy(ONE.initiator), seenBy(TWO.initiator)]).toEqual(Object.values(before));
    await driver.detach(shared, leaving);
    expect(Object.values(seenBy(leaving.initiator))).not.toContain(shared.device);
    expect(seenBy(staying.initiator)).toEqual(before[staying.host]);
    await driver.detach(shared, staying);
    await driver.detach(other, ONE);
    await deleteAll(other, shared);
  });

  withTwoHosts("a host's only volume moves to another host", async () => {
    const volume = await driver.create();
    for (const host of [ONE, TWO]) await driver.attach(volume, host);
    await driver.detach(volume, ONE);
    expect(array.exports()).toEqual([{ initiator: TWO.initiator, lun: 1, device: volume.device }]);
    await driver.detach(volume, TWO);
    await deleteAll(volume);
  });

  test('a volume attached twice on one host stays until its second detach', async () => {
    const volume = await driver.create();
    const luns = [(await driver.attach(volume, ONE)).target_lun, (await driver.attach(volume, ONE)).target_lun];
    await driver.detach(volume, ONE);
    expect([luns, seenBy(ONE.initiator)]).toEqual([[1, 1], { 1: volume.device }]);
    await driver.detach(volume, ONE);
    await deleteAll(volume);
  });

  test('the FC driver attaches and detaches', async () => {
    const volume = await fc.create();
    const targets = array.portGroup(FC_PORT_GROUP).map(({ identifier }) => identifier);
    const { target_lun, target_wwn } = await fc.attach(volume, ONE);
    expect([target_lun, target_wwn.sort()]).toEqual([1, targets]);
    expect(ONE.wwpns.map(seenBy)).toEqual([{ 1: volume.device }, { 1: volume.device }]);
    expect((await fc.detach(volume, ONE)).target_wwn.sort()).toEqual(targets);
    await deleteAll(volume);
  });

  test('it deletes plain volumes, clones and sources at once', async () => {
    const [bystander, source] = [array.addVolume(ours()), array.addVolume(ours())];
    const kept = array.addClone(source, ours());
    const lastMember = array.addVolume({ ...ours(), groups: ['OS-SRP_1-Bronze-NONE-SG'] });
    const clones = [array.addClone(bystander, ours()), array.addClone(bystander, { ...ours(), copy: true })];

    const errors = await driver.remove([array.addVolume(ours()), lastMember, source, ...clones]);
    expect(errors).toEqual([null, null, null, null, null]);
    expect([[...array.volumes.keys()], array.snapshots]).toEqual([[bystander, kept], []]);
    expect(array.volume(kept).damaged).toBeUndefined();
  });

  test('it takes a 500 for "already gone", and leaks the device', async () => {
    const device = array.addVolume(ours());
    unisphere.intercept(/GET .*volume\//, () => ({ status: 500, body: { message: 'busy' } }), 1);
    expect([await driver.remove([device]), array.volumes.has(device)]).toEqual([[null], true]);
  });

  test('it unmasks and deletes a volume that a host is using', async () => {
    const [bystander, attached] = [array.addVolume(ours()), array.addVolume(ours())];
    for (const device of [bystander, attached]) array.mask(device);
    expect(await driver.remove([attached])).toEqual([null]);
    expect([...array.volumes.keys()]).toEqual([bystander]);
  });
});

// Each of these sleeps between its tries, so each has a process of its own.
describe.concurrent('it probes an unfinished link by PUT, and gets through once that ends', () => {
  async function deleteLinked(api: Api, makeClone, { expect, onTestFinished }) {
    const unisphere = await startUnisphere({ dir, api });
    const { drivers, stop } = await startDrivers([{ unisphere, options: ISCSI }]);
    onTestFinished(() => Promise.all([stop(), unisphere.close()]));
    const { array } = unisphere;
    const source = await drivers[0].create();
    const clone = await makeClone(array, drivers[0], source);
    unisphere.requests.length = 0;
    unisphere.intercept(/PUT .*snapshot/, (_, proceed) => proceed().finally(() => array.finishLink(clone)), 1);
    expect(await drivers[0].remove([clone])).toEqual([null]);
    expect(unisphere.writes.slice(0, 2).map(({ status }) => status)).toEqual([500, 200]);
    expect([[...array.volumes.keys()], array.snapshots]).toEqual([[source.device], []]);
  }

  test('a copy', (context) => {
    const copying = (array, _, { device }) => array.addClone(device, { ...ours(), copy: true, readyInMs: Infinity });
    return deleteLinked(92, copying, context);
  });

  test('its own fresh clone, which is not defined yet', (context) => {
    const fresh = async (array, driver, source) => {
      array.linkMs = Infinity;
      return (await driver.clone(source)).device;
    };
    return deleteLinked(APIS.at(-1), fresh, context);
  });
});
