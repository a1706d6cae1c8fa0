// The snapshot that a decision is made on: a volume's devices, what its target says, and who uses it.

import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import type { Host } from '../host.ts';
import { indexBy } from '../lookup.ts';
import type { BlockDevice, Files, MappingRef, User } from '../machine/machine.ts';
import { type DomainsOf, domainIndex } from './domain-index.ts';
import { type Bounds, devicesOf, type Footprint, footprintOf, isMdArray, mappingsOf } from './footprint.ts';
import { hostDiskReason, hostMounts } from './host-disks.ts';
import type { DomainDisk } from './libvirt.ts';
import type { Mapping, Sysfs } from './sysfs.ts';
import { type Judged, judgePaths } from './verdicts.ts';

export interface Survey extends Judged {
  /** For each mapping, by name: its opens, less those of the devices built on it. */
  opens: Record<string, number>;
  users: User[];
  /** The pids of those users that have been killed, but are stuck in the kernel. */
  killed: number[];
  /** Where the host itself has it, or anything built on it, mounted; `swap` for swap. */
  hostMounts: string[];
  /** Why it is the host's own disk, if it is. */
  hostDiskReason?: string;
  domains: DomainDisk[];
  /** The instances in its record. */
  instances: string[];
  /** The other volumes of the request that its layers are also built on. */
  sharers: Judged[];
}

export interface Subject extends Bounds {
  wwid: string;
  /** The name of its record. */
  volume: string;
  /** With no map's open count to go by, every way of using a disk must be searched for. */
  hadMap: boolean;
  /** The other volumes of its request. */
  leaving?: Footprint[];
}

/** multipathd keeps every path open to check it, and the device agent opens one to probe it. Neither is a user. */
const WATCHERS = new Set(['multipathd', 'unmoor-agent']);

export const refOf = ({ name, devno }: BlockDevice): BlockDevice => ({ name, devno });
export const mappingRefOf = ({ name, devno, dmName, uuid }: Mapping): MappingRef => ({ name, devno, dmName, uuid });

/** The search for openers is the longest part of a survey, and can begin before the devices are known. */
export function beginSearch({ machine }: Host): string {
  const search = randomUUID();
  // The survey meets the same failure, and reports it.
  machine.probe('beginSearch', search).catch(() => undefined);
  return search;
}

/** One search of the host serves all the volumes. A path that takes longer than `patienceMs` is `unsure`. */
export async function survey(
  host: Host,
  sysfs: Sysfs,
  subjects: Subject[],
  patienceMs: number,
  begunSearch?: string,
): Promise<Survey[]> {
  if (subjects.length === 0) return [];
  const { machine, records } = host;
  const found = subjects.map((subject) => ({
    ...subject,
    footprint: footprintOf(sysfs, subject.wwid, subject, subject.leaving),
  }));
  const footprints = found.map(({ footprint }) => footprint);
  const mappings = footprints.flatMap(mappingsOf);
  const devices = footprints.flatMap(devicesOf).map(refOf);

  const findUse = async (): Promise<{ opens: Map<string, number>; users: User[]; domainsOf: DomainsOf }> => {
    const uncounted = found.some(({ hadMap }) => !hadMap) || mappings.some(isMdArray);
    const search = async (thorough: boolean, begun?: string): Promise<User[]> =>
      devices.length > 0 ? machine.probe('users', devices, thorough, begun) : [];
    // libvirt's files are read while the device agent searches the processes.
    const [counts, quick, domainsOf] = await Promise.all([
      mappings.length > 0 ? machine.probe('openCounts', mappings.map(mappingRefOf)) : [],
      search(uncounted, begunSearch),
      setImmediate().then(() => domainsIn(host, sysfs)),
    ]);
    const opens = new Map(
      mappings.map(({ name, holders }, at) => [name, Math.max(0, (counts[at] ?? 0) - holders.length)]),
    );
    const isOpen = [...opens.values()].some((count) => count > 0);
    const users = isOpen && !uncounted ? await search(true) : quick;
    return { opens, users, domainsOf };
  };
  const askTargets = found.map(async ({ volume, footprint, leaving = [] }) => {
    const sharing = leaving.filter(({ foreignHolders }) =>
      foreignHolders.some((each) => footprint.layers.includes(each)),
    );
    const [judged, sharers] = await Promise.all([
      judgePaths(host, footprint, patienceMs),
      Promise.all(sharing.map((other) => judgePaths(host, other, patienceMs))),
    ]);
    return { volume, judged, sharers };
  });
  const [answers, { opens, users, domainsOf }] = await Promise.all([Promise.all(askTargets), findUse()]);

  const usersByDevice = indexBy(
    users.filter((user) => !isWatcher(user)),
    ({ devno }) => [devno],
  );
  const mountsOf = hostMounts(sysfs.files);
  return answers.map(({ volume, judged, sharers }) => {
    const { instances = {}, departed = [] } = records.byVolume(volume) ?? {};
    const ownUsers = devicesOf(judged).flatMap(({ devno }) => usersByDevice.get(devno) ?? []);
    const mounts = mountsOf(judged);
    return {
      ...judged,
      opens: Object.fromEntries(mappingsOf(judged).map(({ name }) => [name, opens.get(name) ?? 0])),
      users: ownUsers,
      killed: ownUsers
        .filter((user) => user.kind === 'process')
        .map(({ pid }) => pid)
        .filter((pid) => isKilled(sysfs.files, pid)),
      hostMounts: mounts,
      hostDiskReason: hostDiskReason(host, sysfs.files, judged, mounts),
      domains: domainsOf(judged, volume).filter(({ running, instance }) => running || !departed.includes(instance)),
      instances: Object.keys(instances),
      sharers,
    };
  });
}

const domainsBySnapshot = new WeakMap<Sysfs, DomainsOf>();

/** Surveys that share a snapshot share its reading of libvirt's files. */
function domainsIn(host: Host, sysfs: Sysfs): DomainsOf {
  const domainsOf = domainsBySnapshot.get(sysfs) ?? domainIndex(host, sysfs.files);
  domainsBySnapshot.set(sysfs, domainsOf);
  return domainsOf;
}

function isWatcher(user: User): boolean {
  return user.kind === 'process' && WATCHERS.has(user.command);
}

const SIGKILL_BIT = 1n << 8n;

function isKilled(files: Files, pid: number): boolean {
  const pending = /^ShdPnd:\s+([0-9a-f]+)$/m.exec(files.read(`/proc/${pid}/status`) ?? '')?.[1] ?? '0';
  return (BigInt(`0x${pending}`) & SIGKILL_BIT) !== 0n;
}
