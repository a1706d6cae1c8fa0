// Disagreements about which devices are a volume's, in the forms that the lab's target can't produce or seldom does.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { expect as expectNow, test as plainTest } from 'vitest';
import { wwid } from '../../src/contract/names.ts';
import type { Address } from '../../src/contract/volume.ts';
import { scanHost } from '../../src/host/scan.ts';
import { volumesOf } from '../../src/host/topology/instance-volumes.ts';
import { Sysfs } from '../../src/host/topology/sysfs.ts';
import { page83 } from '../../src/sim/host/files.ts';
import { domainXml, iscsi, type PlainHost, wwidOf } from '../support/plain-host.ts';
import { blockedBy, refusedAs, test } from './fixture.ts';

const [A, B] = [wwidOf(1), wwidOf(2)];
const [volumeId, instance, other] = [randomUUID(), randomUUID(), randomUUID()];
const force = { reason: 'test', by: 'operator' };
const DETACHED = [{ state: 'done', outcome: 'detached' }];
const elsewhere = iscsi(1, 1, 'iqn.2001-04.com.example:b');
const fc = (port: number): Address[] => [{ transport: 'fc', wwpn: `500009700000000${port}`, lun: 1 }];

/** Two volumes in one map, from targets that number no ports, as tgt does not. */
function attachTwins({ kernel }: PlainHost, ours: Address[], theirs: Address[]) {
  for (const name of [A, 'twin']) kernel.volumes.set(name, { wwid: A, data: '', policy: 'multipath' });
  kernel.attach(A, ours);
  kernel.attach('twin', theirs);
}

plainTest.each([
  ['t10.LIO-ORG disk:1', '1LIO-ORG_disk:1'],
  ['1IET     00010001', '1IET_00010001'],
  ['0x6001405ABCDEF012', '36001405abcdef012'],
  ['1234567890abcdef', undefined],
  ['1IET/../00010001', undefined],
])('%s is the WWID %s', (given, spelt) => expectNow(wwid.safeParse(given).data).toBe(spelt));

test('with no port numbers, a disk on an unnamed target is not taken for a path', async ({ site, expect }) => {
  attachTwins(site, iscsi(1, 1), elsewhere);
  expect(await site.detach([{ volumeId, addresses: iscsi(1, 1) }], { force })).toMatchObject(refusedAs('wwid-clash'));
  expect(site.kernel.removals).toEqual([]);
});

test('with no address either, a second record shows the clash', async ({ site, expect }) => {
  attachTwins(site, iscsi(1, 1), elsewhere);
  await site.connect(randomUUID(), A, other);
  await site.connect(volumeId, A, instance);
  expect(await site.detach([{ volumeId }], { instance, force })).toMatchObject(refusedAs('wwid-clash'));
  expect(site.kernel.removals).toEqual([]);
});

test.for([
  [false, DETACHED],
  [true, refusedAs('wwid-clash')],
])(
  'an unnamed Fibre Channel port is a path, unless a second record says not: %s',
  async ([recorded, expected], { site, expect }) => {
    attachTwins(site, fc(1), fc(2));
    if (recorded) await site.connect(randomUUID(), A, other);
    expect(await site.detach([{ volumeId, addresses: fc(1) }])).toMatchObject(expected);
    expect(site.kernel.disksOf(A)).toHaveLength(recorded ? 2 : 0);
  },
);

test('a stale path at an earlier LUN number is no twin', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(5));
  site.kernel.unexport(A);
  site.kernel.createVolume(A);
  site.kernel.attach(A, iscsi(1));
  expect(await site.detach([{ volumeId, addresses: iscsi(1) }])).toMatchObject(DETACHED);
  expect(site.kernel.disksOf(A)).toEqual([]);
});

test('a WWID that is only at another address is not removed for an empty one', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(2));
  expect(await site.detach([{ wwid: A, addresses: iscsi(1) }])).toMatchObject(refusedAs('unidentified'));
  expect(site.kernel.removals).toEqual([]);
});

test('the request and its address outvote a stale record', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  site.kernel.attach(B, iscsi(2));
  await site.connect(volumeId, B, instance);
  expect(await site.detach([{ volumeId, wwid: A, addresses: iscsi(1) }], { instance })).toMatchObject(DETACHED);
  expect([site.kernel.disksOf(A).length, site.kernel.disksOf(B).length]).toEqual([0, 2]);
});

test("Nova is not told that a volume is gone on the word of another volume's record alone", async ({
  site,
  expect,
}) => {
  site.kernel.attach(A, iscsi(1));
  await site.connect(randomUUID(), A, other);
  const request = [{ volumeId, generation: 0, addresses: iscsi(1) }];
  expect(await site.detach(request, { instance })).toMatchObject(refusedAs('unidentified'));
  expect(site.kernel.removals).toEqual([]);
});

test("Nova is not told that a volume is gone on a tombstone's word", async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  await site.connect(volumeId, A, instance);
  const request = [{ volumeId, wwid: A, generation: 1, addresses: iscsi(1) }];
  await site.detach(request, { instance });
  site.kernel.attach(B, iscsi(1));
  expect(await site.detach(request, { instance })).toMatchObject(refusedAs('unidentified'));
  await site.connect(randomUUID(), B, other);
  expect(await site.detach(request, { instance })).toMatchObject([{ outcome: 'already-gone' }]);
  expect(site.kernel.disksOf(B)).toHaveLength(2);
});

test('of two records that disagree about an address, a domain decides', async ({ site, expect }) => {
  const tenant = randomUUID();
  site.kernel.attach(B, iscsi(1));
  await site.connect(volumeId, A, instance);
  await site.connect(tenant, B, other);
  const detach = () => site.detach([{ volumeId, addresses: iscsi(1) }], { instance });
  expect(await detach()).toMatchObject(refusedAs('unidentified'));
  site.kernel.files.set('/etc/libvirt/qemu/b.xml', domainXml(other, tenant, '/dev/dm-99'));
  expect(await detach()).toMatchObject([{ outcome: 'already-gone' }]);
  expect(site.kernel.removals).toEqual([]);
});

test("an instance's record that its own domain contradicts is refused", async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  site.kernel.attach(B, iscsi(2));
  await site.connect(volumeId, B, instance);
  site.kernel.files.set('/etc/libvirt/qemu/a.xml', domainXml(instance, volumeId, `/dev/mapper/${A}`));
  const volumes = volumesOf(site.host, new Sysfs(await site.host.machine.files()), instance);
  expect(await site.detach(volumes, { instance })).toMatchObject(refusedAs('unidentified'));
  expect(site.kernel.removals).toEqual([]);
});

test('qualifier 001b is a dead path if it names the volume, and otherwise no LUN', async ({ site, expect }) => {
  site.kernel.addMapping('crypt', 'CRYPT-1', [site.kernel.attach(A, iscsi(1))]);
  site.kernel.volumes.get(A).access = 'unavailable';
  expect(await scanHost(site.host)).toMatchObject([{ kind: 'unreachable', cleanable: false }]);
  expect(await site.detach([{ wwid: A }])).toMatchObject(blockedBy('no-usable-path'));
  site.devices.inquire = async () => ({ kind: 'answered', page83: page83(B, undefined, 1), ready: false });
  expect(await scanHost(site.host)).toMatchObject([{ kind: 'lun-gone', cleanable: true }]);
});

test("a map named by ID_WWN is not the map of the volume that has taken its paths' LUN", async ({ site, expect }) => {
  const next = `36${'f'.repeat(31)}`;
  site.kernel.attach(A, iscsi(1), 'by-wwn');
  site.kernel.createVolume(next, 'blacklisted');
  site.kernel.export(next, iscsi(1));
  for (const disk of site.kernel.disksOf(A)) disk.wwid = next;
  expect(await site.detach([{ wwid: next }], { force })).toMatchObject(blockedBy('in-use'));
  expect(site.kernel.removals).toEqual([]);
});

test.for([
  ['its address', { addresses: iscsi(1, 1) }],
  ['its WWID', { wwid: A }],
])('a disk with no WWID that answers late is waited for, when named by %s', async ([, volume], { site, expect }) => {
  site.kernel.attach(A, iscsi(1, 1), 'blacklisted');
  site.kernel.attach(B, iscsi(2, 1));
  const [disk] = site.kernel.disksOf(A);
  disk.nameless = true;
  const { inquire } = site.devices;
  const answer = new AbortController();
  site.devices.inquire = async (asked) => {
    if (asked.name === disk.name && !answer.signal.aborted) await once(answer.signal, 'abort');
    return inquire(asked);
  };
  const run = site.stepwise([volume]);
  expect(await run('inspect')).toMatchObject({ blocker: { code: 'path-unsure' } });
  expect(await site.detach([{ wwid: B }])).toMatchObject(DETACHED);
  expect(site.kernel.disks.has(disk.name)).toBe(true);
  answer.abort();
  expect(await site.detach([volume])).toMatchObject(DETACHED);
  expect(site.kernel.disks.has(disk.name)).toBe(false);
});
