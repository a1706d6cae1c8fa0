// Watching what the array does in the background, and choosing when to look next.
import type { VmaxArray } from '../array.ts';
import type { ArraySettings } from '../unisphere/server.ts';
import { identifyDevice, type Target } from './identity.ts';
import { describeLink, findLink, hasFailed, isWhole, type LinkRef, matching } from './snapvx.ts';

/** What is still awaited. A look gives undefined once the wait is over. */
export interface Remaining {
  progress: string;
  percent?: number;
}

/** The wait is over when every link is whole or gone, or one has failed. One read serves all the links of a source. */
export function lookAtLinks(array: VmaxArray, refs: LinkRef[], notBefore: number): Promise<Remaining | undefined> {
  return array.failover.through(async (connection) => {
    const sources = [...new Set(refs.map(({ source }) => source))];
    const sessions = await Promise.all(sources.map((source) => array.sessions(connection, source, 'watch', notBefore)));
    const unfinished = refs
      .flatMap(
        (ref) => findLink(matching(sessions[sources.indexOf(ref.source)]?.snapshots ?? [], ref), ref.target) ?? [],
      )
      .filter(({ link }) => !isWhole(link))
      .toSorted((a, b) => (a.link.percentageCopied ?? 0) - (b.link.percentageCopied ?? 0));
    const [slowest] = unfinished;
    if (!slowest || unfinished.some(({ link }) => hasFailed(link))) return undefined;
    const { snapshot, link } = slowest;
    const percent = link.copy ? link.percentageCopied : undefined;
    const state = percent === undefined ? `${link.defined ? link.state : 'not yet defined'}` : `at ${percent}%`;
    return { progress: `${describeLink(snapshot.source, link)} is ${state}`, percent };
  });
}

export function lookAtAllocation(array: VmaxArray, target: Target): Promise<Remaining | undefined> {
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

/**
 * Work that shows progress is looked at half-way to its expected end. Work that shows none is looked at after a
 * fortieth of the time it has taken, so that polling adds little to any wait and a long one costs few reads.
 */
export function nextInterval(
  settings: ArraySettings,
  waited: number,
  first?: ProgressSample,
  latest?: ProgressSample,
): number {
  const rate = first && latest ? (latest.percent - first.percent) / (latest.at - first.at) : 0;
  const interval = latest && rate > 0 ? Math.min((100 - latest.percent) / rate / 2, waited / 4) : waited / 40;
  return Math.round(Math.min(Math.max(interval, settings.poll_interval), settings.max_poll_interval));
}
