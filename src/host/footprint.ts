// Everything that one volume has on this host, found by its WWID.
import type { BlockDevice } from './machine.ts';
import type { Disk, Mapping, Sysfs } from './sysfs.ts';

export interface Footprint {
  wwid: string;
  map?: Mapping;
  /** The map has the error target, and leads to no disk. */
  quarantined: boolean;
  paths: Disk[];
  /** Members of the map that the kernel now knows as another volume. They are not ours to touch. */
  strays: Disk[];
  /** Partition maps, dm-crypt and LVM that are wholly on this volume, topmost first. */
  layers: Mapping[];
  /** Every other device that is built on this volume. */
  strangers: Mapping[];
}

const CLOSABLE = /^(part\d+-|CRYPT-|LVM-)/;

export function quarantineName(wwid: string): string {
  return `unmoor-quarantine-${wwid}`;
}

export function footprintOf(sysfs: Sysfs, wwid: string): Footprint {
  const map = sysfs.mapOf(wwid);
  const paths = sysfs.disksOf(wwid);
  const strays = (map?.slaves ?? [])
    .filter((name) => !paths.some((path) => path.name === name))
    .flatMap((name) => sysfs.disk(name) ?? []);

  // Depth first, so each holder comes after all that are built on it.
  const above: Mapping[] = [];
  const climb = (name: string): void => {
    const holder = name === map?.name || above.some((seen) => seen.name === name) ? undefined : sysfs.mapping(name);
    if (!holder) return;
    holder.holders.forEach(climb);
    above.push(holder);
  };
  [...(map?.holders ?? []), ...paths.flatMap((path) => path.holders)].forEach(climb);

  const own = new Set([map?.name, ...paths.flatMap(withPartitions).map(({ name }) => name)]);
  for (const { name, uuid, slaves } of above.toReversed()) {
    if (CLOSABLE.test(uuid) && slaves.every((slave) => own.has(slave))) own.add(name);
  }
  return {
    wwid,
    map,
    quarantined: map?.dmName === quarantineName(wwid) && map.slaves.length === 0,
    paths,
    strays,
    layers: above.filter(({ name }) => own.has(name)),
    strangers: above.filter(({ name }) => !own.has(name)),
  };
}

function withPartitions(disk: Disk): BlockDevice[] {
  return [disk, ...disk.partitions];
}

/** The layers and then the map: the order in which they can be removed. */
export function mappingsOf({ layers, map }: Footprint): Mapping[] {
  return map ? [...layers, map] : layers;
}

export function devicesOf(footprint: Footprint): BlockDevice[] {
  return [...mappingsOf(footprint), ...footprint.paths.flatMap(withPartitions)];
}

export function hasLiveMap({ map, quarantined }: Footprint): boolean {
  return map !== undefined && !quarantined;
}

/** Nothing on this host leads to the volume any more. */
export function isCutOff(footprint: Footprint): boolean {
  return !hasLiveMap(footprint) && footprint.paths.length === 0;
}
