// Which libvirt domains name a volume.

import type { Host } from '../host.ts';
import type { Files } from '../machine/machine.ts';
import { devicesOf, type Footprint, nameOf } from './footprint.ts';
import { type DomainDisk, domainDisks, openDevice } from './libvirt.ts';

/** The definition of every domain, unparsed. */
export function domainTexts({ libvirtDirs }: Host, files: Files): string[] {
  const paths = libvirtDirs.flatMap((dir) => files.list(dir).map((name) => `${dir}/${name}`));
  return paths.filter((path) => path.endsWith('.xml')).flatMap((path) => files.read(path) ?? []);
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
  const index = new Map<string | undefined, DomainDisk[]>();
  for (const disk of domainDisks(files, host.libvirtDirs, mentions)) {
    const named = [disk.serial, /\w+$/.exec(disk.source)?.[0]].filter((name) => names.has(name ?? ''));
    for (const key of [...named, openDevice(files, disk)]) index.set(key, [...(index.get(key) ?? []), disk]);
  }
  return (footprint, volume) => {
    // A WWID that two volumes have names neither.
    const wwid = footprint.twins.length === 0 ? footprint.wwid : undefined;
    const keys = [volume, wwid, ...devicesOf(footprint).map(nameOf)];
    return [...new Set(keys.flatMap((key) => (key === undefined ? [] : (index.get(key) ?? []))))];
  };
}
