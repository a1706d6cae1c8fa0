// Some backends give two volumes the same WWID; the other volume's disks are called twins here. So a disk on a target
// that the request does not name counts as the volume's only if something besides its WWID says so.

import type { Address } from '../../contract/volume.ts';
import { indexBy } from '../lookup.ts';
import type { Scope } from '../state/record-formats.ts';
import { transportOf } from '../transports/registry.ts';
import { portOf } from '../transports/vpd.ts';
import { addressesOf, type Disk } from './sysfs.ts';

function exportKey(address: Address): string {
  return transportOf(address).exportKey(address);
}

function fabricKey(address: Address): string | undefined {
  return transportOf(address).fabricKey?.(address);
}

function byExport(disks: Disk[]): Disk[][] {
  return [...indexBy(disks, (disk) => addressesOf([disk]).map(exportKey)).values()];
}

function portsOf(disks: Disk[]): number[] {
  const ports = disks.map(({ page83 }) => portOf(page83)).filter((port) => port !== undefined);
  return [...new Set(ports)];
}

/** The exports and ports that the request's addresses prove. A WWID is `contested` if another volume's record has it. */
export function scopeOf(addresses: Address[], disks: Disk[], contested: boolean): Scope {
  const exports = new Set(addresses.map(exportKey));
  const named = disks.filter(({ address }) => address && exports.has(exportKey(address)));
  const fabric = contested ? [] : addresses.map(fabricKey).filter((key) => key !== undefined);
  return { exports: [...new Set([...exports, ...fabric])], ports: portsOf(named) };
}

export function withDisks(scope: Scope, disks: Disk[]): Scope {
  const more = addressesOf(disks).map(exportKey);
  return { ...scope, exports: [...new Set([...scope.exports, ...more])] };
}

/** Those of one WWID's disks that are neither at the volume's exports nor seen through another of its ports. */
export function twinsAmong(disks: Disk[], { exports, ports }: Scope): Disk[] {
  const isExport = ({ address }: Disk): boolean => {
    if (!address) return false;
    const keys = [exportKey(address), fabricKey(address)];
    return exports.some((key) => keys.includes(key));
  };
  const isOtherPort = (group: Disk[]): boolean => {
    const own = portsOf(group);
    return ports.length > 0 && own.length > 0 && !own.some((port) => ports.includes(port));
  };
  return byExport(disks)
    .filter((group) => !group.some(isExport) && !isOtherPort(group))
    .flat();
}

/**
 * For a request with no address: the disks, if they can't all be one volume. Two targets that report the same port
 * number prove that, and so does a second record if they report none. Disks on a fabric are left out, since there
 * one volume is normally seen on several targets.
 */
export function clashAmong(disks: Disk[], isContested: () => boolean): Disk[] {
  const groups = byExport(disks.filter(({ address }) => address && fabricKey(address) === undefined));
  if (groups.length < 2) return [];
  const ports = groups.flatMap(portsOf);
  const clash = ports.length > 0 ? new Set(ports).size < ports.length : isContested();
  return clash ? groups.flat() : [];
}
