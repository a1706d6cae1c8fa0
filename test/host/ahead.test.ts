// What a detach that runs ahead reads only once, and when it must look again.
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { cpSync, renameSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunbookStep } from '../../src/host/detach/detach-steps.ts';
import { lockWithin } from '../../src/host/detach/fence.ts';
import { snapshotOf } from '../../src/host/topology/snapshot.ts';
import type { AheadOptions } from '../../src/nova-hook/run-ahead.ts';
import { domainXml, iscsi, type PlainHost, wwidOf } from '../support/plain-host.ts';
import { blockedBy, serialTest as test } from './fixture.ts';

const DETACHED = { state: 'done', outcome: 'detached' };

/** Counts the locks taken, the searches for openers, and the reads of this disk's identity. */
function counted({ host: { machine }, devices }: PlainHost, bystander: string) {
  const counts = { locks: 0, searches: 0, reads: 0 };
  const [{ tryLock, files }, { users }] = [machine, devices];
  machine.tryLock = (paths) => {
    counts.locks++;
    return tryLock(paths);
  };
  devices.users = (...call) => {
    counts.searches++;
    return users(...call);
  };
  machine.files = async () => {
    const real = await files();
    const read = (path: string) => {
      if (path === `/sys/block/${bystander}/device/vpd_pg83`) counts.reads++;
      return real.read(path);
    };
    return { ...real, read };
  };
  return counts;
}

/** Does `race` once, just before the step. */
function before(victim: RunbookStep, race: () => unknown): AheadOptions['around'] {
  let raced = false;
  return async (step, _job, run) => {
    if (step === victim && !raced) {
      raced = true;
      await race();
    }
    return run();
  };
}

/** The clock stands still, so that a busy machine does not make a survey too old. */
async function withinASecond<T>(work: () => Promise<T>) {
  const { now } = performance;
  const frozen = performance.now();
  performance.now = () => frozen;
  return work().finally(() => {
    performance.now = now;
  });
}

test('a plain detach takes one hold and makes one survey', async ({ site, expect }) => {
  for (const lun of [1, 2]) site.kernel.attach(wwidOf(lun), iscsi(lun));
  const counts = counted(site, site.kernel.disksOf(wwidOf(2))[0].name);
  const items = await withinASecond(() => site.detach([{ volumeId: randomUUID(), wwid: wwidOf(1) }]));
  expect([items, site.kernel.disksOf(wwidOf(1))]).toMatchObject([[DETACHED], []]);
  // Every disk is identified at the start, and again at the end.
  expect(counts).toEqual({ locks: 1, searches: 1, reads: 2 });
});

test('a volume with a dead path is surveyed again before its paths go', async ({ site, expect }) => {
  site.kernel.attach(wwidOf(1), iscsi(1));
  site.kernel.cutPortals.add('192.0.2.1:3260');
  const counts = counted(site, '');
  expect(await withinASecond(() => site.detach([{ wwid: wwidOf(1) }]))).toMatchObject([DETACHED]);
  expect(counts.searches).toBe(2);
});

test("a path that gains a layer after the flush's survey is not taken on its word", async ({ site, expect }) => {
  const { kernel, devices } = site;
  kernel.attach(wwidOf(1), iscsi(1));
  const { deleteDisk } = devices;
  const heldWhenAsked: string[] = [];
  devices.deleteDisk = (disk, options) => {
    if (kernel.mappings.size > 0) heldWhenAsked.push(disk.name);
    return deleteDisk(disk, options);
  };
  const race = before('removePaths', () => kernel.addMapping('crypt-1', 'CRYPT-1', ['sda']));
  expect(await withinASecond(() => site.detach([{ wwid: wwidOf(1) }], {}, race))).toMatchObject([DETACHED]);
  expect(heldWhenAsked).toEqual([]);
});

test('a survey that is over a second old does not hide an opener', async ({ site, expect }) => {
  site.kernel.attach(wwidOf(1), iscsi(1));
  const race = before('removePaths', () => sleep(1100).then(() => site.kernel.open('sda')));
  expect(await site.detach([{ wwid: wwidOf(1) }], {}, race)).toMatchObject(blockedBy('in-use'));
  expect(site.kernel.disks.size).toBe(2);
});

test('a volume that meets a blocker is not kept locked', async ({ site, expect }) => {
  const [volumeId, wwid] = [randomUUID(), wwidOf(1)];
  site.kernel.open(site.kernel.attach(wwid, iscsi(1)));
  expect(await site.detach([{ volumeId, wwid }])).toMatchObject(blockedBy('in-use'));
  expect(await lockWithin(site.host, site.host.records.lockFiles(volumeId, wwid), 10_000)).toBeDefined();
});

test('a volume stays locked after it is reported gone, until multipathd has dropped its paths', async ({
  site,
  expect,
}) => {
  const { host, kernel, devices } = site;
  const [volumeId, wwid] = [randomUUID(), wwidOf(1)];
  for (const lun of [1, 2]) kernel.attach(wwidOf(lun), iscsi(lun));
  const events = new EventEmitter();
  const [gone, caughtUp] = [once(events, 'gone'), once(events, 'caught up')];
  const { multipathd } = devices;
  devices.multipathd = (command) => caughtUp.then(() => multipathd(command));
  const ending = site.detach([{ volumeId, wwid }], {}, (_step, _job, run) => run(() => void events.emit('gone')));
  await gone;
  expect(kernel.disksOf(wwid)).toEqual([]);
  expect(await lockWithin(host, host.records.lockFiles(volumeId, wwid), 100)).toBeUndefined();
  events.emit('caught up');
  expect(await ending).toMatchObject([DETACHED]);
});

test('callers that wait together share a snapshot, and a later caller gets its own', async ({ site, expect }) => {
  const [first, second] = await Promise.all([snapshotOf(site.host), snapshotOf(site.host)]);
  expect([second === first, first.wwids()]).toEqual([true, []]);
  site.kernel.attach(wwidOf(1), iscsi(1));
  expect((await snapshotOf(site.host)).wwids()).toEqual([wwidOf(1)]);
});

test('a domain file that is rewritten at the same size is read anew', async ({ site, expect }) => {
  const [first, second] = [1, 2].map((lun) => ({ volumeId: randomUUID(), wwid: wwidOf(lun), lun }));
  for (const { wwid, lun } of [first, second]) site.kernel.attach(wwid, iscsi(lun));
  const other = randomUUID();
  const define = (serial: string) =>
    site.kernel.files.set('/etc/libvirt/qemu/other.xml', domainXml(other, serial, '/dev/dm-99'));
  define(first.volumeId);
  expect(await site.detach([first])).toMatchObject(blockedBy('other-instance'));
  define(second.volumeId);
  expect(await site.detach([second])).toMatchObject(blockedBy('other-instance'));
  expect(await site.detach([first])).toMatchObject([DETACHED]);
});

test('a state directory that is replaced under a running worker is read anew', async ({ site, expect }) => {
  const [volumeId, { records }] = [randomUUID(), site.host];
  await site.connect(volumeId, wwidOf(1), randomUUID());
  cpSync(records.dir, `${records.dir}.copy`, { recursive: true, verbatimSymlinks: true });
  await site.connect(volumeId, wwidOf(1), randomUUID());
  expect(records.byVolume(volumeId)).toMatchObject({ generation: 2 });
  renameSync(records.dir, `${records.dir}.old`);
  renameSync(`${records.dir}.copy`, records.dir);
  expect(records.byVolume(volumeId)).toMatchObject({ generation: 1 });
});
