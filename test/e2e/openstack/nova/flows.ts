// Each of Nova's operations, with its volume free and with its volume held open on the host.
import { describe, expect, test } from 'vitest';
import { devicesOf, type Volume } from '../../../host/scenarios/volumes.ts';
import type { Cloud } from './cloud.ts';
import { cinderVolume } from './compute.ts';

export function flowCases(cloud: () => Cloud) {
  async function expectQuarantined(disk: Volume, holder: Awaited<ReturnType<Cloud['hold']>>) {
    const { rig, untilGone } = cloud();
    expect(await devicesOf(rig, disk)).toMatchObject({ disks: [], map: { alias: `unmoor-quarantine-${disk.wwid}` } });
    expect(await holder.read()).toBe('EIO');
    await holder.release();
    await untilGone(disk);
  }

  describe.concurrent('where Nova can be stopped', () => {
    test('a delete takes all of the volumes in one workflow, with the domain still defined', async () => {
      const { nova, rig, volume, expectGone, ended, workflowsOf, deployment, services } = cloud();
      const chap = { data: { discovery_auth_password: 'chap-secret' } };
      const disks = [await volume(await rig.iscsiTarget()), await volume()];
      const server = nova.server();
      await server.run('boot', { volumes: disks.map((disk) => cinderVolume(disk, chap)) });
      await server.run('delete');

      for (const disk of disks) await expectGone(disk);
      expect(disks.map(nova.hasUnmapped)).toEqual([true, true]);
      expect((await rig.observe()).sessions.map(({ iqn }) => iqn)).not.toContain(disks[0].addresses[0].iqn);
      expect((await ended(server)).map(({ wwid }) => wwid)).toEqual(disks.map(({ wwid }) => wwid));
      const [{ workflowId }, ...others] = await workflowsOf(server);
      expect(others).toEqual([]);
      const [started] = (await deployment.client.workflow.getHandle(workflowId).fetchHistory()).events;
      const input = Buffer.from(started.workflowExecutionStartedEventAttributes.input.payloads[0].data).toString();
      expect(input).toContain('"requestId":"req-');
      expect(input + services.worker.log()).not.toContain('chap-secret');
    });

    test.for([
      ['detach', 'openstack server remove volume'],
      ['delete', 'openstack server delete'],
      ['shelve', 'openstack server shelve --offload'],
      ['revert_resize', 'openstack server reboot --hard'],
    ])('a blocked %s leaves the array mapped, and succeeds when repeated', async ([op, command]) => {
      const { nova, boot, hold, expectWhole, expectGone, ended } = cloud();
      const { server, disk } = await boot();
      const holder = await hold(disk);
      const args = op === 'detach' ? { volume: disk.id } : {};

      await expect(server.run(op, args)).rejects.toThrow(
        new RegExp(`DetachFailed.*${holder.pid}.*${command} ${server.id}`),
      );
      expect(nova.hasUnmapped(disk)).toBe(false);
      await expectWhole(disk);

      await holder.release();
      expect(await ended(server)).toMatchObject([{ state: 'done' }]);
      await server.run(op, args);
      await expectGone(disk);
      expect(nova.hasUnmapped(disk)).toBe(true);
    });

    test('a blocked refresh of an attachment fails, and quarantines nothing', async () => {
      const { boot, hold, expectWhole, untilGone } = cloud();
      const { server, disk } = await boot();
      const holder = await hold(disk);
      await server.run('stop');
      await expect(server.run('refresh', { volume: disk.id })).rejects.toThrow(/DetachFailed.*nova-manage/);
      await expectWhole(disk);
      await holder.release();
      await untilGone(disk);
    });

    test("a surprise in the hook fails a delete, though Nova's loop ignores exceptions", async () => {
      const { nova, boot, expectWhole } = cloud();
      const { server, disk } = await boot();
      await expect(server.run('delete_with_a_surprise')).rejects.toThrow('surprise');
      expect(nova.hasUnmapped(disk)).toBe(false);
      await expectWhole(disk);
    });

    test('a blocked rebuild leaves the array mapped, and has its disk back when repeated', async () => {
      const { nova, boot, hold, expectWhole, ended } = cloud();
      const { server, disk } = await boot();
      const holder = await hold(disk);
      await expect(server.run('rebuild')).rejects.toThrow(`openstack server rebuild ${server.id}`);
      expect(nova.hasUnmapped(disk)).toBe(false);
      await expectWhole(disk);

      await holder.release();
      expect(await ended(server)).toMatchObject([{ state: 'done' }]);
      await server.run('rebuild');
      expect(await server.run('read_disk')).toBe(512);
    });

    test('a blocked resize leaves the array mapped, and goes through after a reboot', async () => {
      const { nova, boot, hold, expectGone } = cloud();
      const { server, disk } = await boot();
      const holder = await hold(disk);
      await expect(server.run('resize')).rejects.toThrow('DetachFailed');
      expect(nova.hasUnmapped(disk)).toBe(false);

      await holder.release();
      await server.run('reboot');
      await server.run('resize');
      await expectGone(disk);
    });
  });

  describe.concurrent('where nothing is unmapped', () => {
    test('a hard reboot carries on past a holder, and the late workflow leaves its disk alone', async () => {
      const { boot, hold, expectWhole, ended } = cloud();
      const { server, disk } = await boot();
      const holder = await hold(disk);
      await server.run('reboot');
      expect(await server.run('read_disk')).toBe(512);
      // With the guest stopped too, only the record's generation protects the disk.
      await server.run('stop');
      await holder.release();

      expect(await ended(server)).toMatchObject([{ state: 'superseded' }]);
      await expectWhole(disk);
      await server.run('start');
      expect(await server.run('read_disk')).toBe(512);
    });
  });

  describe.concurrent('where Nova unmaps regardless', () => {
    test.for(['migrate_away', 'roll_back_migration', 'start_after_evacuation', 'reap'])(
      '%s quarantines a held volume and raises nothing',
      async (op) => {
        const { rig, boot, hold } = cloud();
        const { server, disk } = await boot();
        const holder = await hold(disk);
        const stillMapped = op.includes('migrat');
        if (stillMapped) await holder.write('last words');
        else await rig.unmap(disk.wwid);

        await server.run(op);
        if (stillMapped) expect(await rig.stored(disk.wwid)).toBe('last words');
        await expectQuarantined(disk, holder);
      },
    );

    /** Connects a volume for a server that then lets it go, and holds it: Nova's next connect finds it in use. */
    async function heldVolume() {
      const { boot, hold } = cloud();
      const { server, disk } = await boot();
      const holder = await hold(disk);
      await expect(server.run('detach', { volume: disk.id })).rejects.toThrow('DetachFailed');
      return { server, disk, holder };
    }

    test.for([
      ['the hypervisor', 'libvirtError'],
      ['Cinder', 'Cinder refuses'],
    ])('an attach that %s fails is quarantined, and keeps its own error', async ([who, error]) => {
      const { server, disk, holder } = await heldVolume();
      if (who !== 'Cinder') await server.run('break_hypervisor', { call: 'plug' });
      const attach = server.run('attach', { volume: cinderVolume(disk), cinder_refuses: who === 'Cinder' });
      await expect(attach).rejects.toThrow(error);
      expect(cloud().nova.hasUnmapped(disk)).toBe(true);
      await expectQuarantined(disk, holder);
    });

    test('a failed spawn is quarantined, though Nova disconnects it three times', async () => {
      const { disk, holder } = await heldVolume();
      const { nova } = cloud();
      expect(await nova.server().run('build', { volumes: [cinderVolume(disk)] })).toBe('failed');
      expect(nova.hasUnmapped(disk)).toBe(true);
      await expectQuarantined(disk, holder);
    });

    test('a failed block-device setup, which connected nothing, is unmapped', async () => {
      const { nova, volume, ended } = cloud();
      const [server, disk] = [nova.server(), await volume()];
      expect(await server.run('build', { volumes: [cinderVolume(disk)], setup_fails: true })).toBe('failed');
      expect(await ended(server)).toMatchObject([{ outcome: 'already-gone' }]);
      expect(nova.hasUnmapped(disk)).toBe(true);
    });

    test('a failed unshelve leaves nothing on the host', async () => {
      const { boot, expectGone } = cloud();
      const { server, disk } = await boot();
      await server.run('shelve');
      await server.run('break_hypervisor', { call: 'start' });
      await expect(server.run('unshelve')).rejects.toThrow('libvirtError');
      await expectGone(disk);
    });

    test('a swap quarantines the old volume, which cannot be connected until its holder lets go', async () => {
      const { nova, boot, volume, hold, expectWhole } = cloud();
      const { server, disk } = await boot();
      const [holder, next] = [await hold(disk), await volume()];
      await server.run('swap', { old: disk.id, new: cinderVolume(next) });
      expect([disk, next].map(nova.hasUnmapped)).toEqual([true, false]);
      expect(await server.run('read_disk')).toBe(512);

      const attach = () => server.run('attach', { volume: cinderVolume(disk) });
      await expect(attach()).rejects.toThrow(new RegExp(`VolumeQuarantined.*${holder.pid}`));
      await expectQuarantined(disk, holder);
      await attach();
      await expectWhole(disk);
    });

    test('after Cinder migrates a volume, its id leads to the new device', async () => {
      const { boot, volume, expectGone } = cloud();
      const { server, disk } = await boot();
      const copy = await volume();
      await server.run('swap', { old: disk.id, new: cinderVolume(copy), by_cinder: true });
      await expectGone(disk);
      await server.run('delete');
      await expectGone(copy);
    });
  });
}
