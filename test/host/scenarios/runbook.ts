// The plain detach: its order, its sessions, and a map that is in use.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { STEPS } from './gates.ts';
import { at } from './rig.ts';
import { alone, scenario } from './scenario.ts';
import { attach, domainXml, eventually, exportVolume, loggedIn, newVolume } from './volumes.ts';

export const runbook = [
  scenario('the last LUN goes map first, then paths, then sessions and node records', async (stage) => {
    const { ports, a } = await stage.lone();
    const { sessions } = await stage.loginsTo(ports);
    const removals = await stage.watchRemovals([a.device, ...a.disks, ...sessions]);

    const { workflows } = await stage.detachByCommand([a]);
    await stage.expectLoggedOut(ports);
    const order = await removals();
    expect([order[0], order.slice(1, 3).sort(), order.slice(3).sort()]).toEqual([
      a.device,
      a.disks.toSorted(),
      sessions.toSorted(),
    ]);
    expect([...new Set(await stage.deployment.completedSteps(workflows[0].workflowId))]).toEqual(
      expect.arrayContaining([...STEPS]),
    );
    expect(await stage.detach([a])).toMatchObject({ exitCode: 0, items: [{ outcome: 'already-gone' }] });
  }),

  scenario('a volume that was never attached is already gone', async ({ rig, detach }) => {
    const a = await exportVolume(rig, at(await rig.iscsiTarget(), 1));
    expect(await detach([a])).toMatchObject({ exitCode: 0, items: [{ outcome: 'already-gone' }] });
  }),

  scenario(
    'LP 1663936, LP 1502999: a briefly busy map is waited for, and its buffered writes arrive',
    async (stage) => {
      const { a, b } = await stage.pair();
      const opener = await stage.rig.open(a.device);
      await opener.write('last words');
      expect(await stage.rig.stored(a.wwid)).toBe('');
      const removals = await stage.watchRemovals([a.device, ...a.disks]);

      const work = await stage.start([a]);
      await work.reaches({ blocker: { code: 'in-use' } });
      await opener.release();
      await work.ends();
      await stage.expectGone(a);
      expect(await stage.rig.stored(a.wwid)).toBe('last words');
      expect((await removals())[0]).toBe(a.device);
      await stage.expectWorking(b);
    },
  ),

  ...(['iSCSI', 'FC'] as const).map((transport) =>
    scenario(
      `LP 1663936, ${transport}: a map that stays busy is blocked, names its opener and keeps its paths`,
      async (stage) => {
        const a = await stage.volumeOn(transport);
        const opener = await stage.rig.open(a.device);
        const work = await stage.start([a]);
        await work.blocksOn('in-use', `${opener.command} (pid ${opener.pid})`);
        expect(await stage.detach([a], [])).toMatchObject({ exitCode: 3, workflows: [{ workflowId: work.id }] });

        const flushes = async () => (await stage.deployment.completedSteps(work.id)).filter((step) => step === 'flush');
        const before = await flushes();
        await work.handle.signal('retry');
        await eventually(async () => expect((await flushes()).length).toBeGreaterThan(before.length));
        await stage.expectWorking(a);

        await opener.release();
        await work.ends();
        await stage.expectGone(a);
      },
    ),
  ),

  scenario('a blocked volume holds up no other of its request', async (stage) => {
    const { ports, a, b } = await stage.pair();
    const opener = await stage.rig.open(a.device);
    const work = await stage.start([a, b]);
    await work.reaches({ state: 'done' }, b);
    await stage.expectGone(b);
    await stage.expectUntouched(a);
    await opener.release();
    await work.ends();
    await stage.expectLoggedOut(ports);
  }),

  scenario("LP 1587256: sessions with another LUN stay, and that LUN's I/O sees no error", async (stage) => {
    const { ports, a, b } = await stage.pair();
    const before = await stage.loginsTo(ports);
    const guest = await stage.rig.open(b.device);
    const io = stage.repeat(async () => {
      const text = randomUUID();
      await guest.write(text);
      expect([await guest.fsync(), await guest.read()]).toEqual(['ok', text]);
    });
    await stage.detachCleanly([a]);
    await io.release();
    expect(await stage.loginsTo(ports)).toEqual(before);
  }),

  scenario('LP 1382440: another target on the same portals keeps its sessions and node records', async (stage) => {
    const { ports, a } = await stage.lone();
    const others = await loggedIn(stage.rig, { sharing: ports });
    const b = await newVolume(stage.rig, others, 1);
    const before = await stage.loginsTo(others);
    await stage.detachCleanly([a]);
    await stage.expectLoggedOut(ports);
    expect(await stage.loginsTo(others)).toEqual(before);
    await stage.expectWorking(b);
  }),

  scenario("LP 1947370: a LUN that is scanned in under os-brick's lock keeps the sessions", async (stage) => {
    const { ports, a } = await stage.lone();
    const before = await stage.loginsTo(ports);
    const exported = await exportVolume(stage.rig, at(ports, 2));
    const lock = await stage.rig.holdBrickLock();
    const work = await stage.start([a]);
    await work.reaches({ blocker: { code: 'os-brick-busy' } });
    const b = await attach(stage.rig, exported);
    await lock.release();

    await work.ends();
    await stage.expectGone(a);
    expect(await stage.loginsTo(ports)).toEqual(before);
    await stage.expectWorking(b);
  }),

  scenario('LP 1324670: a node record that fails to delete is tried again', async (stage) => {
    const { ports, a } = await stage.lone();
    const hasFailed = await stage.rig.failNodeDelete(ports[0].iqn);
    await stage.detachCleanly([a]);
    expect(await hasFailed()).toBe(true);
    await stage.expectLoggedOut(ports);
  }),

  alone(
    'LP 1924652: after a burst of removals multipathd has dropped every path, so all attach again',
    async (stage) => {
      const ports = await loggedIn(stage.rig, { portals: 1 });
      const luns = Array.from({ length: 21 }, (_, index) => index + 1);
      const [, ...volumes] = await Promise.all(luns.map((lun) => newVolume(stage.rig, ports, lun)));
      await stage.detachCleanly(volumes);
      const again = await Promise.all(volumes.map((volume) => attach(stage.rig, volume)));
      await stage.expectWorking(again[19]);
    },
  ),

  scenario('an instance alone is enough: its volumes are found in the records and in its domain', async (stage) => {
    const { ports, a, b } = await stage.pair();
    const stranger = await newVolume(stage.rig, ports, 3);
    const instance = randomUUID();
    await stage.recordConnect(a, instance);
    await stage.rig.defineDomain(instance, domainXml(instance, b), 'running');
    const result = await stage.detach([], [instance, '--wait', '120']);
    expect(result).toMatchObject({ exitCode: 0, items: [{ outcome: 'detached' }, { outcome: 'detached' }] });
    await stage.expectGone(a, b);
    await stage.expectUntouched(stranger);
  }),

  scenario("repeating an instance's blocked detach also takes a volume that was attached since", async (stage) => {
    const { a, b } = await stage.pair();
    const instance = randomUUID();
    await stage.recordConnect(a, instance);
    const opener = await stage.rig.open(a.device);
    const first = await stage.start([], { instance });
    await first.reaches({ state: 'blocked' }, a);
    await stage.recordConnect(b, instance);

    const items = [{ workflowId: first.id, state: 'blocked' }, { outcome: 'detached' }];
    expect(await stage.detach([], [instance])).toMatchObject({ exitCode: 3, items });
    await stage.expectGone(b);
    await opener.release();
    await first.reaches({ outcome: 'detached' }, a);
  }),

  scenario('--dry-run names the devices, the blocker and the steps, and changes nothing', async (stage) => {
    const { ports, a, b } = await stage.pair();
    const before = await stage.loginsTo(ports);
    const opener = await stage.rig.open(a.device);
    const printed = JSON.stringify(await stage.detach([a, b], ['--dry-run']));
    const steps = [`remove ${b.device} `, ...b.disks.map((disk) => `delete ${disk}`), `log out of ${ports[0].iqn}`];
    for (const words of [a.device, ...a.disks, `pid ${opener.pid}`, ...steps]) expect(printed).toContain(words);
    await stage.expectUntouched(a);
    await stage.expectUntouched(b);
    expect(await stage.loginsTo(ports)).toEqual(before);
  }),
];
