// Watching what the array does in the background, and choosing when to poll next.
import type { VmaxArray } from '../array.ts';
import type { Snapshot } from '../unisphere/resources.ts';
import type { ArraySettings } from '../unisphere/server.ts';
import { identifyDevice, type Target } from './identity.ts';
import { describeLink, findLink, hasFailed, isSafeToUnlink, type LinkRef, snapshotsMatching } from './snapvx.ts';

/** What is still awaited. A poll gives undefined once the wait is over. */
export interface Remaining {
  progress: string;
  percent?: number;
}

/** The wait is over when every link is safe to unlink or gone, or one has failed. Each source is read once. */
export function pollLinks(array: VmaxArray, refs: LinkRef[], notBefore: number): Promise<Remaining | undefined> {
  return array.failover.through(async (connection) => {
    const sources = [...new Set(refs.map(({ source }) => source))];
    const sessions = await Promise.all(sources.map((source) => array.sessions(connection, source, 'watch', notBefore)));
    const snapshotsOf = (source: string): Snapshot[] => sessions[sources.indexOf(source)]?.snapshots ?? [];
    const unfinished = refs
      .map((ref) => findLink(snapshotsMatching(snapshotsOf(ref.source), ref), ref.target))
      .filter((found) => found !== undefined)
      .filter(({ link }) => !isSafeToUnlink(link))
      .toSorted((a, b) => (a.link.percentageCopied ?? 0) - (b.link.percentageCopied ?? 0));
    const [slowest] = unfinished;
    if (!slowest || unfinished.some(({ link }) => hasFailed(link))) return undefined;
    const { snapshot, link } = slowest;
    const percent = link.copy ? link.percentageCopied : undefined;
    const linkState = link.defined ? link.state : 'not yet defined';
    const state = percent === undefined ? linkState : `at ${percent}%`;
    return { progress: `${describeLink(snapshot.source, link)} is ${state}`, percent };
  });
}

export function pollAllocation(array: VmaxArray, target: Target): Promise<Remaining | undefined> {
  return array.failover.through(async (connection) => {
    const seen = await identifyDevice(connection, target, 'watch');
    const allocated = seen.kind === 'present' ? seen.volume.allocatedPercent : 0;
    return allocated > 0 ? { progress: `${allocated}% is still allocated`, percent: 100 - allocated } : undefined;
  });
}

export interface ProgressSample {
  at: number;
  percent: number;
}

/** In milliseconds since the epoch, at the pace so far. Undefined until there has been progress. */
export function expectedEnd(first?: ProgressSample, latest?: ProgressSample): number | undefined {
  if (!first || !latest || latest.percent <= first.percent) return undefined;
  return latest.at + ((100 - latest.percent) * (latest.at - first.at)) / (latest.percent - first.percent);
}

/**
 * Work that reports progress is next polled half-way to its expected end. Other work is polled after 2.5% of the time
 * that it has taken so far, so that polling adds little to any wait and a long one costs few reads.
 */
export function nextInterval(
  settings: ArraySettings,
  waited: number,
  first?: ProgressSample,
  latest?: ProgressSample,
): number {
  const end = expectedEnd(first, latest);
  const interval = latest && end ? Math.min((end - latest.at) / 2, waited / 4) : waited / 40;
  return Math.round(Math.min(Math.max(interval, settings.poll_interval), settings.max_poll_interval));
}
