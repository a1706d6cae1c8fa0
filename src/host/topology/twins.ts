// Some backends give two volumes one WWID. A disk on a target that the request does not name needs a second witness.

import type { Address } from '../../contract/volume.ts';
import type { Scope } from '../state/record-formats.ts';
import type { Disk } from './sysfs.ts';
import { portOf } from './vpd.ts';

/** One LUN of one target, through any of its portals. */
function exportKey(address: Address): string {
  return `${address.transport === 'iscsi' ? address.iqn.toLowerCase() : address.wwpn} ${address.lun}`;
}

/** Cinder may name just one of a volume's Fibre Channel ports, and the host scans them all. */
function fabricKey({ transport, lun }: Address): string {
  return `${transport} ${lun}`;
}

function byExport(disks: Disk[]): Disk[][] {
  const groups = new Map<string, Disk[]>();
  for (const disk of disks) {
    const key = disk.address && exportKey(disk.address);
    if (key) groups.set(key, [...(groups.get(key) ?? []), disk]);
  }
  return [...groups.values()];
}

function portsOf(disks: Disk[]): number[] {
  return [...new Set(disks.flatMap(({ page83 }) => portOf(page83) ?? []))];
}

/** What the request's addresses vouch for. A WWID is `contested` if another volume is recorded with it. */
export function scopeOf(addresses: Address[], disks: Disk[], contested: boolean): Scope {
  const exports = new Set(addresses.map(exportKey));
  const named = disks.filter(({ address }) => address && exports.has(exportKey(address)));
  const fabric = contested ? [] : addresses.filter(({ transport }) => transport === 'fc').map(fabricKey);
  return { exports: [...new Set([...exports, ...fabric])], ports: portsOf(named) };
}

export function withDisks(scope: Scope, disks: Disk[]): Scope {
  const more = disks.flatMap(({ address }) => (address ? exportKey(address) : []));
  return { ...scope, exports: [...new Set([...scope.exports, ...more])] };
}

/** Those of one WWID's disks that are neither at the volume's exports nor seen through another of its ports. */
export function twinsAmong(disks: Disk[], { exports, ports }: Scope): Disk[] {
  const isExport = ({ address }: Disk): boolean =>
    address !== undefined && (exports.includes(exportKey(address)) || exports.includes(fabricKey(address)));
  const isOtherPort = (group: Disk[]): boolean => {
    const own = portsOf(group);
    return ports.length > 0 && own.length > 0 && !own.some((port) => ports.includes(port));
  };
  return byExport(disks)
    .filter((group) => !group.some(isExport) && !isOtherPort(group))
    .flat();
}

/**
 * With no address to go by: the disks, if they can't all be one volume. Two iSCSI targets that claim the same port
 * number prove it, and so does a second record where they claim none.
 */
export function clashAmong(disks: Disk[], isContested: () => boolean): Disk[] {
  const groups = byExport(disks.filter(({ address }) => address?.transport === 'iscsi'));
  if (groups.length < 2) return [];
  const ports = groups.flatMap(portsOf);
  const clash = ports.length > 0 ? new Set(ports).size < ports.length : isContested();
  return clash ? groups.flat() : [];
}
