// What a volume's target says of each of its paths, asked now.
import { LATE, within } from '../../util/deadline.ts';
import type { Host } from '../host.ts';
import type { Inquiry } from '../machine/machine.ts';
import type { Footprint } from './footprint.ts';
import type { Disk } from './sysfs.ts';
import { presenceOf, wwidsOf } from './vpd.ts';

export type PathVerdict =
  /** The target answered with this volume's identity. */
  | 'ours'
  /** It did, but serves no I/O through this port for now. */
  | 'not-ready'
  /** It answered with another's. */
  | 'foreign'
  /** It said that there is no such LUN. */
  | 'unmapped'
  | 'dead'
  /** It has not answered, and the kernel has not yet given up on it. */
  | 'unsure';

export interface Judged extends Footprint {
  /** For each path and stray, by name. */
  verdicts: Record<string, PathVerdict>;
}

export function isDisowned(verdict: PathVerdict): boolean {
  return verdict === 'unmapped' || verdict === 'foreign';
}

/** The names of the disks that have one of these verdicts. */
export function judgedAs({ verdicts }: Pick<Judged, 'verdicts'>, ...kinds: PathVerdict[]): string[] {
  return Object.entries(verdicts).flatMap(([name, verdict]) => (kinds.includes(verdict) ? name : []));
}

/** No I/O goes down a path that the kernel knows to be in trouble, nor to a local disk. */
export async function ask({ machine }: Host, disk: Disk, patienceMs: number): Promise<Inquiry | typeof LATE> {
  if (disk.state.includes('offline')) return { kind: 'unreachable' };
  if (disk.state !== 'running' || !disk.address) return LATE;
  return within(patienceMs, machine.probe('inquire', { name: disk.name, devno: disk.devno }));
}

function verdictOn(wwid: string, inquiry: Inquiry | typeof LATE): PathVerdict {
  if (inquiry === LATE) return 'unsure';
  if (inquiry.kind !== 'answered') return inquiry.kind === 'unmapped' ? 'unmapped' : 'dead';
  const live = wwidsOf(inquiry.page83);
  const presence = presenceOf(inquiry.page83);
  // Some arrays say "not connected" of a LUN that they lack. A port in ALUA "unavailable" says it, and names the volume.
  if (presence === 'not-connected' && live.includes(wwid)) return 'dead';
  if (presence !== 'connected') return 'unmapped';
  if (live.length === 0) return 'dead';
  if (!live.includes(wwid)) return 'foreign';
  return inquiry.ready ? 'ours' : 'not-ready';
}

/** A disk that takes longer than `patienceMs` is `unsure`. */
export async function judgeDisks(
  host: Host,
  wwid: string,
  disks: Disk[],
  patienceMs: number,
): Promise<Judged['verdicts']> {
  const entries = disks.map(async (disk) => [disk.name, verdictOn(wwid, await ask(host, disk, patienceMs))]);
  return Object.fromEntries(await Promise.all(entries));
}

export async function judgePaths(host: Host, footprint: Footprint, patienceMs: number): Promise<Judged> {
  const { wwid, paths, reassignedPaths } = footprint;
  return { ...footprint, verdicts: await judgeDisks(host, wwid, [...paths, ...reassignedPaths], patienceMs) };
}
