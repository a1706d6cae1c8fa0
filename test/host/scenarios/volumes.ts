// Exports and attaches volumes on any rig, and describes them as Cinder would.
import { randomUUID } from 'node:crypto';
import { vi } from 'vitest';
import { mapIdOf } from '../../../src/sim/host/kernel.ts';
import { type Address, at, type IscsiPort, type Login, type Policy, type Port, type Rig } from './rig.ts';

/** Tries until `check` stops throwing. */
export const eventually = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 120_000, interval: 400 });

export interface Volume {
  id: string;
  wwid: string;
  addresses: Address[];
}

/** The kernel's names are those at the time of the attach. `device` is the map, or else the first disk. */
export interface Attached extends Volume {
  device: string;
  disks: string[];
}

export interface Attaching {
  /** False attaches as a host with multipath turned off does. */
  multipath?: boolean;
  sessionsPerPortal?: number;
}

export async function loggedIn(
  rig: Rig,
  options: Parameters<Rig['iscsiTarget']>[0] & Login = {},
): Promise<IscsiPort[]> {
  const ports = await rig.iscsiTarget(options);
  await rig.login(ports, options);
  return ports;
}

export async function exportVolume(rig: Rig, addresses: Address[], options: { policy?: Policy; wwid?: string } = {}) {
  const wwid = await rig.createVolume(options);
  await rig.map(wwid, addresses);
  return { id: randomUUID(), wwid, addresses } as Volume;
}

/** Scans the volume in, and waits until its devices are complete and idle. */
export async function attach(rig: Rig, volume: Volume, options: Attaching = {}): Promise<Attached> {
  await rig.scanLuns(volume.addresses, options.multipath === false ? undefined : volume.wwid);
  return arrived(rig, volume, options);
}

export async function arrived(rig: Rig, volume: Volume, { multipath = true, sessionsPerPortal = 1 }: Attaching = {}) {
  const expected = volume.addresses.length * sessionsPerPortal;
  const attached = await eventually(async () => {
    const { disks, map } = await devicesOf(rig, volume);
    if (disks.length < expected || (multipath && (map?.slaves.length !== expected || map.suspended))) {
      throw new Error(`${volume.wwid} has not arrived: ${JSON.stringify({ disks, map })}`);
    }
    return { ...volume, disks, device: map?.name ?? disks[0] };
  });
  await rig.settle([...new Set([attached.device, ...attached.disks])]);
  return attached as Attached;
}

/** A new volume at this LUN of every port, attached. */
export async function newVolume(rig: Rig, ports: Port[], lun: number, options: Attaching & { policy?: Policy } = {}) {
  const volume = await exportVolume(rig, at(ports, lun), options);
  return attach(rig, volume, { multipath: options.policy !== 'blacklisted', ...options });
}

/** Under any policy. */
export const isMapOf = (wwid: string, uuid: string) =>
  (['multipath', 'by-wwn', 'by-t10'] as const).some((policy) => uuid === `mpath-${mapIdOf(wwid, policy)}`);

export async function devicesOf(rig: Rig, { wwid }: { wwid: string }) {
  const { disks, maps } = await rig.observe();
  return {
    disks: disks.filter((disk) => disk.wwid === wwid).map(({ name }) => name),
    map: maps.find(({ uuid }) => isMapOf(wwid, uuid)),
  };
}

/** As Nova stores it: addresses, and no WWID. `changes` are merged into its `data`. */
export function connectionInfo({ id, addresses }: Volume, changes: object = {}) {
  const [first] = addresses;
  const luns = { target_lun: first.lun, target_luns: addresses.map(({ lun }) => lun) };
  const all = (field: string) => addresses.map((address) => address[field]);
  if (first.transport === 'fc') {
    const data = { target_wwn: all('wwpn'), target_lun: first.lun, ...changes };
    return { driver_volume_type: 'fibre_channel', serial: id, data };
  }
  const singular = { target_portal: first.portal, target_iqn: first.iqn };
  const plural = { target_portals: all('portal'), target_iqns: all('iqn') };
  return { driver_volume_type: 'iscsi', serial: id, data: { ...singular, ...plural, ...luns, ...changes } };
}

/** A libvirt domain with this volume as its disk. */
export function domainXml(instance: string, { id, wwid }: Volume, source = `/dev/disk/by-id/dm-uuid-mpath-${wwid}`) {
  const disk = `<disk type="block" device="disk"><source dev="${source}"/><target dev="vdb"/><serial>${id}</serial></disk>`;
  return `<domain type="kvm"><name>instance-${instance.slice(0, 8)}</name><uuid>${instance}</uuid><devices>${disk}</devices></domain>`;
}
