// LUN numbers are reused, and the old disks then lead to the next tenant's volume.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import type { Rig } from './rig.ts';
import { eitherWay, scenario } from './scenario.ts';
import { devicesOf, domainXml, exportVolume, newVolume, type Volume } from './volumes.ts';

/** Unmaps the volume with no clean-up on the host, and gives its LUN number to a blank one. */
async function reassign(rig: Rig, { wwid, addresses }: Volume, where = addresses) {
  await rig.unmap(wwid, where);
  return exportVolume(rig, where);
}

export const reuse = [
  scenario("CVE-2023-2088: stale disks and their map are removed, and the next tenant's bytes stay", async (stage) => {
    const { a, b } = await stage.pair();
    const instance = randomUUID();
    await stage.recordConnect(a, instance);
    // Its domain keeps the sweep away.
    await stage.rig.defineDomain(instance, domainXml(instance, a), 'shut off');
    const c = await reassign(stage.rig, a);
    const result = await stage.detach([a], [instance, '--wait', '120']);
    expect(result).toMatchObject({ exitCode: 0, items: [{ outcome: 'detached', wwid: a.wwid }] });
    await stage.expectGone(a);
    expect(await stage.rig.stored(c.wwid)).toBe('');
    await stage.expectWorking(b);
  }),

  scenario('LP 1813609: dirty pages are not flushed through paths whose cached identity is stale', async (stage) => {
    const { a } = await stage.lone();
    const opener = await stage.rig.open(a.device);
    await opener.write("A's secret");
    const c = await reassign(stage.rig, a);
    expect((await devicesOf(stage.rig, a)).disks).toEqual(a.disks);

    const work = await stage.start([a]);
    await work.blocksOn('no-usable-path', 'another volume');
    await work.handle.signal('force', 'the LUN was reassigned');
    await work.ends({ outcome: 'quarantined', writesLost: true });
    expect(await opener.fsync()).toBe('EIO');
    await opener.release();
    expect(await stage.rig.stored(c.wwid)).toBe('');
  }),

  scenario('pages left dirty under a layer or on a path never reach the next tenant', async (stage) => {
    const { a } = await stage.lone();
    await stage.rig.encrypt(a.device);
    for (const device of [a.device, a.disks[0]]) {
      const opener = await stage.rig.open(device);
      await opener.write("A's secret");
      await opener.release();
    }
    const c = await reassign(stage.rig, a);
    await stage.detachCleanly([a]);
    expect(await stage.rig.stored(c.wwid)).toBe('');
  }),

  scenario('with one path reassigned, writes are flushed through the other alone', async (stage) => {
    const { a } = await stage.lone();
    const opener = await stage.rig.open(a.device);
    await opener.write("A's secret");
    const c = await reassign(stage.rig, a, [a.addresses[0]]);
    const result = await stage.detach([a], ['--force', '--wait', '120']);
    expect(result).toMatchObject({ exitCode: 0, items: [{ outcome: 'quarantined', writesLost: false }] });
    await opener.release();
    expect([await stage.rig.stored(a.wwid), await stage.rig.stored(c.wwid)]).toEqual(["A's secret", '']);
  }),

  scenario('LP 1813609: a replayed detach leaves the volume that now has its LUN number', async (stage) => {
    const { ports, a } = await stage.pair();
    await stage.detachCleanly([a]);
    await stage.rig.unmap(a.wwid);
    const c = await newVolume(stage.rig, ports, 1);
    expect(await stage.detach([a])).toMatchObject({ exitCode: 0, items: [{ outcome: 'already-gone' }] });
    await stage.expectWorking(c);
  }),

  scenario('a late detach of a volume that the host never recorded leaves its recorded successor', async (stage) => {
    const { a: c } = await stage.lone();
    await stage.recordConnect(c, randomUUID());
    const late = { ...c, id: randomUUID() };
    expect(await stage.detach([late])).toMatchObject({ exitCode: 0, items: [{ outcome: 'already-gone' }] });
    await stage.expectWorking(c);
  }),

  ...eitherWay('a volume that takes the LUN number between two steps is left alone', async (stage) => {
    const { ports, a } = await stage.pair();
    const gate = stage.shut(a, 'before removePaths');
    const work = await stage.start([a]);
    await gate.reached();
    await stage.rig.deleteDisks(a.disks);
    await stage.rig.unmap(a.wwid);
    const c = await newVolume(stage.rig, ports, 1);
    await gate.release();
    await work.ends();
    await stage.expectWorking(c);
  }),
];
