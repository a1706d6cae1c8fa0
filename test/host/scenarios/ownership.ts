// Force stops at the host's own disks and at a running guest, and a leftover is whatever nobody owns.
import { randomBytes, randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { alone, scenario } from './scenario.ts';
import { devicesOf, domainXml, eventually, loggedIn, newVolume } from './volumes.ts';

const FORCE = { reason: 'in a hurry', by: 'scenario' };
const unique = (prefix: string) => `${prefix}${randomBytes(4).toString('hex')}`;

export const ownership = [
  scenario("force refuses a mount that is the host's, and cuts off a stray mount of a guest's disk", async (stage) => {
    const { rig } = stage;
    const ports = await loggedIn(rig, { portals: 1 });
    const [instances, inFstab, inUnit, withImages, stray] = await Promise.all(
      [1, 2, 3, 4, 5].map((lun) => newVolume(rig, ports, lun)),
    );
    await rig.mount(instances.device, { mountPoint: '/var/lib/nova/instances' });
    const [instance, guest] = [randomUUID(), randomUUID()];
    // A stale record does not outweigh the host's own set-up.
    await stage.recordConnect(inFstab, instance);
    await rig.declareMount((await rig.mount(inFstab.device)).mountPoint, 'fstab');
    await rig.declareMount((await rig.mount(inUnit.device)).mountPoint, 'unit');
    const image = `${(await rig.mount(withImages.device)).mountPoint}/${guest}/disk`;
    const disk = `<disk type="file"><source file="${image}"/></disk>`;
    await rig.defineDomain(
      guest,
      `<domain><name>guest</name><uuid>${guest}</uuid><devices>${disk}</devices></domain>`,
      'shut off',
    );

    const own = [instances, inFstab, inUnit, withImages];
    await (await stage.start(own, { instance, force: FORCE })).ends({
      state: 'refused',
      blocker: { code: 'host-disk' },
    });
    for (const volume of own) await stage.expectUntouched(volume);

    await stage.recordConnect(stray, instance);
    await rig.mount(stray.device, { mountPoint: unique('/var/lib/rescue') });
    await (await stage.start([stray], { instance, force: FORCE })).ends({ outcome: 'quarantined' });
    expect((await devicesOf(rig, stray)).disks).toEqual([]);
  }),

  scenario("a running guest's disk is refused, forced or not, and no detach waits for a suspend", async (stage) => {
    const [{ a }, instance] = [await stage.lone(), randomUUID()];
    await stage.recordConnect(a, instance);
    const qemu = await stage.rig.open(a.device);
    await stage.rig.defineDomain(instance, domainXml(instance, a), 'running');
    const blocker = { code: 'guest-running', message: expect.stringContaining(`pid ${qemu.pid}`) };

    const plan = await stage.detach([], [instance, '--force', '--dry-run']);
    expect(plan).toMatchObject({ exitCode: 4, volumes: [{ ending: { blocker } }] });
    const forced = await stage.detach([], [instance, '--force', '--wait', '120']);
    expect(forced).toMatchObject({ exitCode: 4, items: [{ state: 'refused', blocker }] });
    await (await stage.start([a], { instance })).ends({ state: 'refused', blocker });
    await stage.expectWorking(a);

    // The hook must still cut off a volume that Nova unmaps regardless.
    const force = { reason: 'the attach failed', by: 'nova-hook (failed-attach)' };
    const volumes = [{ volumeId: a.id, addresses: a.addresses, generation: 1 }];
    await (await stage.start([a], { instance, volumes, force })).ends({ outcome: 'quarantined' });
    expect(await qemu.read()).toBe('EIO');
  }),

  scenario(
    'a volume that Nova unmapped with no disconnect is swept, unless a domain or a user has it',
    async (stage) => {
      const { rig } = stage;
      const ports = await loggedIn(rig);
      const volumes = await Promise.all([0, 1, 2, 3].map((lun) => newVolume(rig, ports, lun)));
      const [abandoned, named, open, halfMapped] = volumes;
      const guest = randomUUID();
      for (const volume of volumes) await stage.recordConnect(volume, volume === named ? guest : randomUUID());
      const domain = await rig.defineDomain(guest, domainXml(guest, named), 'shut off');
      const opener = await rig.open(open.device);
      await rig.unmap(halfMapped.wwid, halfMapped.addresses.slice(0, 1));
      for (const { wwid } of [named, open, abandoned]) await rig.unmap(wwid);

      await eventually(() => stage.expectGone(abandoned));
      for (const volume of [named, open]) await stage.expectUntouched(volume);
      await Promise.all([domain.release(), opener.release()]);
      await eventually(() => stage.expectGone(named, open));
      await stage.expectUntouched(halfMapped);
    },
  ),

  alone('a connect that failed before it had a WWID is swept, though another record is damaged', async (stage) => {
    const { rig } = stage;
    const ports = await loggedIn(rig, { portals: 1 });
    const [failed, damaged, sound] = await Promise.all([1, 2, 3].map((lun) => newVolume(rig, ports, lun)));
    const instance = randomUUID();
    for (const volume of [damaged, sound]) await stage.recordConnect(volume, instance);
    await rig.defineDomain(instance, domainXml(instance, damaged), 'shut off');
    await stage.damageRecord(damaged.id);
    await stage.recordFailedConnect(failed.id, randomUUID());
    await rig.unmap(failed.wwid);
    await eventually(() => stage.expectGone(failed));

    const { findings } = JSON.parse((await stage.runOnHost(['scan'])).stdout);
    const cause = expect.stringMatching(new RegExp(`${damaged.id}|${damaged.wwid}`));
    expect(findings).toContainEqual(expect.objectContaining({ kind: 'damaged-record', wwid: damaged.wwid, cause }));

    const work = await stage.start([], { instance });
    await work.reaches({ outcome: 'detached' }, sound);
    await work.reaches({ state: 'blocked', blocker: { message: cause } }, damaged);
    await stage.expectGone(sound);
    await stage.expectUntouched(damaged);
  }),
];
