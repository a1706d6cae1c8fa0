// Paths that are down, or going down.
import { expect } from 'vitest';
import { alone, scenario } from './scenario.ts';
import type { Stage } from './stage.ts';
import { type Attached, eventually } from './volumes.ts';

/** Waits until the kernel has given up on this many of the volume's paths. */
export function pathsFail({ rig }: Stage, { wwid }: Attached, count: number) {
  return eventually(async () => {
    const dead = (await rig.observe()).disks.filter((disk) => disk.wwid === wwid && disk.state === 'transport-offline');
    expect(dead).toHaveLength(count);
  });
}

export const deadPaths = [
  scenario('LP 1785669: with one path dead, the detach finishes through the other', async (stage) => {
    const { ports, a, b } = await stage.pair();
    await stage.rig.encrypt(a.device);
    await stage.rig.cut([ports[0]]);
    await pathsFail(stage, a, 1);
    const opener = await stage.rig.open(a.device);
    await opener.write('last words');
    await opener.release();
    await stage.detachCleanly([a]);
    expect(await stage.rig.stored(a.wwid)).toBe('last words');
    await stage.expectWorking(b);
  }),

  alone('LP 1794829: a path that has just failed is waited for, asked once, and holds up nobody', async (stage) => {
    const [{ ports, a }, { a: other }] = await Promise.all([stage.lone(), stage.lone()]);
    await stage.rig.cut([ports[0]]);
    const work = await stage.start([a, other]);
    const pestering = stage.repeat(async () => {
      await work.handle.signal('retry').catch(() => undefined);
      const stuck = (await stage.rig.stuckTasks()).filter((command) => command === 'unmoor-agent');
      // One on the dead path, and for a moment one on each of the others.
      expect(stuck.length).toBeLessThanOrEqual(4);
    });
    await work.reaches({ state: 'done' }, other);
    await work.ends();
    await pestering.release();
    await stage.expectGone(a, other);
    await stage.expectLoggedOut(ports);
  }),

  ...(['iSCSI', 'FC'] as const).map((transport) =>
    scenario(`LP 1831621, ${transport}: a first path that is offline is no obstacle`, async (stage) => {
      const a = await stage.volumeOn(transport);
      await stage.rig.setOffline(a.disks[0]);
      await stage.detachCleanly([a]);
    }),
  ),

  scenario('trident 812: with every path dead and writes queued, it is blocked and loses nothing', async (stage) => {
    const [{ ports, a }, { a: other }] = await Promise.all([stage.lone(), stage.lone()]);
    const opener = await stage.rig.open(a.device);
    await stage.rig.cut(ports);
    await pathsFail(stage, a, 2);
    await opener.write('last words');
    const synced = opener.fsync();

    const work = await stage.start([a]);
    await work.blocksOn('no-usable-path', 'no usable path');
    await stage.detachCleanly([other]);
    await stage.expectUntouched(a);
    await stage.rig.restore(ports);
    expect(await synced).toBe('ok');
    await opener.release();
    await work.ends();
    await stage.expectGone(a);
    expect(await stage.rig.stored(a.wwid)).toBe('last words');
  }),

  scenario('with every path dead, pages left dirty under a layer wait for the paths to return', async (stage) => {
    const { ports, a } = await stage.lone();
    await stage.rig.encrypt(a.device);
    const opener = await stage.rig.open(a.device);
    await stage.rig.cut(ports);
    await pathsFail(stage, a, 2);
    await opener.write('last words');
    await opener.release();
    const work = await stage.start([a]);
    await work.blocksOn('no-usable-path');
    await stage.rig.restore(ports);
    await work.ends();
    await stage.expectGone(a);
    expect(await stage.rig.stored(a.wwid)).toBe('last words');
  }),

  scenario('an unused volume whose paths are all dead is removed, with its failed sessions', async (stage) => {
    const { ports, a } = await stage.lone();
    await stage.rig.cut(ports);
    await pathsFail(stage, a, 2);
    await stage.detachCleanly([a]);
    await stage.expectLoggedOut(ports);
  }),
];
