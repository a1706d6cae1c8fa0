// Force: the opener is cut off, and can neither hang nor reach whoever comes next.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { pathsFail } from './dead-paths.ts';
import { alone, scenario } from './scenario.ts';
import { devicesOf, eventually, newVolume } from './volumes.ts';

const FORCE = ['--force', '--wait', '120'];

export const quarantine = [
  scenario('LP 2012251: force flushes, cuts the opener off, and says what is left', async (stage) => {
    const { ports, a } = await stage.pair();
    const opener = await stage.rig.open(a.device);
    await opener.write('last words');
    const message = expect.stringContaining(`pid ${opener.pid}`);
    expect(await stage.detach([a], FORCE)).toMatchObject({
      exitCode: 0,
      items: [{ outcome: 'quarantined', writesLost: false, message }],
    });
    expect(await stage.rig.stored(a.wwid)).toBe('last words');
    expect(await devicesOf(stage.rig, a)).toMatchObject({ disks: [], map: { slaves: [], suspended: false } });

    await stage.rig.unmap(a.wwid);
    const c = await newVolume(stage.rig, ports, 1);
    await opener.write('too late');
    expect([await opener.fsync(), await opener.read()]).toEqual(['EIO', 'EIO']);
    await opener.release();
    await eventually(() => stage.expectGone(a));
    expect(await stage.rig.stored(c.wwid)).toBe('');
    expect(await stage.detach([a])).toMatchObject({ exitCode: 0 });
    await stage.expectWorking(c);
  }),

  scenario('a rescan does not bring a quarantined map back to life under its opener', async (stage) => {
    const { ports, a } = await stage.pair();
    const opener = await stage.rig.open(a.device);
    const work = await stage.start([a]);
    await work.blocksOn('in-use');
    const forced = await stage.deployment.json(['force', work.id, '--reason', 'the guest is gone']);
    expect(forced.exitCode).toBe(0);
    await work.ends({ outcome: 'quarantined' });

    await stage.rig.rescan(ports);
    const known = async () => (await stage.rig.daemonPaths()).filter(({ wwid }) => wwid === a.wwid);
    await eventually(async () => expect(await known()).toHaveLength(2));
    await stage.rig.settle([a.device, ...(await devicesOf(stage.rig, a)).disks]);
    expect(await opener.read()).toBe('EIO');
    expect((await devicesOf(stage.rig, a)).map?.slaves).toEqual([]);
  }),

  alone('trident 812: force fails queued writes, says that they are lost, and leaves no task stuck', async (stage) => {
    const [{ ports, a: cut }, { a: unmapped }] = await Promise.all([stage.lone(), stage.lone()]);
    const openers = await Promise.all([cut, unmapped].map(({ device }) => stage.rig.open(device)));
    await Promise.all([stage.rig.cut(ports), stage.rig.unmap(unmapped.wwid)]);
    await pathsFail(stage, cut, 2);
    for (const opener of openers) await opener.write('lost words');
    const synced = Promise.all(openers.map((opener) => opener.fsync()));

    const work = await stage.start([cut, unmapped]);
    for (const volume of [cut, unmapped]) await work.reaches({ blocker: { code: 'no-usable-path' } }, volume);
    await work.handle.signal('force', 'the array is gone');
    await work.ends({ outcome: 'quarantined', writesLost: true });
    expect(await synced).not.toContain('ok');
    await eventually(async () => expect(await stage.rig.stuckTasks()).toEqual([]));
    for (const opener of openers) await opener.release();
    await eventually(() => stage.expectGone(cut, unmapped));
  }),

  scenario('force flushes a disk with no map before it takes it from its opener', async (stage) => {
    const { a } = await stage.lone({ policy: 'blacklisted' });
    const opener = await stage.rig.open(a.disks[1]);
    await opener.write('last words');
    expect(await stage.detach([a], FORCE)).toMatchObject({ items: [{ outcome: 'quarantined', writesLost: false }] });
    await stage.expectGone(a);
    expect([await stage.rig.stored(a.wwid), await opener.read()]).toEqual(['last words', 'EOF']);
  }),

  scenario('a quarantined stack goes with its last user', async (stage) => {
    const { a } = await stage.lone();
    const mount = await stage.rig.mount(await stage.rig.encrypt(a.device));
    expect(await stage.detach([a], FORCE)).toMatchObject({ items: [{ outcome: 'quarantined', writesLost: false }] });
    expect((await devicesOf(stage.rig, a)).disks).toEqual([]);
    await mount.release();
    await eventually(() => stage.expectGone(a));
  }),

  scenario("force does not override another instance's use", async (stage) => {
    const { a } = await stage.lone();
    const other = randomUUID();
    await stage.recordConnect(a, other);
    const work = await stage.start([a], { instance: randomUUID(), force: { reason: 'in a hurry', by: 'scenario' } });
    await work.blocksOn('other-instance', other);
    await stage.expectWorking(a);
  }),
];
