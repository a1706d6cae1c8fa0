// One case for each guard that random worlds seldom reach, or that needs a call to be caught halfway.
import { randomUUID } from 'node:crypto';
import { closeSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scanHost } from '../../src/host/scan.ts';
import { tryLockFile } from '../../src/host/state/file-lock.ts';
import { findLeftovers } from '../../src/host/sweep.ts';
import { domainXml, iscsi, type PlainHost, wwidOf } from '../support/plain-host.ts';
import { blockedBy, refusedAs, test } from './fixture.ts';

const [A, B] = [wwidOf(1), wwidOf(2)];
const [volumeId, instance, other] = [randomUUID(), randomUUID(), randomUUID()];
const force = { reason: 'test', by: 'operator' };

/** A leaves the array without the host's knowing, and B gets its LUN number. */
function reassign({ kernel }: PlainHost) {
  kernel.unexport(A);
  kernel.createVolume(B);
  kernel.export(B, iscsi(1));
}

test('a local disk and a boot disk are refused, even by force, and scan does not list them', async ({
  site,
  expect,
}) => {
  site.kernel.addDisk(A);
  const root = site.kernel.addMapping('vg-root', 'LVM-root', [site.kernel.attach(B, iscsi(1))]);
  site.kernel.open(root.name, { pid: 1, mountPoint: '/' });
  site.kernel.unexport(B);
  for (const wwid of [A, B]) expect(await site.detach([{ wwid }], { force })).toMatchObject(refusedAs('host-disk'));
  expect([site.kernel.removals, await scanHost(site.host)]).toEqual([[], []]);
});

test('force does not take away swap', async ({ site, expect }) => {
  site.kernel.open(site.kernel.attach(A, iscsi(1)), { mountPoint: 'swap' });
  expect(await site.detach([{ wwid: A }], { force })).toMatchObject(blockedBy('in-use'));
  expect(site.kernel.removals).toEqual([]);
});

test("force does not take a path from another volume's map", async ({ site, expect }) => {
  site.kernel.addMapping(B, `mpath-${B}`, [site.kernel.attach(A, iscsi(1, 1), 'blacklisted')]);
  expect(await site.detach([{ wwid: A }], { force })).toMatchObject(blockedBy('in-use'));
  expect(site.kernel.removals).toEqual([]);
});

test.for([{ automatic: true }, { by: 'nova-hook (reap)' }])(
  'the hook cannot force a volume that is known only by its address: %j',
  async (mark, { site, expect }) => {
    site.kernel.open(site.kernel.attach(A, iscsi(1)));
    const items = await site.detach([{ volumeId, addresses: iscsi(1) }], { force: { ...force, ...mark } });
    expect(items).toMatchObject(blockedBy('in-use'));
    expect(site.kernel.mapOf(A).errorTarget).toBeFalsy();
  },
);

test('disks at one address that disagree on their volume are refused', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1).slice(0, 1));
  site.kernel.attach(B, iscsi(1).slice(1));
  expect(await site.detach([{ volumeId, addresses: iscsi(1) }])).toMatchObject(refusedAs('unidentified'));
  expect(site.kernel.removals).toEqual([]);
});

test('a WWID that contradicts the record is refused', async ({ site, expect }) => {
  site.kernel.attach(B, iscsi(1));
  await site.connect(volumeId, A, instance);
  expect(await site.detach([{ volumeId, wwid: B }], { instance })).toMatchObject(refusedAs('unidentified'));
});

test.for([
  [volumeId, { state: 'done', outcome: 'already-gone' }],
  [undefined, { state: 'refused' }],
])(
  'a replay with or without a volume id (%#) leaves the next tenant of its LUN',
  async ([id, expected], { site, expect }) => {
    site.kernel.attach(A, iscsi(1));
    const replay = () => site.detach([{ volumeId: id, addresses: iscsi(1) }]);
    await replay();
    site.kernel.attach(B, iscsi(1));
    expect(await replay()).toMatchObject([expected]);
    expect(site.kernel.disksOf(B)).toHaveLength(2);
  },
);

test.for(['record', 'running domain'])(
  'a late first detach leaves a tenant known from its %s',
  async (source, { site, expect }) => {
    const device = site.kernel.attach(B, iscsi(1));
    if (source === 'record') await site.connect(randomUUID(), B, other);
    else site.kernel.files.set('/etc/libvirt/qemu/b.xml', domainXml(other, randomUUID(), `/dev/${device}`, true));
    expect(await site.detach([{ volumeId, addresses: iscsi(1) }], { instance })).toMatchObject([
      { outcome: 'already-gone' },
    ]);
    expect(site.kernel.removals).toEqual([]);
  },
);

test("a shut-off domain's dm number does not count", async ({ site, expect }) => {
  const device = site.kernel.attach(A, iscsi(1));
  site.kernel.files.set('/etc/libvirt/qemu/b.xml', `${domainXml(other, randomUUID(), `/dev/${device}`)}<!-- ${A} -->`);
  expect(await site.detach([{ wwid: A }])).toMatchObject([{ outcome: 'detached' }]);
});

test('a domain file or a record that cannot be read blocks, and says which', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  site.kernel.files.set('/etc/libvirt/qemu/half.xml', `<domain><devices><disk><serial>${volumeId}`);
  const naming = (name: string) => [{ state: 'blocked', blocker: { message: expect.stringContaining(name) } }];
  expect(await site.detach([{ volumeId, wwid: A }])).toMatchObject(naming('half.xml'));
  site.kernel.files.clear();
  writeFileSync(join(site.host.records.dir, 'volumes', `${volumeId}.json`), '{"format":2}');
  expect(await site.detach([{ volumeId, wwid: A }])).toMatchObject(naming(`${volumeId}.json`));
  expect(site.kernel.removals).toEqual([]);
});

test('a request that reaches the host after a connect is superseded', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  await site.connect(volumeId, A, instance);
  const items = await site.detach([{ volumeId }], { instance, requestedAt: Date.now() - 60_000 });
  expect([items, site.kernel.removals]).toMatchObject([[{ state: 'superseded' }], []]);
});

test('inspecting again, as a reset does, keeps the first WWID', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  const run = site.stepwise([{ volumeId, addresses: iscsi(1) }]);
  await run('inspect', 'flush', 'removePaths');
  site.kernel.attach(B, iscsi(1));
  expect(await run('inspect', 'flush', 'removePaths', 'logout')).toMatchObject({ wwid: A });
  expect(site.kernel.disksOf(B)).toHaveLength(2);
});

test('a finished request that is reset leaves a volume that was attached again without the hook', async ({
  site,
  expect,
}) => {
  site.kernel.attach(A, iscsi(1));
  const run = site.stepwise([{ wwid: A }]);
  await run('inspect', 'flush', 'removePaths', 'logout');
  site.kernel.attach(A, iscsi(1));
  expect(await run('inspect', 'flush')).toMatchObject({ ending: { state: 'superseded' } });
  expect(site.kernel.mapOf(A)).toBeDefined();
});

test('another volume that arrives with the same WWID supersedes', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  const run = site.stepwise([{ volumeId, wwid: A }], { instance });
  await run('inspect');
  await site.connect(randomUUID(), A, instance);
  expect([await run('flush'), site.kernel.removals]).toMatchObject([{ ending: { state: 'superseded' } }, []]);
});

test.for(['verify', 'removePaths', 'logout'] as const)(
  '%s loops back when the map has come back',
  async (step, { site, expect }) => {
    site.kernel.attach(A, iscsi(1));
    const run = site.stepwise([{ wwid: A }]);
    await run('inspect', 'flush');
    for (const disk of site.kernel.disksOf(A)) site.kernel.addToMap(disk);
    expect(await run(step)).toMatchObject({ kind: 'revived' });
    expect([site.kernel.disksOf(A).length, site.kernel.sessions.size]).toEqual([2, 2]);
  },
);

test('a map that is built between the check and the delete keeps its paths', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1, 1));
  const run = site.stepwise([{ wwid: A }]);
  await run('inspect', 'flush');
  const { deleteDisk } = site.devices;
  site.devices.deleteDisk = (...call) => {
    site.kernel.addToMap(site.kernel.disksOf(A)[0]);
    return deleteDisk(...call);
  };
  expect(await run('removePaths')).toMatchObject({ kind: 'held' });
  expect(site.kernel.disksOf(A)).toHaveLength(1);
});

test("a LUN that arrives under os-brick's lock keeps the session", async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  const run = site.stepwise([{ wwid: A }]);
  await run('inspect', 'flush', 'removePaths');
  const lock = tryLockFile(site.host.osBrickLock);
  expect(await run('logout')).toMatchObject({ blocker: { code: 'os-brick-busy' } });
  const { tryLock } = site.host.machine;
  site.host.machine.tryLock = (paths) => {
    if (paths[0] === site.host.osBrickLock && !site.kernel.volumes.has(B)) {
      site.kernel.attach(B, iscsi(2));
      closeSync(lock);
    }
    return tryLock(paths);
  };
  expect(await run('logout')).toMatchObject({ ending: { outcome: 'detached' } });
  expect(site.kernel.disksOf(B)).toHaveLength(2);
});

test('a logout that exits 0 and leaves the session is not believed', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  site.devices.iscsiadm = async () => ({ exitCode: 0, output: '' });
  const outcome = await site.stepwise([{ wwid: A }])('inspect', 'flush', 'removePaths', 'logout');
  expect(outcome).toMatchObject({ blocker: { code: 'logout-failed' } });
});

test('a call that is stuck keeps its lock, is not started twice, and holds up no other volume', async ({
  site,
  expect,
}) => {
  site.kernel.attach(A, iscsi(1, 1));
  site.kernel.attach(B, iscsi(2, 1));
  const { deleteDisk } = site.devices;
  const stuck: (() => void)[] = [];
  site.devices.deleteDisk = async (disk, options) => {
    if (disk.name === 'sda') await new Promise<void>((resolve) => stuck.push(resolve));
    return deleteDisk(disk, options);
  };
  const run = site.stepwise([{ wwid: A }]);
  const pending = { blocker: { code: 'call-pending' } };
  expect(await run('inspect', 'flush', 'removePaths')).toMatchObject(pending);
  // As when the worker is killed.
  site.host.machine.close();
  expect(await site.detach([{ wwid: B }])).toMatchObject([{ outcome: 'detached' }]);
  expect(await run('removePaths')).toMatchObject(pending);
  expect([stuck.length, tryLockFile(site.host.records.wwidLock(A))]).toEqual([1, undefined]);
  stuck[0]();
  await expect.poll(() => run('removePaths', 'logout')).toMatchObject({ ending: { outcome: 'detached' } });
});

test('a path that does not answer is waited for, and asked once', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1, 1));
  let asked = 0;
  site.devices.inquire = () => new Promise(() => asked++);
  expect(await site.stepwise([{ wwid: A }])('inspect', 'flush', 'flush')).toMatchObject({
    blocker: { code: 'path-unsure' },
  });
  expect([asked, site.kernel.removals]).toEqual([1, []]);
});

test('a failed write-back removes nothing', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  site.devices.writeBack = async () => false;
  expect(await site.stepwise([{ wwid: A }])('inspect', 'flush')).toMatchObject({ blocker: { code: 'flush-failed' } });
  expect(site.kernel.removals).toEqual([]);
});

test('under a layer, dirty pages wait for dead paths, and never reach the next tenant', async ({ site, expect }) => {
  const map = site.kernel.attach(A, iscsi(1));
  site.kernel.addMapping('crypt', 'CRYPT-1', [map]);
  site.kernel.device(map).dirty = 'secret';
  for (const { portal } of iscsi(1)) site.kernel.cutPortals.add(portal);
  expect(await site.detach([{ wwid: A }])).toMatchObject(blockedBy('no-usable-path'));
  site.kernel.cutPortals.clear();
  reassign(site);
  expect(await site.detach([{ wwid: A }])).toMatchObject([{ outcome: 'detached' }]);
  expect(site.kernel.volumes.get(B).data).toBe('');
});

test('a suspended map is not resumed onto the next tenant', async ({ site, expect }) => {
  site.kernel.open(site.kernel.attach(A, iscsi(1)));
  site.kernel.mapOf(A).suspended = true;
  reassign(site);
  expect(await site.detach([{ wwid: A }])).toMatchObject(blockedBy('no-usable-path'));
  expect(site.kernel.mapOf(A).suspended).toBe(true);
});

test('two instances that leave a multiattach volume at once leave it clean', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  for (const id of [instance, other]) {
    await site.connect(volumeId, A, id);
    site.kernel.files.set(`/etc/libvirt/qemu/${id}.xml`, domainXml(id, volumeId, '/dev/dm-0'));
  }
  const leave = (id: string) => site.detach([{ volumeId, multiattach: true }], { instance: id });
  expect([...(await leave(instance)), ...(await leave(other))]).toMatchObject([
    { outcome: 'kept' },
    { outcome: 'detached' },
  ]);
});

test('a tombstone whose target has dropped it is swept, and no unrecorded volume, even with udev stuck on it', async ({
  site,
  expect,
}) => {
  site.kernel.attach(A, iscsi(1));
  site.kernel.attach(B, iscsi(2));
  await site.detach([{ wwid: A }]);
  site.kernel.rescan();
  site.kernel.unexport(B);
  expect(await findLeftovers(site.host)).toEqual([]);
  site.kernel.unexport(A);
  const probe = site.kernel.open(site.kernel.mapOf(A).name, { command: 'systemd-udevd', readOnly: true });
  void site.kernel.reach(probe.device).then(() => site.kernel.close(probe));
  expect(await findLeftovers(site.host)).toMatchObject([{ wwid: A }]);
  expect(await site.detach([{ wwid: A }], { leftoversOnly: true })).toMatchObject([
    { state: 'done', outcome: 'detached' },
  ]);
  expect(site.kernel.disksOf(A)).toEqual([]);
});
