// The simulated kernel as sysfs and procfs show it.
import { type Files, MD_UUID } from '../../host/machine/machine.ts';
import { isIscsi } from '../../host/transports/iscsi.ts';
import { mapIdOf, type SimDisk, type SimKernel } from './kernel.ts';

/** Path to content. A symbolic link's content is its target. */
export type FileTree = Record<string, string>;

/** A VPD page 0x83 with the WWID as its NAA name, a T10 name, and the port's number if it has one. */
export function page83(wwid: string, port: number | undefined, qualifier = 0): string {
  const designator = (type: number, name: Buffer): number[] => [1, type, 0, name.length, ...name];
  const body = [
    ...designator(3, Buffer.from(wwid.slice(1), 'hex')),
    ...designator(1, Buffer.from(mapIdOf(wwid, 'by-t10').slice(1))),
    ...(port === undefined ? [] : designator(0x14, Buffer.from([0, 0, port >> 8, port & 0xff]))),
  ];
  return Buffer.from([qualifier << 5, 0x83, 0, body.length, ...body]).toString('latin1');
}

export function cachedPage83({ wwid, port, nameless }: SimDisk): string {
  return nameless ? '' : page83(wwid, port);
}

export function stateOf(kernel: SimKernel, disk: SimDisk): string {
  if (disk.offline) return 'offline';
  const silent = isIscsi(disk.address) && kernel.silentPortals.has(disk.address.portal);
  return kernel.isCut(disk.address) && !silent ? 'transport-offline' : 'running';
}

export function render(kernel: SimKernel): FileTree {
  const tree: FileTree = Object.fromEntries(kernel.files);
  const put = (dir: string, attributes: Record<string, string | number>): void => {
    for (const [name, value] of Object.entries(attributes)) tree[`${dir}/${name}`] = `${value}\n`;
  };

  for (const [id, { portal, iqn }] of kernel.sessions) {
    const [, address = '', port = ''] = /^\[?(.*?)\]?:(\d+)$/.exec(portal) ?? [];
    const state = kernel.cutPortals.has(portal) ? 'FREE' : 'LOGGED_IN';
    put(`/sys/class/iscsi_session/session${id}`, { targetname: iqn, state, 'device/uevent': '' });
    put(`/sys/class/iscsi_connection/connection${id}:0`, { persistent_address: address, persistent_port: port });
  }
  for (const { portal, iqn, scan } of kernel.nodeRecords.values()) {
    put(`/etc/iscsi/nodes/${iqn}/${portal.replace(/:(\d+)$/, ',$1,1')}`, { default: `node.session.scan = ${scan}` });
  }

  const ports = new Map<string, number>();
  for (const disk of kernel.disks.values()) {
    const { name, address, session } = disk;
    let place = 'host0/target0:0:0/0:0:0:0';
    if (isIscsi(address)) {
      const lun = `target${session}:0:0/${session}:0:0:${address.lun}`;
      place = `host${session}/session${session}/${lun}`;
      put(`/sys/class/iscsi_session/session${session}/device/${lun}`, { type: 0, [`block/${name}/dev`]: disk.devno });
    } else if (address) {
      const port = ports.get(address.wwpn) ?? ports.size;
      ports.set(address.wwpn, port);
      place = `host1/rport-1:0-${port}/target1:0:${port}/1:0:${port}:${address.lun}`;
      put(`/sys/class/fc_remote_ports/rport-1:0-${port}`, { port_name: `0x${address.wwpn}` });
    }
    tree[`/sys/block/${name}`] = `../devices/platform/${place}/block/${name}`;
    if (!disk.nameless) tree[`/sys/block/${name}/device/vpd_pg83`] = cachedPage83(disk);
    put(`/sys/block/${name}`, { dev: disk.devno, 'device/state': stateOf(kernel, disk) });
  }
  for (const { name, devno, disk } of kernel.partitions.values())
    put(`/sys/block/${disk.name}/${name}`, { dev: devno });
  for (const { name, devno, dmName, uuid, suspended, slaves } of kernel.mappings.values()) {
    if (uuid.startsWith(MD_UUID)) {
      put(`/sys/block/${name}`, { dev: devno, 'md/uuid': uuid.slice(MD_UUID.length) });
    } else {
      tree[`/dev/mapper/${dmName}`] = `../${name}`;
      tree[`/dev/disk/by-id/dm-uuid-${uuid}`] = `../../${name}`;
      put(`/sys/block/${name}`, { dev: devno, 'dm/name': dmName, 'dm/uuid': uuid, 'dm/suspended': suspended ? 1 : 0 });
    }
    for (const slave of slaves) {
      tree[`/sys/block/${name}/slaves/${slave}`] = `../../${slave}`;
      tree[`/sys/block/${slave}/holders/${name}`] = `../../${name}`;
    }
  }

  for (const { device, pid, mountPoint } of kernel.uses) {
    const append = (path: string, line: string): void => {
      tree[path] = `${tree[path] ?? ''}${line}\n`;
    };
    if (mountPoint === 'swap') append('/proc/swaps', `/dev/${device.name} partition 1024 0 -2`);
    else if (mountPoint)
      append(`/proc/${pid}/mountinfo`, `30 1 ${device.devno} / ${mountPoint} rw - ext4 /dev/${device.name} rw`);
    else tree[`/proc/${pid}/fd/3`] = `/dev/${device.name}`;
  }
  for (const { pid, command } of kernel.stuck) {
    put(`/proc/${pid}/task/${pid}`, { status: `Name:\t${command}\nState:\tD (disk sleep)` });
  }
  return tree;
}

export function filesOf(tree: FileTree): Files {
  const dirs = new Map<string, Set<string>>();
  for (let path of Object.keys(tree)) {
    for (let known = false; path && !known; ) {
      const slash = path.lastIndexOf('/');
      const dir = path.slice(0, slash);
      known = dirs.has(dir);
      dirs.set(dir, (dirs.get(dir) ?? new Set<string>()).add(path.slice(slash + 1)));
      path = dir;
    }
  }
  return { read: (path) => tree[path], link: (path) => tree[path], list: (path) => [...(dirs.get(path) ?? [])] };
}
