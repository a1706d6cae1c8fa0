// The logical volumes and RAID arrays that are active on the host now, and which of them are guests'.
import type { Host } from '../../host/host.ts';
import type { Files } from '../../host/machine/machine.ts';
import { domainIndex } from '../../host/topology/domain-index.ts';
import { type Footprint, footprintOf, isMdArray } from '../../host/topology/footprint.ts';
import { type Mapping, Sysfs } from '../../host/topology/sysfs.ts';

export interface Active {
  /** Whatever is built on a guest's volume, topmost first. */
  guests: { wwid: string; mapping: Mapping }[];
  /** The host's own volume groups and arrays, by name. */
  ownGroups: string[];
  ownArrays: string[];
}

export const isLogicalVolume = ({ uuid }: Mapping): boolean => uuid.startsWith('LVM-');

export function findActive(host: Host, files: Files): Active {
  const sysfs = new Sysfs(files);
  const builtOn = ({ layers, foreignHolders }: Footprint): Mapping[] => [...foreignHolders, ...layers];
  const stacked = sysfs
    .wwids()
    .map((wwid) => footprintOf(sysfs, wwid))
    .filter((footprint) => builtOn(footprint).some((mapping) => isLogicalVolume(mapping) || isMdArray(mapping)));

  const domainsOf = domainIndex(host, files);
  // A domain that uses a logical volume is no witness: Nova can keep its own disks in the host's volume group.
  const isGuests = (footprint: Footprint): boolean =>
    host.records.byWwid(footprint.wwid) !== undefined || domainsOf({ ...footprint, layers: [] }).length > 0;
  const guests = stacked
    .filter(isGuests)
    .flatMap((footprint) => builtOn(footprint).map((mapping) => ({ wwid: footprint.wwid, mapping })));

  const own = files
    .list('/sys/block')
    .filter((name) => /^(dm-|md)/.test(name) && !guests.some(({ mapping }) => mapping.name === name))
    .map(sysfs.mapping)
    .filter((mapping) => mapping !== undefined)
    .filter(({ slaves }) => slaves.length > 0);
  return {
    guests,
    ownGroups: [...new Set(own.filter(isLogicalVolume).map(groupOf))],
    ownArrays: own.filter(isMdArray).map(({ name }) => name),
  };
}

/** device-mapper's name is the group's and the volume's, joined by a hyphen, with their own hyphens doubled. */
function groupOf({ dmName }: Mapping): string {
  return (/^(?:[^-]|--)*/.exec(dmName)?.[0] ?? '').replaceAll('--', '-');
}
