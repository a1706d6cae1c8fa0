// What a user of the cloud does, all through the `openstack` command, and what Nova's and Cinder's databases then say.
import { expect } from 'vitest';
import type { SimArray } from '../../../src/sim/unisphere/array.ts';
import type { Controller } from './controller/services.ts';
import { until } from './until.ts';

/** A disk on this controller can be taken from a domain that has no operating system to ask. */
const SCSI_DISKS = ['hw_disk_bus=scsi', 'hw_scsi_model=virtio-scsi', 'hw_video_model=none'];

export interface Volume {
  id: string;
  device: string;
  wwid: string;
}

/** The options of `server create` for a boot volume that goes with its server. */
export const bootingFrom = ({ id }: Volume) =>
  `--block-device uuid=${id},source_type=volume,boot_index=0,delete_on_termination=true`;

export type Client = ReturnType<typeof cloudClient>;

export function cloudClient(controller: Controller, array: SimArray) {
  const openstack = (line: string) => controller.sh(`openstack ${line}`);
  const create = (kind: string, options: string) => openstack(`${kind} create ${options} --format value --column id`);

  async function serverRow(server: string) {
    const [row] = await controller.query(
      `SELECT vm_state, task_state, host FROM nova.instances WHERE uuid = '${server}'`,
    );
    return row;
  }

  /** Nova may take a while to begin, so this waits for a state that only the operation's end can bring. */
  const serverReaches = (server: string, vm_state: string, more = {}) =>
    until(async () => expect(await serverRow(server)).toMatchObject({ vm_state, task_state: null, ...more }));

  /** Waits for the end of the server's latest action, and gives the error's details if it failed. */
  const actionEnds = (server: string, event: string) =>
    until(async () => {
      const [row] = await controller.query(`SELECT result, details FROM nova.instance_actions_events
        WHERE event = '${event}' AND finish_time IS NOT NULL
        AND action_id = (SELECT MAX(id) FROM nova.instance_actions WHERE instance_uuid = '${server}')`);
      expect(row, `the end of ${event}`).toBeDefined();
      return row.result === 'Success' ? 'Success' : row.details;
    });

  /** What an administrator sees of the server's latest fault. */
  async function fault(server: string) {
    const sql = `SELECT details FROM nova.instance_faults WHERE instance_uuid = '${server}' ORDER BY id`;
    return (await controller.query(sql)).at(-1)?.details;
  }

  const volumeRow = async (id: string) =>
    (
      await controller.query(
        `SELECT status, host, migration_status, provider_location FROM cinder.volumes WHERE id = '${id}'`,
      )
    )[0];
  const volumeReaches = ({ id }: { id: string }, status: string) =>
    until(async () => expect((await volumeRow(id)).status, `volume ${id}`).toBe(status));

  /** Where Cinder now keeps the volume. */
  async function locate(id: string): Promise<Volume> {
    const [, device] = /'device_id': '(\w+)'/.exec((await volumeRow(id)).provider_location);
    return { id, device, wwid: `3${array.wwn(device).toLowerCase()}` };
  }

  async function createVolume(options = '--type iscsi') {
    const id = await create('volume', `--size 1 ${options}`);
    await volumeReaches({ id }, 'available');
    return locate(id);
  }

  const startBuild = (options: string) =>
    create('server', `--os-compute-api-version 2.94 --flavor tiny --nic none ${options} server`);

  async function createServer(options = '--image counter', host = 'compute-1') {
    const server = await startBuild(`--host ${host} ${options}`);
    expect(await actionEnds(server, 'compute__do_build_and_run_instance')).toBe('Success');
    expect(await serverRow(server), await fault(server)).toMatchObject({ vm_state: 'active' });
    return server;
  }

  /** Runs a `server` command, and gives the outcome of the compute host's part in it. */
  async function act(command: string, server: string, event: string, rest = '') {
    await openstack(`server ${command} ${server} ${rest}`);
    return actionEnds(server, `compute_${event}`);
  }

  return {
    openstack,
    create,
    act,
    actionEnds,
    serverRow,
    serverReaches,
    fault,
    volumeRow,
    volumeReaches,
    locate,
    createVolume,
    startBuild,
    createServer,
    async stock(image: Uint8Array) {
      controller.write('/root/counter.img', image);
      const properties = SCSI_DISKS.map((property) => `--property ${property}`).join(' ');
      await Promise.all([
        create('image', `--file /root/counter.img ${properties} counter`),
        create('flavor', '--ram 32 --disk 1 tiny'),
        create('volume type', '--property volume_backend_name=iscsi iscsi'),
      ]);
    },
    /** The array gives every volume a boot sector, so no image is copied. */
    async createBootVolume(...more: string[]) {
      const volume = await createVolume('--type iscsi --bootable');
      const properties = [...SCSI_DISKS, ...more].map((property) => `--image-property ${property}`);
      await openstack(`volume set ${properties.join(' ')} ${volume.id}`);
      return volume;
    },
    async attach(server: string, volume: Volume) {
      expect(await act('add volume', server, 'attach_volume', volume.id)).toBe('Success');
    },
    detach: (server: string, volume: Volume) => act('remove volume', server, 'detach_volume', volume.id),
    /** To the other iSCSI backend. For an attached volume, Cinder has Nova swap it for a new one. */
    async migrate({ id }: Volume) {
      const other = (await volumeRow(id)).host.includes('@iscsi#') ? 'spare' : 'iscsi';
      await openstack(
        `volume migrate --force-host-copy --host controller@${other}#Diamond+SRP_1+${array.serial} ${id}`,
      );
    },
    deleteServer: (server: string) => act('delete', server, 'terminate_instance'),
    /** Which servers have the volume, by each of the two databases. */
    async usersOf({ id }: Volume) {
      const users = async (table: string) =>
        (await controller.query(`SELECT instance_uuid FROM ${table} WHERE volume_id = '${id}' AND NOT deleted`))
          .map((row) => row.instance_uuid)
          .sort();
      return { nova: await users('nova.block_device_mapping'), cinder: await users('cinder.volume_attachment') };
    },
  };
}
