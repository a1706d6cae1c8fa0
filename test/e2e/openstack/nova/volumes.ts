// The kinds of volume that need care.
import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import type { Cloud } from './cloud.ts';
import { cinderVolume } from './compute.ts';

export function volumeCases(cloud: () => Cloud) {
  describe.concurrent('kinds of volume', () => {
    test('a multiattach volume goes with its last server, even when two go at once', async () => {
      const { nova, boot, record, expectWhole, expectGone } = cloud();
      const { server: first, disk } = await boot({ multiattach: true });
      const others = [nova.server(), nova.server()];
      for (const other of others) await other.run('boot', { volumes: [cinderVolume(disk, { multiattach: true })] });

      await first.run('delete');
      await expectWhole(disk);
      expect(Object.keys((await record(disk)).instances)).toEqual(others.map(({ id }) => id));
      await Promise.all(others.map((other) => other.run('delete')));
      await expectGone(disk);
    });

    test('a dm-crypt volume loses its mapping and its link', async () => {
      const { guest, rig, boot, mapOf, expectGone } = cloud();
      const { server, disk } = await boot({ encryption: 'plain' });
      const { name } = await mapOf(disk);
      const link = `/dev/disk/by-id/os-brick+dev+${name}`;
      const above = async () => (await rig.observe()).maps.filter(({ slaves }) => slaves.includes(name));
      expect(await above()).toMatchObject([{ uuid: expect.stringMatching(/^CRYPT-/) }]);
      expect(await guest.sh(`readlink ${link}`)).toContain('crypt');

      await server.run('detach', { volume: disk.id });
      await expectGone(disk);
      // The LUKS case may have been given this dm-N since, but its link leads to no dm-crypt mapping.
      expect(await guest.sh(`readlink ${link} || true`)).not.toContain('crypt');
    });

    test("a LUKS volume keeps libvirt's secret over a reboot, and loses it with its devices", async () => {
      const { nova, boot, expectGone } = cloud();
      const { server, disk } = await boot({ encryption: 'luks' });
      await server.run('reboot');
      expect(await nova.run('secrets')).toContain(disk.id);
      await server.run('delete');
      await expectGone(disk);
      expect(await nova.run('secrets')).not.toContain(disk.id);
    });

    test('a volume that stock Nova attached is detached by its address', async () => {
      const { boot, expectGone, record } = cloud();
      const { server, disk } = await boot({ stock: true });
      await server.run('delete');
      await expectGone(disk);
      expect(await record(disk)).toMatchObject({ wwid: disk.wwid, state: 'detached' });
    });

    test("a rollback that brings the source's LUN numbers leaves another server's disk alone", async () => {
      const { nova, boot, expectWhole } = cloud();
      const { server, disk } = await boot();
      const migrating = nova.server();
      await migrating.run('reserve', { volumes: [cinderVolume({ ...disk, id: randomUUID() })] });
      await migrating.run('roll_back_migration');
      await expectWhole(disk);
      expect(await server.run('read_disk')).toBe(512);
    });

    test('other volume types go to the stock code', async () => {
      const { guest, nova, workflowsOf } = cloud();
      const [server, id] = [nova.server(), randomUUID()];
      const connectionInfo = { driver_volume_type: 'local', data: { device_path: '/dev/zero' } };
      await server.run('boot', { volumes: [{ id, connectionInfo }] });
      await server.run('delete');
      await guest.sh(`test ! -e /var/lib/unmoor/host/volumes/${id}.json`);
      expect(await workflowsOf(server)).toEqual([]);
    });
  });
}
