// What users do to their servers, and a build that fails.
import { beforeAll, expect, test } from 'vitest';
import { endedItems } from '../../../nova-hook/workflows.ts';
import { bootingFrom, type Volume } from '../client.ts';
import type { Cloud } from '../cloud.ts';
import { until } from '../until.ts';

export function operations(cloud: () => Cloud) {
  let root: Volume;
  let server: string;
  let boots = 0;

  /** The server has written to its own volume once more, through the host's new map. */
  async function expectBooted() {
    boots++;
    await cloud().expectAttached(root, [server]);
    await until(async () => expect(await cloud().frontEnd.boots(root.device)).toBe(boots));
  }

  beforeAll(async () => {
    root = await cloud().createBootVolume();
    server = await cloud().createServer(bootingFrom(root));
    await expectBooted();
  });

  test('doctor finds no fault on the controller or the host', async () => {
    const { unmoor, host } = cloud();
    const reports = [await unmoor('doctor'), JSON.parse(await host.guest.sh('unmoor doctor --json || true'))];
    for (const { checks } of reports) {
      expect(checks.filter(({ state }) => state === 'fail')).toEqual([]);
      expect(checks).toContainEqual(expect.objectContaining({ check: expect.stringMatching(/hook/i), state: 'ok' }));
    }
  });

  test('a detach that is blocked leaves the volume attached, and is finished when its holder lets go', async () => {
    const { host, ...user } = cloud();
    const volume = await user.createVolume();
    await user.attach(server, volume);
    await user.expectAttached(volume, [server]);

    const holder = await host.hold(volume);
    expect(await user.detach(server, volume)).toBe('DetachFailed');
    expect(await user.fault(server)).toContain(`pid ${holder.pid}`);
    await user.volumeReaches(volume, 'in-use');
    await user.expectAttached(volume, [server]);

    await holder.release();
    await user.expectFinished(server);
    await user.expectDetached(volume);
    await user.expectAttached(root, [server]);
  });

  test('a blocked delete is left to a person if the server has been locked since', async () => {
    const { host, ...user } = cloud();
    const volume = await user.createBootVolume();
    const locked = await user.createServer(bootingFrom(volume));
    const holder = await host.hold(volume);
    expect(await user.deleteServer(locked)).toBe('DetachFailed');
    await user.openstack(`server lock ${locked}`);
    await holder.release();
    const owed = [{ kind: 'operation', message: expect.stringContaining('lock') }];
    await until(async () => expect(await user.unmoor(`status ${locked}`)).toMatchObject({ owed }));
    expect(await user.usersOf(volume)).toEqual({ nova: [locked], cinder: [locked] });

    expect(await user.unmoor(`finish ${locked} --wait 120`)).toMatchObject({ exitCode: 0 });
    await user.expectDetached(volume);
  });

  test('a hard reboot', async () => {
    expect(await cloud().act('reboot --hard', server, 'reboot_instance')).toBe('Success');
    await expectBooted();
  });

  test('shelve and unshelve', async () => {
    const { host, ...user } = cloud();
    await user.openstack(`server shelve ${server}`);
    await user.serverReaches(server, 'shelved_offloaded');
    expect(await host.devicesOf(root)).toEqual({ disks: [], map: undefined });
    expect(user.hostsThatSee(root)).toEqual([]);

    expect(await user.act('unshelve', server, 'unshelve_instance')).toBe('Success');
    await expectBooted();
  });

  test('a resize that is reverted, and one that is confirmed', async () => {
    const user = cloud();
    await user.create('flavor', '--ram 48 --disk 1 small');
    for (const ending of ['revert', 'confirm']) {
      await user.openstack(`server resize --flavor small ${server}`);
      await user.serverReaches(server, 'resized');
      await expectBooted();
      await user.openstack(`server resize ${ending} ${server}`);
      await user.serverReaches(server, 'active');
      if (ending === 'revert') await expectBooted();
    }
    await user.expectAttached(root, [server]);
  });

  test("a swap, by Cinder's migration of the boot volume", async () => {
    const { host, array, ...user } = cloud();
    const old = root;
    await user.migrate(old);
    await until(async () => expect((await user.volumeRow(old.id)).migration_status).toBe('success'));
    root = await user.locate(old.id);
    expect(root.device).not.toBe(old.device);
    expect(await host.devicesOf(old)).toEqual({ disks: [], map: undefined });
    await until(() => expect(array.volumes.has(old.device)).toBe(false));

    expect(await user.act('reboot --hard', server, 'reboot_instance')).toBe('Success');
    await expectBooted();
  });

  test('a multiattach volume stays until the last server on the host lets go', async () => {
    const user = cloud();
    await user.create('volume type', `--property volume_backend_name=iscsi --property 'multiattach=<is> True' shared`);
    const [volume, other] = await Promise.all([user.createVolume('--type shared'), user.createServer()]);
    for (const each of [server, other]) await user.attach(each, volume);
    await user.expectAttached(volume, [server, other]);

    expect(await user.detach(server, volume)).toBe('Success');
    await user.expectAttached(volume, [other]);
    expect(await user.deleteServer(other)).toBe('Success');
    await user.expectDetached(volume);
  });

  test.for(['luks', 'plain'])('a volume encrypted with %s', async (provider) => {
    const { host, frontEnd, ...user } = cloud();
    const encryption = `--encryption-provider ${provider} --encryption-cipher aes-xts-plain64 --encryption-key-size 256`;
    await user.create('volume type', `--property volume_backend_name=iscsi ${encryption} ${provider}`);
    const volume = await user.createVolume(`--type ${provider}`);
    // The host would map the boot disk's partition, and cryptsetup refuses a device that has a holder.
    frontEnd.leaveBlank(volume.device);
    await user.attach(server, volume);
    await user.expectAttached(volume, [server]);
    // QEMU reads LUKS itself. For the other, Nova puts dm-crypt on the map.
    const encryptors = `virsh secret-list | grep -c ${volume.id}; dmsetup ls --target crypt | grep -c crypt-; true`;
    expect(await host.guest.sh(`set +e; ${encryptors}`)).toBe(provider === 'luks' ? '1\n0' : '0\n1');

    expect(await user.detach(server, volume)).toBe('Success');
    await user.expectDetached(volume);
    expect(await host.guest.sh(`set +e; ${encryptors}`)).toBe('0\n0');
    expect(await host.guest.sh('ls /dev/disk/by-id')).not.toContain('os-brick');
  });

  test('a delete erases the volume that is marked for it, and keeps the other', async () => {
    const { array, deployment, ...user } = cloud();
    const kept = await user.createVolume();
    await user.attach(server, kept);
    expect(await user.deleteServer(server)).toBe('Success');

    for (const volume of [root, kept]) await user.expectDetached(volume);
    await user.expectErased(root);
    expect(array.volumes.has(root.device)).toBe(false);
    await user.volumeReaches(kept, 'available');
    expect(array.volume(kept.device).identifier).toContain(kept.id);
    expect((await endedItems(deployment, server)).filter(({ state }) => state !== 'done')).toEqual([]);
  });

  test('a failed build is rolled back', async () => {
    const { host, ...user } = cloud();
    const volume = await user.createBootVolume('hw_machine_type=pc-unheard-of');
    const failed = await user.startBuild(bootingFrom(volume));
    await user.serverReaches(failed, 'error');
    expect(await host.novaLog()).toContain('pc-unheard-of');
    expect(await host.devicesOf(volume)).toEqual({ disks: [], map: undefined });

    expect(await user.unmoor(`rollback ${failed}`)).toMatchObject({ exitCode: 0 });
    await user.expectErased(volume);
    await user.openstack(`server delete --wait ${failed}`);
    await user.expectDetached(volume);
  });
}
