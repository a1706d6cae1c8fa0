// Tells the host's own disks from a guest's disk that somebody has mounted on the host.

import type { Host } from '../host.ts';
import type { Files } from '../machine/machine.ts';
import { domainIndex, domainTexts } from './domain-index.ts';
import { devicesOf, type Footprint, mappingsOf, withPartitions } from './footprint.ts';
import { parseMountinfo } from './mounts.ts';

/** The host's files, whether or not this process is in a container. */
const HOST_ROOT = '/proc/1/root';
const UNIT_DIRS = ['/etc/systemd/system', '/run/systemd/system', '/run/systemd/generator', '/usr/lib/systemd/system'];

/** Where the file system hierarchy puts mounts that are not meant to last. */
const TEMPORARY = /^\/(mnt|media|run\/media)(\/|$)|^\/tmp\//;

export const SWAP = 'swap';

/** Where the host itself has a volume, or anything built on it, mounted; SWAP for swap. */
export function hostMounts(files: Files): (footprint: Footprint) => string[] {
  const swaps = [...(files.read('/proc/swaps') ?? '').matchAll(/^\/dev\/\S+/gm)];
  const mounts = [
    ...parseMountinfo(files.read('/proc/1/mountinfo') ?? ''),
    ...swaps.map(([source]) => ({ devno: '', mountPoint: SWAP, source })),
  ];
  const byName = new Map<string, string[]>();
  for (const { devno, source, mountPoint } of mounts) {
    // A source's name may have gone to another device, so it counts only where there is no real number.
    const key = /^(0:|$)/.test(devno) ? source : devno;
    byName.set(key, [...(byName.get(key) ?? []), mountPoint]);
  }
  return (footprint) => {
    const devices = [...devicesOf(footprint), ...footprint.foreignHolders.flatMap(withPartitions)];
    const names = devices.flatMap((device) => [device.devno, `/dev/${device.name}`]);
    const aliases = [...mappingsOf(footprint), ...footprint.foreignHolders].map(
      ({ dmName }) => `/dev/mapper/${dmName}`,
    );
    return [...names, ...aliases].flatMap((name) => byName.get(name) ?? []);
  };
}

/** Why this is the host's own disk, if it is. `mounts` are its `hostMounts`. */
export function hostDiskReason(host: Host, files: Files, footprint: Footprint, mounts: string[]): string | undefined {
  const local = [...footprint.paths, ...footprint.reassignedPaths].find((disk) => !disk.address);
  if (local) return `${local.name} is on neither iSCSI nor Fibre Channel`;

  const mountPoints = mounts.filter((mountPoint) => mountPoint !== SWAP).map(plainPath);
  if (mountPoints.length === 0) return undefined;
  const declared = declaredMounts(files);
  const needed = neededFiles(host, files);
  for (const mountPoint of mountPoints) {
    const source = declared.get(mountPoint);
    if (source) return `it holds ${mountPoint}, which ${source} mounts`;
    const file = needed.find((path) => `${path}/`.startsWith(`${mountPoint.replace(/\/$/, '')}/`));
    if (file) return `it holds ${mountPoint}, and so ${file}`;
  }

  const lasting = mountPoints.find((mountPoint) => !TEMPORARY.test(mountPoint));
  if (!lasting || belongsToGuest(host, files, footprint)) return undefined;
  return `it holds ${lasting}, and no record or domain says that it is a guest's`;
}

/** By its devices alone: a request can bring a guest's volume id with any address. */
function belongsToGuest(host: Host, files: Files, footprint: Footprint): boolean {
  if (host.records.byWwid(footprint.wwid)?.state === 'connected') return true;
  return domainIndex(host, files)(footprint).length > 0;
}

/** Each mount point that the host is set up to mount, with the file that says so. */
function declaredMounts(files: Files): Map<string, string> {
  const declared = new Map<string, string>();
  for (const dir of UNIT_DIRS) {
    for (const unit of files.list(`${HOST_ROOT}${dir}`).filter((name) => name.endsWith('.mount'))) {
      const where = /^\s*Where\s*=\s*(.*\S)/m.exec(files.read(`${HOST_ROOT}${dir}/${unit}`) ?? '')?.[1];
      if (where) declared.set(plainPath(where), unit);
    }
  }
  const fstab = files.read(`${HOST_ROOT}/etc/fstab`) ?? '';
  for (const [, mountPoint = ''] of fstab.matchAll(/^[ \t]*[^#\s]\S*[ \t]+(\/\S*)/gm)) {
    declared.set(plainPath(mountPoint), '/etc/fstab');
  }
  return declared;
}

/** What unmoor, os-brick and libvirt keep on the host's file systems, with the image files of every domain. */
function neededFiles(host: Host, files: Files): string[] {
  const images = domainTexts(host, files)
    .flatMap((xml) => [...xml.matchAll(/<source\b[^>]*\bfile=['"]([^'"]+)/g)])
    .map(([, file = '']) => file);
  return [host.records.dir, host.osBrickLock, ...host.libvirtDirs, ...images];
}

/** Without fstab's and mountinfo's octal escapes, or a trailing slash. */
function plainPath(path: string): string {
  const decoded = path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
  return decoded.replace(/(?<=.)\/+$/, '');
}
