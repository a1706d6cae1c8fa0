// What a volume's target says of each of its paths, asked now.
import type { Host } from '../host.ts';
import { transportOf } from '../transports/registry.ts';
import type { PathVerdict } from '../transports/transport.ts';
import type { Footprint } from './footprint.ts';
import type { Disk } from './sysfs.ts';

export interface Judged extends Footprint {
  /** For each of `paths` and `reassignedPaths`, by name. */
  verdicts: Record<string, PathVerdict>;
}

/** The target itself has said that the path no longer leads to this volume. */
export function isNoLongerExported(verdict: PathVerdict): boolean {
  return verdict === 'unmapped' || verdict === 'foreign';
}

/** The names of the disks that have one of these verdicts. */
export function judgedAs({ verdicts }: Pick<Judged, 'verdicts'>, ...kinds: PathVerdict[]): string[] {
  return Object.entries(verdicts)
    .filter(([, verdict]) => kinds.includes(verdict))
    .map(([name]) => name);
}

async function judgeDisk({ machine }: Host, wwid: string, disk: Disk, patienceMs: number): Promise<PathVerdict> {
  if (disk.address) return transportOf(disk.address).probe(machine, disk, wwid, patienceMs);
  // A local disk is sent no I/O.
  return disk.state.includes('offline') ? 'dead' : 'unsure';
}

/** A disk that takes longer than `patienceMs` is `unsure`. */
export async function judgeDisks(
  host: Host,
  wwid: string,
  disks: Disk[],
  patienceMs: number,
): Promise<Judged['verdicts']> {
  const entries = disks.map(async (disk) => [disk.name, await judgeDisk(host, wwid, disk, patienceMs)]);
  return Object.fromEntries(await Promise.all(entries));
}

export async function judgePaths(host: Host, footprint: Footprint, patienceMs: number): Promise<Judged> {
  const { wwid, paths, reassignedPaths } = footprint;
  return { ...footprint, verdicts: await judgeDisks(host, wwid, [...paths, ...reassignedPaths], patienceMs) };
}
