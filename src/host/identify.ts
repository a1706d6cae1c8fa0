// Which WWID a request means. An address is the last resort, since its LUN number may be another volume's by now.
import { createHash } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { uuid, wwid as wwidName } from '../names.ts';
import { canonicalPortal } from '../portal.ts';
import { done, unidentified } from './blockers.ts';
import { devicesOf, footprintOf } from './footprint.ts';
import type { Host } from './host.ts';
import type { Ended, Job } from './job.ts';
import { domainDisks, openDevice } from './libvirt.ts';
import type { Pin } from './record-formats.ts';
import { addressKey, type Disk, type Sysfs, targetKey } from './sysfs.ts';
import type { Address, IscsiTarget, VolumeRequest } from './volume.ts';

type Identity = Pick<Pin, 'volume' | 'wwid' | 'byAddress' | 'remark'>;

/** The name of the volume's record, as far as the request alone tells. */
export function recordName({ records }: Host, { instance }: Job, { volumeId, wwid, addresses }: VolumeRequest): string {
  if (volumeId) return volumeId;
  if (wwid) return records.byWwid(wwid)?.volume ?? wwid;
  const place = [instance, ...addresses.map(addressKey).sort()].join();
  return `lun-${createHash('sha256').update(place).digest('hex').slice(0, 32)}`;
}

/** What a request is about, now. It changes nothing. */
export async function pinOf(host: Host, sysfs: Sysfs, job: Job, request: VolumeRequest): Promise<Pin | Ended> {
  const addresses = (await Promise.all(request.addresses.map((address) => resolved(sysfs, address)))).flat();
  const identity = identify(host, sysfs, job, { ...request, addresses }, recordName(host, job, request));
  if ('kind' in identity) return identity;

  const record = host.records.byVolume(identity.volume);
  const connectedSince = record !== undefined && record.connectedAt > job.requestedAt;
  const footprint = identity.wwid === undefined ? undefined : footprintOf(sysfs, identity.wwid);
  return {
    format: 1,
    ...identity,
    generation: request.generation ?? (connectedSince ? -1 : (record?.generation ?? 0)),
    hadMap: footprint?.map !== undefined,
    hadDevices: footprint !== undefined && devicesOf(footprint).length > 0,
    targets: withTargets([], [...addresses, ...(footprint?.paths ?? []).map(({ address }) => address)]),
  };
}

/** Of two spellings of a target the later is kept, so give the host's own last. */
export function withTargets(known: IscsiTarget[], addresses: (Address | undefined)[]): IscsiTarget[] {
  const more = addresses.flatMap((each) => (each?.transport === 'iscsi' ? { portal: each.portal, iqn: each.iqn } : []));
  return [...new Map([...known, ...more].map((target) => [targetKey(target), target])).values()];
}

function identify(host: Host, sysfs: Sysfs, job: Job, request: VolumeRequest, volume: string): Identity | Ended {
  const record = host.records.byVolume(volume);
  if (request.wwid && record?.state === 'connected' && record.wwid && record.wwid !== request.wwid) {
    return unidentified(`the request says ${request.wwid}, but volume ${volume} was connected as ${record.wwid}`);
  }
  const known = request.wwid ?? record?.wwid ?? undefined;
  if (known && (request.wwid || record?.state === 'connected')) {
    return { volume, wwid: spelling(sysfs, sysfs.disksOf(known)[0]) ?? known, byAddress: false };
  }

  const disks = request.addresses.flatMap((address) => sysfs.disksAt(address));
  if (known) {
    const successor = disks.find(({ wwids }) => !wwids.includes(known));
    if (!successor) return { volume, wwid: known, byAddress: false };
    const remark = `it was detached as ${known}; its LUN number now has ${successor.wwids[0]}, which is left alone`;
    // With no volume id, a replay can't be told from a request for the LUN's next tenant. Nor can it when this same
    // instance has that tenant: after a Cinder migration, the new device goes by the old volume's id.
    const sameInstance =
      (job.instance ?? '') in (host.records.byWwid(spelling(sysfs, successor) ?? '')?.instances ?? {});
    return request.volumeId && !sameInstance ? { volume, wwid: known, byAddress: false, remark } : unidentified(remark);
  }
  if (request.addresses.length === 0) {
    const unknown = `this host has no record of volume ${volume}`;
    return job.leftoversOnly
      ? done('already-gone', `${unknown}; "unmoor scan" there lists any leftovers`)
      : unidentified(unknown);
  }
  return byAddress(host, sysfs, job, request, volume, disks);
}

function byAddress(
  host: Host,
  sysfs: Sysfs,
  job: Job,
  request: VolumeRequest,
  volume: string,
  disks: Disk[],
): Identity | Ended {
  const [first] = disks;
  if (!first) return { volume, byAddress: true };
  const wwid = spelling(sysfs, first);
  const inOtherMap = (disk: Disk): boolean =>
    disk.holders.some((name) => isOtherMap(sysfs.mapping(name)?.uuid ?? '', wwid));
  if (wwid === undefined || disks.some((disk) => !disk.wwids.includes(wwid) || inOtherMap(disk))) {
    const seen = disks.map(({ name, wwids }) => `${name} is ${wwids[0] ?? 'nameless'}`);
    return unidentified(`the disks and maps at its address do not agree on a volume: ${seen.join(', ')}`);
  }

  const owner = host.records.byWwid(wwid);
  if (!request.volumeId) return { volume: owner?.state === 'connected' ? owner.volume : volume, wwid, byAddress: true };
  const names = new Set(devicesOf(footprintOf(sysfs, wwid)).map(({ name }) => name));
  const guest = domainDisks(sysfs.files, host.libvirtDirs, (xml) => xml.includes('<domstatus')).find(
    (disk) =>
      disk.instance !== job.instance &&
      disk.serial &&
      disk.serial !== volume &&
      names.has(openDevice(sysfs.files, disk) ?? ''),
  );
  const tenant = owner?.state === 'connected' && owner.volume !== volume ? owner.volume : guest?.serial;
  return tenant
    ? done('already-gone', `its LUN number now has volume ${tenant}, which is left alone`)
    : { volume, wwid, byAddress: true };
}

function isOtherMap(uuid: string, wwid: string | undefined): boolean {
  return uuid.startsWith('mpath-') && uuid !== `mpath-${wwid}`;
}

/** A disk may have several names. Its map's is the one to go by. */
function spelling(sysfs: Sysfs, disk: Disk | undefined): string | undefined {
  return disk?.wwids.find((wwid) => sysfs.mapOf(wwid)) ?? disk?.wwids[0];
}

/** A session may be known by the address of a portal that the request gives by name. */
async function resolved(sysfs: Sysfs, address: Address): Promise<Address[]> {
  if (address.transport !== 'iscsi') return [address];
  const [, name = '', port] = /^(.*):(\d+)$/.exec(address.portal) ?? [];
  if (name.startsWith('[') || isIP(name)) return [address];
  const sessions = sysfs.sessions().filter(({ iqn }) => iqn.toLowerCase() === address.iqn.toLowerCase());
  if (sessions.length === 0 || sessions.some(({ portal }) => portal === address.portal)) return [address];
  const found = await lookup(name, { all: true });
  return found.map((ip) => ({ ...address, portal: canonicalPortal(`[${ip.address}]:${port}`) ?? address.portal }));
}

/** An instance's SAN volumes: those in the records, and those that its domain names. */
export function volumesOf(host: Host, sysfs: Sysfs, instance: string): VolumeRequest[] {
  const recorded = host.records.all().filter(({ instances }) => instance in instances);
  const volumes = new Map<string, VolumeRequest>();
  for (const disk of domainDisks(sysfs.files, host.libvirtDirs, (xml) => xml.includes(instance))) {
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
    volumes.set(volume, { volumeId: volume, addresses: [] });
  }
  return [...volumes.values()];
}

function wwidBeneath(sysfs: Sysfs, device: string): string | undefined {
  if (!device.startsWith('dm-')) return sysfs.disk(device)?.address && spelling(sysfs, sysfs.disk(device));
  const { uuid: dmUuid = '', slaves: [slave] = [] } = sysfs.mapping(device) ?? {};
  if (dmUuid.startsWith('CRYPT-') && slave) return wwidBeneath(sysfs, slave);
  return /^mpath-(.+)/.exec(dmUuid)?.[1];
}
