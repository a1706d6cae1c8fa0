// Which libvirt domains name a volume.

import type { Host } from '../host.ts';
import { indexBy } from '../lookup.ts';
import type { Files } from '../machine/machine.ts';
import { devicesOf, type Footprint } from './footprint.ts';
import { type DomainDisk, domainDisks, domainFiles, openDevice } from './libvirt.ts';

/** The definition of every domain, unparsed. */
export function domainTexts({ libvirtDirs }: Host, files: Files): string[] {
  return domainFiles(files, libvirtDirs)
    .map((path) => files.read(path))
    .filter((xml) => xml !== undefined);
}

/** Without `volume`, only the domains that name the devices themselves. */
export type DomainsOf = (footprint: Footprint, volume?: string) => DomainDisk[];

/** A domain names a volume by its serial, by a path with its WWID in it, or, while it runs, by the device it has open. */
export function domainIndex(host: Host, files: Files): DomainsOf {
  const disks = domainDisks(files, host.libvirtDirs);
  const byName = indexBy(disks, ({ serial, source }) => defined([serial, /\w+$/.exec(source)?.[0]]));
  const byDevice = indexBy(disks, (disk) => defined([openDevice(files, disk)]));
  return (footprint, volume) => {
    // A WWID that two volumes have names neither.
    const wwid = footprint.twins.length === 0 ? footprint.wwid : undefined;
    const named = defined([volume, wwid]).flatMap((name) => byName.get(name) ?? []);
    const open = devicesOf(footprint).flatMap(({ name }) => byDevice.get(name) ?? []);
    return [...new Set([...named, ...open])];
  };
}

function defined(names: (string | undefined)[]): string[] {
  return names.filter((name) => name !== undefined);
}
