// The record, the WWID, the address and the target can disagree. Nothing goes on the word of one of them.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { mapIdOf } from '../../../src/sim/host/kernel.ts';
import { at } from './rig.ts';
import { alone, labOnly, scenario } from './scenario.ts';
import type { Stage } from './stage.ts';
import {
  arrived,
  attach,
  connectionInfo,
  devicesOf,
  domainXml,
  eventually,
  exportVolume,
  loggedIn,
  newVolume,
  type Volume,
} from './volumes.ts';

const FORCE = { reason: 'in a hurry', by: 'scenario' };
const refusedAs = (code: string, naming = '') => ({
  state: 'refused',
  blocker: { code, message: expect.stringContaining(naming) },
});

/** A, and on a target of its own another volume with A's WWID. */
async function twins({ rig }: Stage, multipath: boolean) {
  const [ours, theirs] = await Promise.all([1, 1].map((portals) => loggedIn(rig, { portals })));
  const a = await newVolume(rig, ours, 1, { multipath });
  const store = await rig.createTwin(a.wwid);
  const twin = { id: randomUUID(), wwid: a.wwid, addresses: at(theirs, 1) };
  await rig.map(store, twin.addresses);
  await rig.scanLuns(twin.addresses);
  const both = await arrived(rig, { ...a, addresses: [...a.addresses, ...twin.addresses] }, { multipath });
  const disk = both.disks.find((name) => !a.disks.includes(name)) as string;
  return { a, both, ours, twin: { ...twin, store, disk } };
}

/** As the hook asks: with the record's WWID and generation. */
const fromNova = ({ id, addresses }: Volume, wwid: string) => [{ volumeId: id, addresses, wwid, generation: 1 }];

async function expectNoneOf({ rig }: Stage, names: string[]) {
  const { disks, maps } = await rig.observe();
  expect([...disks, ...maps].filter(({ name }) => names.includes(name))).toEqual([]);
}

export const identity = [
  scenario('genestack 451: two volumes with one WWID in one map are refused by name, even by force', async (stage) => {
    const { a, both, twin } = await twins(stage, true);
    await stage.rig.open(both.device);
    await (await stage.start([a], { force: FORCE })).ends(refusedAs('wwid-clash', twin.disk));
    const byWwid = await stage.detach([], ['--wwid', a.wwid, '--force', '--wait', '120']);
    expect(byWwid).toMatchObject({ exitCode: 4, items: [refusedAs('wwid-clash', twin.disk)] });
    await stage.expectUntouched(both);
  }),

  scenario('genestack 451: of two volumes with one WWID and no map, only the named one goes', async (stage) => {
    const { a, ours, twin } = await twins(stage, false);
    const [instance, other] = [randomUUID(), randomUUID()];
    await stage.recordConnect(a, instance);
    await stage.recordConnect(twin, other);
    const guest = await stage.rig.open(twin.disk);
    await stage.rig.defineDomain(other, domainXml(other, twin, `/dev/${twin.disk}`), 'running');
    await (await stage.start([a], { instance, force: FORCE })).ends();
    await stage.expectLoggedOut(ours);
    await (await stage.start([a], { instance, force: FORCE })).ends({ outcome: 'already-gone' });

    expect((await devicesOf(stage.rig, a)).disks).toEqual([twin.disk]);
    await guest.write('still here');
    expect([await guest.fsync(), await stage.rig.stored(twin.store)]).toEqual(['ok', 'still here']);
  }),

  scenario('a path on a target that the request does not name goes, if it is another port of it', async (stage) => {
    const ports = (await Promise.all([1, 1].map((portals) => loggedIn(stage.rig, { portals })))).flat();
    const a = await newVolume(stage.rig, ports, 1);
    await stage.detachCleanly([{ ...a, addresses: a.addresses.slice(0, 1) }]);
    await stage.expectLoggedOut(ports);
  }),

  scenario("a stale record's WWID is neither removed nor taken for the volume at the address", async (stage) => {
    const [{ ports, a, b }, instance] = [await stage.pair(), randomUUID()];
    const c = await newVolume(stage.rig, ports, 3);
    const absent = await stage.rig.createVolume();
    // While the hook was off, A and C were attached again. A's old device is now B, and C's has left the host.
    await stage.recordConnect({ ...a, wwid: b.wwid }, instance);
    await stage.recordConnect({ ...c, wwid: absent }, instance);
    const volumes = [...fromNova(a, b.wwid), ...fromNova(c, absent)];
    await (await stage.start([a, c], { instance, volumes })).ends(refusedAs('unidentified', 'its address has'));
    await (await stage.start([a, c], { instance })).ends(refusedAs('unidentified', 'its address has'));
    for (const volume of [a, b, c]) await stage.expectUntouched(volume);

    // The instance's own domain is a second witness for the address.
    await stage.rig.defineDomain(instance, domainXml(instance, a), 'shut off');
    await (await stage.start([a], { instance, volumes: fromNova(a, b.wwid) })).ends();
    await stage.expectGone(a);
    // So is the operator. Nova's repeat then finds the address empty.
    expect(await stage.detach([], ['--wwid', c.wwid, '--wait', '120'])).toMatchObject({ exitCode: 0 });
    await (await stage.start([c], { instance, volumes: fromNova(c, absent) })).ends({ outcome: 'already-gone' });
    await stage.expectGone(c);
    await stage.expectWorking(b);
  }),

  alone('LP 1834443: paths that the kernel has no page 0x83 for go too, with a map or without', async (stage) => {
    const { rig } = stage;
    const ports = await loggedIn(rig);
    const [mapped, recorded, unrecorded, neighbour] = await Promise.all(
      [1, 2, 3, 4].map((lun) => exportVolume(rig, at(ports, lun), { policy: 'no-alua' })),
    );
    const [named, nameless] = mapped.addresses;
    const { device, disks } = await attach(rig, { ...mapped, addresses: [named] });
    const names = [device, ...disks, ...(await rig.scanNameless([nameless], mapped.wwid))];
    await eventually(async () => expect((await devicesOf(rig, mapped)).map?.slaves).toHaveLength(2));
    for (const { addresses } of [recorded, unrecorded]) names.push(...(await rig.scanNameless(addresses)));
    const kept = await rig.scanNameless(neighbour.addresses);
    await rig.settle([...names, ...kept]);
    expect((await devicesOf(rig, recorded)).disks).toEqual([]);

    const instance = randomUUID();
    await stage.recordConnect(recorded, instance);
    const volumes = [
      { volumeId: mapped.id, wwid: mapped.wwid, addresses: [] },
      { volumeId: recorded.id, addresses: [] },
    ];
    await (await stage.start([mapped, recorded], { instance, volumes })).ends();
    await (await stage.start([unrecorded])).ends();
    await expectNoneOf(stage, names);
    expect((await rig.observe()).disks.map(({ name }) => name)).toEqual(expect.arrayContaining(kept));
  }),

  scenario('LP 1881608: a map named by ID_WWN or by a T10 name is the map of its paths', async (stage) => {
    const ports = await loggedIn(stage.rig);
    const policies = ['by-wwn', 'by-wwn', 'by-t10', 'by-wwn'] as const;
    const [plain, byWwn, byT10, open] = await Promise.all(
      policies.map((policy, index) => newVolume(stage.rig, ports, index + 1, { policy })),
    );
    const infos = [
      connectionInfo(plain),
      connectionInfo(byWwn, { multipath_id: mapIdOf(byWwn.wwid, 'by-wwn') }),
      connectionInfo(byT10, { multipath_id: mapIdOf(byT10.wwid, 'by-t10') }),
    ];
    await stage.detachByCommand([plain, byWwn, byT10], infos);

    const opener = await stage.rig.open(open.device);
    await (await stage.start([open], { force: FORCE })).ends({ outcome: 'quarantined', writesLost: false });
    expect(await opener.read()).toBe('EIO');
    await opener.release();
    await eventually(() => stage.expectGone(open));
  }),

  labOnly("LP 1703954: an old encryptor's link in place of a node is no obstacle, and goes", async (stage) => {
    const { ports, a: mapped } = await stage.lone();
    const bare = await newVolume(stage.rig, ports.slice(0, 1), 2, { multipath: false });
    const links = [];
    for (const { device } of [mapped, bare]) {
      const clear = await stage.rig.encrypt(device);
      await stage.rig.settle([clear, device]);
      await stage.sh?.(`ln -sf /dev/mapper/$(< /sys/block/${clear}/dm/name) /dev/${device}`);
      links.push(`/dev/${device}`);
    }
    await stage.detachCleanly([mapped, bare]);
    expect(await stage.sh?.(`for node in ${links.join(' ')}; do readlink $node || true; done`)).toBe('');
  }),
];
