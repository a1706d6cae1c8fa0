// Which libvirt domains name a volume.

import type { Host } from '../host.ts';
import { indexBy } from '../lookup.ts';
import type { Files } from '../machine/machine.ts';
import { devicesOf, type Footprint, nameOf } from './footprint.ts';
import { type DomainDisk, domainDisks, domainFiles, openDevice } from './libvirt.ts';

/** The definition of every domain, unparsed. */
export function domainTexts({ libvirtDirs }: Host, files: Files): string[] {
  return domainFiles(files, libvirtDirs)
    .map((path) => files.read(path))
    .filter((xml) => xml !== undefined);
}

/** Without `volume`, only the domains that name the devices themselves. */
export type DomainsOf = (footprint: Footprint, volume?: string) => DomainDisk[];

/**
 * A domain names a volume by its serial, by a path with its WWID in it, or, while it runs, by the device it has open.
 * `wanted` has the volume ids and WWIDs that will be asked about.
 */
export function domainIndex(host: Host, files: Files, wanted: string[]): DomainsOf {
  const names = new Set(wanted);
  const mentions = (xml: string): boolean =>
    xml.includes('<domstatus') ||
    (xml.match(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\w{17,}/g) ?? []).some((word) => names.has(word));
  const index = indexBy(domainDisks(files, host.libvirtDirs, mentions), (disk) => {
    const named = [disk.serial, /\w+$/.exec(disk.source)?.[0]].filter((name) => names.has(name ?? ''));
    return [...named, openDevice(files, disk)].filter((key) => key !== undefined);
  });
  return (footprint, volume) => {
    // A WWID that two volumes have names neither.
    const wwid = footprint.twins.length === 0 ? footprint.wwid : undefined;
    const keys = [volume, wwid, ...devicesOf(footprint).map(nameOf)].filter((key) => key !== undefined);
    return [...new Set(keys.flatMap((key) => index.get(key) ?? []))];
  };
}
