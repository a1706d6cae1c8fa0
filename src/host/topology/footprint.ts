// Everything that one volume has on this host, found by its WWID.
import { type BlockDevice, MD_UUID } from '../machine/machine.ts';
import type { Pin } from '../state/record-formats.ts';
import { addressKey } from '../transports/registry.ts';
import { type Disk, type Mapping, quarantineName, type Sysfs } from './sysfs.ts';
import { twinsAmong } from './twins.ts';

export interface Footprint {
  wwid: string;
  map?: Mapping;
  /** The map has the error target, and no paths. */
  quarantined: boolean;
  paths: Disk[];
  /** Disks of another volume that has the same WWID. */
  twins: Disk[];
  /** Members of the map that are twins, or that the kernel now knows as another volume. They are not ours to touch. */
  reassignedPaths: Disk[];
  /** Partition maps, dm-crypt, LVM and md arrays built only on what is being detached, topmost first. */
  layers: Mapping[];
  /** Every other device that is built on this volume. */
  foreignHolders: Mapping[];
}

/** What a request has pinned of a volume's disks, beyond their WWID. */
export type Bounds = Pick<Pin, 'scope' | 'nameless'>;

/** `leaving` are the other volumes of the request, which a layer may also be built on. */
export function footprintOf(sysfs: Sysfs, wwid: string, bounds: Bounds = {}, leaving: Footprint[] = []): Footprint {
  const { scope, nameless = [] } = bounds;
  const named = sysfs.disksOf(wwid);
  const twins = scope ? twinsAmong(named, scope) : [];
  const unnamed = nameless.length > 0 ? sysfs.unnamedDisks() : [];
  const paths = [
    ...named.filter((disk) => !twins.includes(disk)),
    ...unnamed.filter(({ address }) => address && nameless.includes(addressKey(address))),
  ];

  const found = sysfs.mapOf(wwid);
  const members = sysfs.disks(found?.slaves ?? []);
  const belongsToTwin = members.length > 0 && members.every((disk) => twins.includes(disk));
  const map = belongsToTwin ? undefined : found;

  const above = builtOn(sysfs, map, paths);
  const own = new Set(
    [...(map ? [map] : []), ...paths.flatMap(withPartitions), ...leaving.flatMap(devicesOf)].map(nameOf),
  );
  for (const mapping of above.toReversed()) {
    if (isClosable(mapping) && mapping.slaves.every((slave) => own.has(slave))) {
      for (const { name } of withPartitions(mapping)) own.add(name);
    }
  }
  return {
    wwid,
    map,
    quarantined: map?.dmName === quarantineName(wwid) && map.slaves.length === 0,
    paths,
    twins,
    reassignedPaths: map ? members.filter((disk) => !paths.includes(disk)) : [],
    layers: above.filter(({ name }) => own.has(name)),
    foreignHolders: above.filter(({ name }) => !own.has(name)),
  };
}

/** Depth first, so each holder comes after all that are built on it. */
function builtOn(sysfs: Sysfs, map: Mapping | undefined, paths: Disk[]): Mapping[] {
  const above: Mapping[] = [];
  const climb = (name: string): void => {
    if (name === map?.name || above.some((seen) => seen.name === name)) return;
    const holder = sysfs.mapping(name);
    if (!holder) return;
    holder.holders.forEach(climb);
    above.push(holder);
  };
  [...(map?.holders ?? []), ...paths.flatMap((path) => path.holders)].forEach(climb);
  return above;
}

export function isMdArray({ uuid }: Pick<Mapping, 'uuid'>): boolean {
  return uuid.startsWith(MD_UUID);
}

export function isClosable(mapping: Mapping): boolean {
  return /^(part\d+-|CRYPT-|LVM-)/.test(mapping.uuid) || isMdArray(mapping);
}

export function nameOf({ name }: BlockDevice): string {
  return name;
}

export function withPartitions(device: Disk | Mapping): BlockDevice[] {
  return [device, ...device.partitions];
}

/** The layers and then the map: the order in which they can be removed. */
export function mappingsOf({ layers, map }: Footprint): Mapping[] {
  return map ? [...layers, map] : layers;
}

export function devicesOf(footprint: Footprint): BlockDevice[] {
  return [...mappingsOf(footprint), ...footprint.paths].flatMap(withPartitions);
}

export function hasLiveMap({ map, quarantined }: Footprint): boolean {
  return map !== undefined && !quarantined;
}

/** Nothing on this host leads to the volume any more. */
export function isCutOff(footprint: Footprint): boolean {
  return !hasLiveMap(footprint) && footprint.paths.length === 0;
}
