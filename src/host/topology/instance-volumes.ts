// An instance's SAN volumes: those in the records, and those that its domain names.
import { uuid, wwid as wwidName } from '../../contract/names.ts';
import type { VolumeRequest } from '../../contract/volume.ts';
import type { Host } from '../host.ts';
import { domainDisks, openDevice } from './libvirt.ts';
import { isMultipath, type Sysfs } from './sysfs.ts';

export function volumesOf(host: Host, sysfs: Sysfs, instance: string): VolumeRequest[] {
  const recorded = host.records.all().filter(({ instances }) => instance in instances);
  const volumes = new Map<string, VolumeRequest>();
  for (const disk of domainDisks(sysfs.files, host.libvirtDirs)) {
    const volumeId = uuid.safeParse(disk.serial).data;
    if (disk.instance !== instance || !volumeId || volumes.get(volumeId)?.wwid) continue;
    const device = openDevice(sysfs.files, disk);
    const name = device ? wwidBeneath(sysfs, device) : /\w+$/.exec(disk.source)?.[0];
    // A running domain's disk that leads to no SAN volume is some other kind of block device.
    if (!device || name) volumes.set(volumeId, { volumeId, wwid: wwidName.safeParse(name).data, addresses: [] });
  }
  for (const { volume, wwid } of recorded) {
    // After a swap, the domain's serial is still the old volume's.
    for (const [id, found] of volumes) if (wwid && found.wwid === wwid) volumes.delete(id);
    // If the domain has this volume under another WWID, keep that one, so that the detach sees the conflict.
    volumes.set(volume, { volumeId: volume, wwid: volumes.get(volume)?.wwid, addresses: [] });
  }
  return [...volumes.values()];
}

function wwidBeneath(sysfs: Sysfs, device: string): string | undefined {
  if (!device.startsWith('dm-')) {
    const disk = sysfs.disk(device);
    return disk?.address && sysfs.preferredWwid(disk.wwids);
  }
  const mapping = sysfs.mapping(device);
  if (!mapping) return undefined;
  if (isMultipath(mapping)) return sysfs.mapWwids(device)[0];
  const [slave] = mapping.slaves;
  return mapping.uuid.startsWith('CRYPT-') && slave ? wwidBeneath(sysfs, slave) : undefined;
}
