// Some backends give two volumes the same WWID; the other volume's disks are called twins here. So a disk on a target
// that the request does not name counts as the volume's only if something besides its WWID says so.

import type { Address } from '../../contract/volume.ts';
import { indexBy } from '../lookup.ts';
import type { Scope } from '../state/record-formats.ts';
import { transportOf } from '../transports/registry.ts';
import { portOf } from '../transports/vpd.ts';
import { anyLacks, mayHaveAnyOf, type PortLists } from './port-lists.ts';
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

/** Those that only their port number keeps from being twins. */
export function byPortAlone(disks: Disk[], scope: Scope): Disk[] {
  const twins = twinsAmong(disks, scope);
  return twinsAmong(disks, { ...scope, ports: [] }).filter((disk) => !twins.includes(disk));
}

/** Stops trusting port numbers if one of these disks does not bear its own out, and keeps the disks that do. */
export function withPortsChecked(scope: Scope, disks: Disk[], lists: PortLists): Scope {
  const confirmed = disks.filter((disk) => mayHaveAnyOf(lists, disk, scope.ports));
  return confirmed.length === disks.length ? scope : withDisks({ ...scope, ports: [] }, confirmed);
}

/**
 * The disks, if they are on more than one target. Disks on a fabric are left out, since there one volume is normally
 * seen on several.
 */
export function onSeveralTargets(disks: Disk[]): Disk[] {
  const groups = byExport(disks.filter(({ address }) => address && fabricKey(address) === undefined));
  return groups.length < 2 ? [] : groups.flat();
}

/**
 * For a request with no address: the disks, if they can't all be one volume. Two targets that report the same port
 * number prove that, and so does a port that a volume's own list lacks, or a second record if they report no ports.
 */
export function clashAmong(disks: Disk[], lists: PortLists, isContested: () => boolean): Disk[] {
  const spread = onSeveralTargets(disks);
  if (spread.length === 0) return [];
  const ports = byExport(spread).flatMap(portsOf);
  if (ports.length === 0) return isContested() ? spread : [];
  return new Set(ports).size < ports.length || anyLacks(lists, spread, ports) ? spread : [];
}
