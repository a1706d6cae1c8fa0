// What a removal does about guests that are leaving, writes that fail, layers that are shared, and what it leaves.
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { planSteps } from '../../src/host/detach/detach-steps.ts';
import { scanHost } from '../../src/host/scan.ts';
import { jobOf, tasksOf } from '../../workflows/detach/jobs.ts';
import { domainXml, iscsi, type PlainHost, wwidOf } from '../support/plain-host.ts';
import { blockedBy, refusedAs, test } from './fixture.ts';

const [A, B, C] = [1, 2, 3].map(wwidOf);
const [volumeId, instance] = [randomUUID(), randomUUID()];
const force = { reason: 'test', by: 'operator' };

function runGuest({ kernel }: PlainHost) {
  const device = kernel.attach(A, iscsi(1));
  kernel.files.set('/etc/libvirt/qemu/a.xml', domainXml(instance, volumeId, `/dev/${device}`, true));
  return kernel.open(device);
}

test("Nova's detach waits for a running guest to let go, but not for long", async ({ site, expect }) => {
  runGuest(site);
  const volumes = [{ volumeId, wwid: A, generation: 0 }];
  expect(await site.detach(volumes, { instance })).toMatchObject(blockedBy('in-use'));
  expect(await site.detach(volumes, { instance, force })).toMatchObject(refusedAs('guest-running'));
  const requestedAt = Date.now() - 31_000;
  expect(await site.detach(volumes, { instance, requestedAt })).toMatchObject(refusedAs('guest-running'));
  expect(site.kernel.removals).toEqual([]);
});

test('force frees a guest that has been killed and is stuck on its disk', async ({ site, expect }) => {
  const { pid } = runGuest(site);
  site.kernel.files.set(`/proc/${pid}/status`, 'State:\tD (disk sleep)\nShdPnd:\t0000000000004100\n');
  expect(await site.detach([{ volumeId, wwid: A }], { instance, force })).toMatchObject([{ outcome: 'quarantined' }]);
});

test('a forced dry run says whom it would cut off, though another record is damaged', async ({ site, expect }) => {
  const { pid } = site.kernel.open(site.kernel.attach(A, iscsi(1)));
  site.kernel.attach(B, iscsi(2));
  writeFileSync(join(site.host.records.dir, 'volumes', `${volumeId}.json`), '{');
  const tasks = tasksOf(
    [
      { wwid: A, addresses: [] },
      { volumeId, wwid: B, addresses: [] },
    ],
    force,
  );
  const job = jobOf({ ticket: 't', requestedAt: Date.now(), origin: { by: 'test' } }, tasks);
  const [open, damaged] = await planSteps(site.host).plan(job);
  expect(open.steps[0]).toContain(`pid ${pid}`);
  expect(damaged.blocker.message).toContain(`${volumeId}.json`);
});

test('writes that failed once are reported lost, though the next try passes', async ({ site, expect }) => {
  const map = site.kernel.attach(A, iscsi(1));
  site.kernel.addMapping('crypt', 'CRYPT-1', [map]);
  site.kernel.device(map).dirty = 'last words';
  site.kernel.volumes.get(A).reserved = true;
  const run = site.stepwise([{ wwid: A }]);
  expect(await run('inspect', 'flush', 'flush')).toMatchObject({ blocker: { code: 'flush-failed' } });
  site.kernel.volumes.get(A).reserved = false;
  expect(await run('flush', 'removePaths', 'logout')).toMatchObject({
    ending: { outcome: 'detached', writesLost: true },
  });
});

test("force passes a path's write-back that keeps failing", async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  const { deleteDisk } = site.devices;
  site.devices.deleteDisk = async (disk, options) => (options.writeBack ? 'unflushed' : deleteDisk(disk, options));
  expect(await site.detach([{ wwid: A }], { force })).toMatchObject([{ state: 'done', writesLost: true }]);
  expect(site.kernel.disksOf(A)).toEqual([]);
});

test('a probe is not released at the cost of dirty pages', async ({ site, expect }) => {
  const map = site.kernel.attach(A, iscsi(1));
  site.kernel.open(map, { command: 'blkid', readOnly: true });
  site.kernel.device(map).dirty = 'last words';
  site.kernel.volumes.get(A).access = 'standby';
  expect(await site.stepwise([{ wwid: A }])('inspect', 'flush')).toMatchObject({ kind: 'held' });
  site.kernel.volumes.get(A).access = undefined;
  site.kernel.changed();
  await expect.poll(() => site.kernel.volumes.get(A).data).toBe('last words');
});

test("closing a layer over two volumes sends nothing to the next tenant of one's LUN", async ({ site, expect }) => {
  const maps = [site.kernel.attach(A, iscsi(1)), site.kernel.attach(B, iscsi(2))];
  site.kernel.addMapping('guest-root', 'LVM-1', maps);
  site.kernel.mapOf(B).dirty = 'secret';
  site.kernel.createVolume(C);
  site.kernel.export(C, iscsi(2));
  // A's flush comes first, as it may when B's has to wait.
  const run = site.stepwise([{ wwid: A }, { wwid: B }]);
  await run('inspect');
  const alone = await run.only(0, 'flush');
  expect(alone).toMatchObject({ blocker: { message: expect.stringContaining(B) } });
  await run.only(1, 'flush');
  await run('flush', 'removePaths', 'logout');
  expect([site.kernel.mappings.size, site.kernel.disks.size, site.kernel.volumes.get(C).data]).toEqual([0, 0, '']);
});

test('a path that was set offline for one failed INQUIRY runs again when the volume stays', async ({
  site,
  expect,
}) => {
  site.kernel.attach(A, iscsi(1));
  await site.connect(volumeId, A, instance);
  const { inquire } = site.devices;
  site.devices.inquire = async (disk) => (disk.name === 'sda' ? { kind: 'unreachable' } : inquire(disk));
  const run = site.stepwise([{ volumeId }], { instance });
  await run('inspect', 'flush');
  expect(site.kernel.disks.get('sda').offline).toBe(true);
  await site.connect(volumeId, A, instance);
  expect(await run('removePaths')).toMatchObject({ ending: { state: 'superseded' } });
  expect(site.kernel.disks.get('sda').offline).toBe(false);
});

test("its links go although the next volume has its devices' names, and that volume's stay", async ({
  site,
  expect,
}) => {
  const map = site.kernel.attach(A, iscsi(1, 1));
  const encryptedLink = `/dev/disk/by-id/os-brick+dev+${map}`;
  site.kernel.files.set(encryptedLink, `/dev/${map}`);
  site.kernel.files.set(`/dev/disk/by-id/scsi-${A}`, '../../sda');
  const run = site.stepwise([{ wwid: A, encryptedLink }]);
  await run('inspect', 'flush', 'removePaths');
  expect(site.kernel.attach(B, iscsi(2, 1))).toBe(map);
  expect([...site.kernel.files.keys()]).toEqual([]);
  site.kernel.files.set(encryptedLink, `/dev/${map}`);
  expect(await run('logout')).toMatchObject({ ending: { outcome: 'detached' } });
  expect([...site.kernel.files.keys()]).toEqual([encryptedLink]);
});

test('scan calls a connected volume cleanable once its target has dropped every path', async ({ site, expect }) => {
  site.kernel.attach(A, iscsi(1));
  await site.connect(volumeId, A, instance);
  site.kernel.unexport(A, iscsi(1, 1));
  expect(await scanHost(site.host)).toMatchObject([{ kind: 'lun-gone', cleanable: false }]);
  site.kernel.unexport(A);
  expect(await scanHost(site.host)).toMatchObject([{ kind: 'lun-gone', cleanable: true }]);
  expect(await site.detach([{ wwid: A }], { leftoversOnly: true })).toMatchObject([{ outcome: 'detached' }]);
  expect(site.kernel.disksOf(A)).toEqual([]);
});
