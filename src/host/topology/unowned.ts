// The SAN volumes on this host that no record and no libvirt domain accounts for. Any instance may have left them.

import type { Host } from '../host.ts';
import { devicesOf, footprintOf } from './footprint.ts';
import { hostDiskReason, hostMounts } from './host-disks.ts';
import { domainDisks, openDevice } from './libvirt.ts';
import { Sysfs } from './sysfs.ts';

export async function unownedWwids(host: Host): Promise<string[]> {
  const sysfs = new Sysfs(await host.machine.files());
  const mountsOf = hostMounts(sysfs.files);
  const disks = ifReadable(() => domainDisks(sysfs.files, host.libvirtDirs)) ?? [];
  const inDomains = new Set(disks.map((disk) => openDevice(sysfs.files, disk)));
  return sysfs.wwids().filter((wwid) => {
    if (ifReadable(() => host.records.byWwid(wwid))?.state === 'connected') return false;
    const footprint = footprintOf(sysfs, wwid);
    if (ifReadable(() => hostDiskReason(host, sysfs.files, footprint, mountsOf(footprint)))) return false;
    const named = disks.some(({ source }) => source.endsWith(wwid));
    return !named && !devicesOf(footprint).some(({ name }) => inDomains.has(name));
  });
}

/** A damaged file accounts for no volume. */
function ifReadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
