// Targets that answer, and yet take no I/O: a reservation, ALUA standby or unavailable, an unmapped LUN 0.
import { expect } from 'vitest';
import { alone, scenario } from './scenario.ts';
import type { Stage } from './stage.ts';
import { type Attached, arrived, eventually, loggedIn, newVolume } from './volumes.ts';

/** A layer keeps the map open, so that the pages stay dirty. */
async function leaveDirty({ rig }: Stage, { device }: Attached) {
  const opener = await rig.open(device);
  await opener.write('last words');
  await opener.release();
}

/** The last path reserves the volume and then goes, which leaves the others as another host's would be. */
export async function reservedByAnother({ rig }: Stage, volume: Attached) {
  const holder = volume.disks.at(-1) as string;
  await rig.reserve(volume.wwid, holder);
  await rig.deleteDisks([holder]);
  await arrived(rig, { ...volume, addresses: volume.addresses.slice(1) });
}

export const noIo = [
  scenario("under another host's reservation a clean volume goes, and a dirty one only by force", async (stage) => {
    const { a: clean, b: dirty } = await stage.pair();
    await stage.rig.encrypt(dirty.device);
    for (const volume of [clean, dirty]) await reservedByAnother(stage, volume);
    const done = await stage.start([clean]);
    await done.ends();
    expect(await done.reaches({ state: 'done' })).not.toMatchObject({ writesLost: true });

    await leaveDirty(stage, dirty);
    const work = await stage.start([dirty], { origin: { by: 'the requester' } });
    await work.reaches({ blocker: { code: 'flush-failed' } });
    await work.handle.signal('force', { reason: 'the cluster has moved', by: 'the forcer' });
    await work.ends({ state: 'done', writesLost: true });
    await eventually(() => stage.expectGone(clean, dirty));

    const lines = stage.workerLog().split('\n');
    const audit = lines.filter((line) => line.includes(dirty.wwid) && line.includes('"action":"delete '));
    expect(audit.map((line) => JSON.parse(line))).toMatchObject([
      { by: 'the forcer', reason: 'the cluster has moved', requestedBy: 'the requester' },
    ]);
  }),

  scenario('a port that is unavailable is a dead path, so dirty pages wait for it', async (stage) => {
    const { a } = await stage.lone();
    await stage.rig.encrypt(a.device);
    await stage.rig.setAccess(a.wwid, 'unavailable');
    await leaveDirty(stage, a);
    const work = await stage.start([a]);
    await work.blocksOn('no-usable-path', 'is down');
    await stage.rig.setAccess(a.wwid, 'active');
    await work.ends();
    await stage.expectGone(a);
    expect(await stage.rig.stored(a.wwid)).toBe('last words');
  }),

  scenario('on standby ports, a clean stack goes and dirty pages wait', async (stage) => {
    const { a: clean, b: dirty } = await stage.pair();
    for (const { device, wwid } of [clean, dirty]) {
      await stage.rig.settle([await stage.rig.encrypt(device), device]);
      await stage.rig.setAccess(wwid, 'standby');
    }
    await leaveDirty(stage, dirty);
    const work = await stage.start([clean, dirty]);
    await work.reaches({ outcome: 'detached' }, clean);
    await work.reaches({ blocker: { code: expect.stringMatching(/flush-failed|no-usable-path/) } }, dirty);
    await stage.rig.setAccess(dirty.wwid, 'active');
    await work.ends();
    await stage.expectGone(clean, dirty);
    expect(await stage.rig.stored(dirty.wwid)).toBe('last words');
  }),

  alone("a map that only udev's probe is stuck on goes, and the probe is released", async (stage) => {
    const { rig } = stage;
    const ports = await loggedIn(rig);
    // LIO puts a dummy in the place of LUN 0, whose reads end at once.
    const [lunZero, unmapped, standby] = await Promise.all([0, 1, 2].map((lun) => newVolume(rig, ports, lun)));
    for (const { wwid } of [lunZero, unmapped]) await rig.unmap(wwid);
    await rig.setAccess(standby.wwid, 'standby');
    const probes = await Promise.all([unmapped, standby].map(({ device }) => rig.probeOnce(device)));
    await stage.detachCleanly([lunZero, unmapped, standby]);
    await Promise.all(probes.map((probe) => probe.release()));
    expect(await rig.stuckTasks()).not.toContain('blkid');
  }),
];
