// Until the array unmaps a volume, any rescan brings it back.
import { expect } from 'vitest';
import type { Point } from './gates.ts';
import { at } from './rig.ts';
import { eitherWay, labOnly, scenario } from './scenario.ts';
import { arrived, attach, connectionInfo, eventually, exportVolume, loggedIn, newVolume } from './volumes.ts';

export const rescans = [
  ...eitherWay('a rescan after the paths have gone makes the last LUN loop back before its logout', async (stage) => {
    const { ports, a } = await stage.lone();
    const gate = stage.shut(a, 'before logout');
    const work = await stage.start([a]);
    await gate.reached();
    await stage.rig.rescan(ports);
    const again = await arrived(stage.rig, a);
    const removals = await stage.watchRemovals([again.device, ...again.disks]);
    await gate.release();
    await work.ends();
    await stage.expectGone(a);
    await stage.expectLoggedOut(ports);
    expect((await removals())[0]).toBe(again.device);
  }),

  ...(['before verify', 'before removePaths'] satisfies Point[]).flatMap((point) =>
    eitherWay(`a map that is rebuilt ${point} goes again before any path does`, async (stage) => {
      const { a } = await stage.lone();
      const gate = stage.shut(a, point);
      const work = await stage.start([a]);
      await gate.reached();
      await stage.rig.deleteDisks([a.disks[0]]);
      const again = await attach(stage.rig, a);
      const removals = await stage.watchRemovals([again.device, ...again.disks]);
      await gate.release();
      await work.ends();
      await stage.expectGone(a);
      expect((await removals())[0]).toBe(again.device);
    }),
  ),

  ...eitherWay('the last LUN is detached under a rescan loop', async (stage) => {
    const { ports, a } = await stage.lone();
    const loop = stage.repeat(() => stage.rig.rescan(ports));
    await (await stage.start([a])).ends();
    await loop.release();
    await stage.rig.unmap(a.wwid);
    await eventually(() => stage.expectGone(a));
    await stage.expectLoggedOut(ports);
  }),

  scenario('under a rescan loop, nothing of the volume is left once it is unmapped', async (stage) => {
    const { ports, a, b } = await stage.pair();
    const loop = stage.repeat(() => stage.rig.rescan(ports));
    const gate = stage.shut(a, 'before logout');
    const work = await stage.start([a]);
    await gate.reached();
    await arrived(stage.rig, a);
    await gate.release();
    await stage.rig.unmap(a.wwid);
    await work.ends({ state: 'done' });
    await eventually(() => stage.expectGone(a));
    await loop.release();
    await stage.expectGone(a);
    await stage.expectWorking(b);
  }),

  scenario('LP 1483326: a detach scans nothing, so an earlier one stays done', async (stage) => {
    const { ports, a, b } = await stage.pair();
    const keeper = await newVolume(stage.rig, ports, 3);
    await stage.detachCleanly([a]);
    await stage.detachCleanly([b]);
    await stage.expectGone(a, b);
    await stage.expectWorking(keeper);
  }),

  scenario(
    'kubernetes 90982: what a login brings back stays while exported, and is swept once unmapped',
    async (stage) => {
      const ports = await loggedIn(stage.rig, { scan: 'auto' });
      const volumes = await Promise.all([1, 2, 3].map((lun) => newVolume(stage.rig, ports, lun)));
      await stage.detachCleanly(volumes);
      await stage.rig.login(ports, { scan: 'auto' });
      const [unmapped, reassigned, exported] = await Promise.all(volumes.map((volume) => arrived(stage.rig, volume)));

      for (const { wwid } of [unmapped, reassigned]) await stage.rig.unmap(wwid);
      const c = await exportVolume(stage.rig, reassigned.addresses);
      await eventually(() => stage.expectGone(unmapped, reassigned));
      await stage.expectWorking(exported);
      expect(await stage.rig.stored(c.wwid)).toBe('');
    },
  ),

  labOnly('os-brick attaches LUNs on the sessions of last LUNs that are being detached', async (stage) => {
    const ports = await loggedIn(stage.rig);
    let leaving = await newVolume(stage.rig, ports, 1);
    // Each round lets os-brick in at another point of the detach.
    const points: Point[] = ['before flush', 'before removePaths', 'before logout', 'after logout'];
    for (const [round, point] of points.entries()) {
      const coming = await exportVolume(stage.rig, at(ports, round + 2));
      const gate = stage.shut(leaving, point);
      const work = await (round % 2 === 0 ? stage.start : stage.startAsNova)([leaving]);
      await gate.reached();
      await Promise.all([stage.brickConnect?.(connectionInfo(coming)), gate.release(), work.ends()]);
      await stage.rig.unmap(leaving.wwid);
      await eventually(() => stage.expectGone(leaving));
      leaving = await arrived(stage.rig, coming);
      await stage.expectWorking(leaving);
    }
  }),
];
