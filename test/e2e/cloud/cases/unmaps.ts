// Where Nova has the array unmap a volume that it never disconnects. two-hosts.ts has the evacuation's.
import { beforeAll, expect, test } from 'vitest';
import type { Cloud } from '../cloud.ts';
import { catalog } from '../controller/settings.ts';
import { until } from '../until.ts';

export function unmapsWithoutDisconnect(cloud: () => Cloud) {
  beforeAll(async () => {
    await cloud().frontEnd.addFibreChannel();
    await cloud().create('volume type', '--property volume_backend_name=fc fc');
  });

  test('a reboot drops a volume whose attachment has gone from Cinder', async () => {
    const { host, controller, ...user } = cloud();
    const [server, volume] = await Promise.all([user.createServer(), user.createVolume()]);
    await user.attach(server, volume);
    const [{ id }] = await controller.query(`SELECT id FROM cinder.volume_attachment WHERE volume_id = '${volume.id}'`);
    // Cinder allows this only with a service token, which the `openstack` command cannot send.
    const token = await user.openstack('--os-cloud service token issue --format value --column id');
    const headers = { 'x-auth-token': token, 'x-service-token': token, 'openstack-api-version': 'volume 3.27' };
    const reply = await fetch(`${catalog(controller.ports).volumev3}/attachments/${id}`, { method: 'DELETE', headers });
    expect(reply.status).toBe(200);
    expect((await host.devicesOf(volume)).disks).toHaveLength(2);

    expect(await user.act('reboot --hard', server, 'reboot_instance')).toBe('Success');
    await host.untilGone(volume);
    await user.expectDetached(volume);
    expect(await user.deleteServer(server)).toBe('Success');
  });

  test('an unshelve fails at its second volume', async () => {
    const { host, frontEnd, ...user } = cloud();
    // os-brick would look for a missing iSCSI LUN for seven minutes.
    const [first, second] = await Promise.all([user.createBootVolume(), user.createVolume('--type fc')]);
    const server = await user.createServer(`--volume ${first.id} --block-device uuid=${second.id},source_type=volume`);
    await user.openstack(`server shelve ${server}`);
    await user.serverReaches(server, 'shelved_offloaded');

    frontEnd.withhold(second.device);
    await user.openstack(`server unshelve ${server}`);
    await until(async () => expect((await host.devicesOf(first)).map).toBeDefined());
    expect(await user.actionEnds(server, 'compute_unshelve_instance')).toBe('NoFibreChannelVolumeDeviceFound');
    expect(user.hostsThatSee(first)).toEqual([]);
    await host.untilGone(first);
    await user.openstack(`server delete --wait ${server}`);
  });

  test('a swap fails once the new volume is connected', async () => {
    const { host, array, ...user } = cloud();
    const [server, old] = await Promise.all([user.createServer(), user.createVolume()]);
    await user.attach(server, old);

    // libvirtd restarts while the new volume's connect waits for os-brick's lock.
    const lock = await host.rig.holdBrickLock();
    await user.migrate(old);
    const copy = await until(async () => {
      const sql = `SELECT id FROM cinder.volumes WHERE migration_status = 'target:${old.id}'`;
      const [{ id }] = await user.controller.query(sql);
      await host.guest.sh(`test -e /var/lib/unmoor/host/volumes/${id}.json`);
      return user.locate(id);
    });
    await host.guest.sh('systemctl restart libvirtd');
    await lock.release();

    await until(async () => expect((await host.devicesOf(copy)).map).toBeDefined());
    expect(await user.actionEnds(server, 'compute_swap_volume')).toBe('libvirtError');
    await host.untilGone(copy);
    await until(() => expect(array.volumes.has(copy.device)).toBe(false));
    await user.expectAttached(old, [server]);
    expect(await user.deleteServer(server)).toBe('Success');
    await user.expectDetached(old);
  });

  test('a Fibre Channel connect fails after the scan', async () => {
    const { host, frontEnd, ...user } = cloud();
    const [server, good, bad] = await Promise.all([
      user.createServer(),
      user.createVolume('--type fc'),
      user.createVolume('--type fc'),
    ]);
    await user.attach(server, good);

    frontEnd.putOnStandby(bad.device);
    await user.openstack(`server add volume ${server} ${bad.id}`);
    await until(async () => expect((await host.devicesOf(bad)).disks).not.toEqual([]));
    expect(await user.actionEnds(server, 'compute_attach_volume')).not.toBe('Success');
    await host.untilGone(bad);
    await user.expectDetached(bad);

    expect((await host.devicesOf(good)).map.slaves).toHaveLength(2);
    expect(await user.deleteServer(server)).toBe('Success');
    await user.expectDetached(good);
  });
}
