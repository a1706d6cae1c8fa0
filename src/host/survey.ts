// The snapshot that a decision is made on: a volume's devices, what its target says, and who uses it.
import { LATE, within } from './deadline.ts';
import { devicesOf, type Footprint, footprintOf, mappingsOf } from './footprint.ts';
import type { Host } from './host.ts';
import { type DomainDisk, domainDisks, openDevice } from './libvirt.ts';
import { type BlockDevice, type Files, type MappingRef, type User, WATCHERS } from './machine.ts';
import { parseMountinfo } from './mounts.ts';
import type { Disk, Mapping, Sysfs } from './sysfs.ts';
import { wwidsOf } from './vpd.ts';

export type Verdict =
  /** The target answered with this volume's identity. */
  | 'ours'
  /** It answered with another's. */
  | 'foreign'
  /** It said that there is no such LUN. */
  | 'unmapped'
  | 'dead'
  /** It has not answered, and the kernel has not yet given up on it. */
  | 'unsure';

export interface Survey extends Footprint {
  /** For each path and stray, by name. */
  verdicts: Record<string, Verdict>;
  /** For each mapping, by name: its opens, less those of the devices built on it. */
  opens: Record<string, number>;
  users: User[];
  /** Where the host itself has it, or anything built on it, mounted; `swap` for swap. */
  hostMounts: string[];
  domains: DomainDisk[];
  /** The instances in its record. */
  instances: string[];
}

export interface Subject {
  wwid: string;
  /** The name of its record. */
  volume: string;
  /** With no map's open count to go by, every way of using a disk must be searched for. */
  hadMap: boolean;
}

export const refOf = ({ name, devno }: BlockDevice): BlockDevice => ({ name, devno });
export const mappingRefOf = ({ name, devno, dmName, uuid }: Mapping): MappingRef => ({ name, devno, dmName, uuid });

/** One search of the host serves all the volumes. A path that takes longer than `patienceMs` is `unsure`. */
export async function survey(host: Host, sysfs: Sysfs, subjects: Subject[], patienceMs: number): Promise<Survey[]> {
  if (subjects.length === 0) return [];
  const { machine, records } = host;
  const found = subjects.map((subject) => ({ ...subject, footprint: footprintOf(sysfs, subject.wwid) }));
  const footprints = found.map(({ footprint }) => footprint);
  const mappings = footprints.flatMap(mappingsOf);
  const devices = footprints.flatMap(devicesOf).map(refOf);

  const findUse = async (): Promise<{ opens: Map<string, number>; users: User[] }> => {
    const counts = mappings.length > 0 ? await machine.probe('openCounts', mappings.map(mappingRefOf)) : [];
    const opens = new Map(
      mappings.map(({ name, holders }, at) => [name, Math.max(0, (counts[at] ?? 0) - holders.length)]),
    );
    const thorough = found.some(({ hadMap }) => !hadMap) || [...opens.values()].some((count) => count > 0);
    return { opens, users: devices.length > 0 ? await machine.probe('users', devices, thorough) : [] };
  };
  const [verdicts, { opens, users }] = await Promise.all([
    Promise.all(footprints.map((footprint) => judgePaths(host, footprint, patienceMs))),
    findUse(),
  ]);

  const usersByDevice = new Map<string, User[]>();
  for (const user of users) {
    const watcher = user.kind === 'process' && WATCHERS.has(user.command);
    if (!watcher) usersByDevice.set(user.devno, [...(usersByDevice.get(user.devno) ?? []), user]);
  }
  const mountsOf = hostMounts(sysfs.files);
  const domainsOf = domainIndex(host, sysfs.files, found);
  return found.map(({ volume, footprint }, at) => {
    const { instances = {}, departed = [] } = records.byVolume(volume) ?? {};
    return {
      ...footprint,
      verdicts: verdicts[at] ?? {},
      opens: Object.fromEntries(mappingsOf(footprint).map(({ name }) => [name, opens.get(name) ?? 0])),
      users: devicesOf(footprint).flatMap(({ devno }) => usersByDevice.get(devno) ?? []),
      hostMounts: mountsOf(footprint),
      domains: domainsOf(volume, footprint).filter(({ running, instance }) => running || !departed.includes(instance)),
      instances: Object.keys(instances),
    };
  });
}

export async function judgePaths(
  { machine }: Host,
  { wwid, paths, strays }: Footprint,
  patienceMs: number,
): Promise<Record<string, Verdict>> {
  const judge = async (disk: Disk): Promise<Verdict> => {
    // No I/O goes down a path that the kernel knows to be in trouble, nor to a local disk.
    if (disk.state.includes('offline')) return 'dead';
    if (disk.state !== 'running' || !disk.address) return 'unsure';
    const inquiry = await within(patienceMs, machine.probe('inquire', refOf(disk)));
    if (inquiry === LATE) return 'unsure';
    if (inquiry.kind !== 'answered') return inquiry.kind === 'unmapped' ? 'unmapped' : 'dead';
    const live = wwidsOf(inquiry.page83);
    if (live.length === 0) return 'dead';
    return live.includes(wwid) ? 'ours' : 'foreign';
  };
  return Object.fromEntries(
    await Promise.all([...paths, ...strays].map(async (disk) => [disk.name, await judge(disk)])),
  );
}

export function hostMounts(files: Files): (footprint: Footprint) => string[] {
  const swaps = [...(files.read('/proc/swaps') ?? '').matchAll(/^\/dev\/\S+/gm)];
  const mounts = [
    ...parseMountinfo(files.read('/proc/1/mountinfo') ?? ''),
    ...swaps.map(([source]) => ({ devno: '', mountPoint: 'swap', source })),
  ];
  const byName = new Map<string, string[]>();
  for (const { devno, source, mountPoint } of mounts) {
    // A source's name may have gone to another device, so it counts only where there is no real number.
    const key = /^(0:|$)/.test(devno) ? source : devno;
    byName.set(key, [...(byName.get(key) ?? []), mountPoint]);
  }
  return (footprint) => {
    const devices = [...devicesOf(footprint), ...footprint.strangers];
    const names = devices.flatMap((device) => [device.devno, `/dev/${device.name}`]);
    const aliases = [...mappingsOf(footprint), ...footprint.strangers].map(({ dmName }) => `/dev/mapper/${dmName}`);
    return [...names, ...aliases].flatMap((name) => byName.get(name) ?? []);
  };
}

/** A domain names a volume by its serial, by a path with its WWID in it, or, while it runs, by the device it has open. */
function domainIndex(
  host: Host,
  files: Files,
  subjects: Subject[],
): (volume: string, footprint: Footprint) => DomainDisk[] {
  const names = new Set(subjects.flatMap(({ volume, wwid }) => [volume, wwid]));
  const mentions = (xml: string): boolean =>
    xml.includes('<domstatus') ||
    (xml.match(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\w{17,}/g) ?? []).some((word) => names.has(word));
  const index = new Map<string | undefined, DomainDisk[]>();
  for (const disk of domainDisks(files, host.libvirtDirs, mentions)) {
    const named = [disk.serial, /\w+$/.exec(disk.source)?.[0]].filter((name) => names.has(name ?? ''));
    for (const key of [...named, openDevice(files, disk)]) index.set(key, [...(index.get(key) ?? []), disk]);
  }
  return (volume, footprint) => {
    const keys = [volume, footprint.wwid, ...devicesOf(footprint).map(({ name }) => name)];
    return [...new Set(keys.flatMap((key) => index.get(key) ?? []))];
  };
}
