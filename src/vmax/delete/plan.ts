// Decides, from what was read of a volume, whether it may be deleted and what that takes.

import { blockers } from '../../contract/array-blockers.ts';
import type { Blocker } from '../../contract/report.ts';
import type { ArrayVolume, Group, Snapshot } from '../unisphere/resources.ts';
import {
  describeLink,
  hasFailed,
  isDisposable,
  isSafeToUnlink,
  type LinkRef,
  refOf,
  type SnapshotLink,
  type SnapshotRef,
} from './snapvx.ts';

export interface DeviceSurvey {
  volume: ArrayVolume;
  groups: Group[];
  snapshots: Snapshot[];
  /** The link of which this volume is the target. */
  origin?: SnapshotLink;
  /** Its nocopy targets that have snapshots of their own. */
  cascading: string[];
  freesFirst: boolean;
}

export interface DeleteTerms {
  /** The operator lets a clone's own link be broken before it is ready. */
  symforce: boolean;
  /** The snapshot policies of groups that it has left already. */
  policies: string[];
}

export interface DeletePlan {
  targets: LinkRef[];
  snapshots: SnapshotRef[];
  origin?: LinkRef & { symforce: boolean };
  /** The temporary snapshot that this clone was made from, if it has a stable id. */
  cloneSnapshot?: SnapshotRef;
  groups: string[];
  freesFirst: boolean;
}

export type DeleteDecision =
  | { kind: 'refused'; blocker: Blocker }
  /** `leave` names the groups that the volume must leave now, or their `policies` would keep making snapshots of it. */
  | { kind: 'held'; blocker: Blocker; leave?: string[]; policies?: string[] }
  | { kind: 'unfinished'; blocker: Blocker; links: LinkRef[] }
  | { kind: 'ready'; plan: DeletePlan };

/** Cinder moves a volume here when it gives the volume up but keeps its data. */
export const UNMANAGED_GROUP = 'OS-Unmanaged';
/** Cinder's SRDF management groups, and its default groups for replicated volumes. */
const SRDF_GROUP = /^OS-.+-(rdf-sg|R[EAM]-SG)$/;

export function refusal({ volume, groups }: Pick<DeviceSurvey, 'volume' | 'groups'>): Blocker | undefined {
  const { device } = volume;
  if (volume.rdfGroups.length > 0) return blockers.replicated(device, volume.rdfGroups);
  const srdfGroup = volume.groups.find((name) => SRDF_GROUP.test(name));
  if (srdfGroup) return blockers.halfReplicated(device, srdfGroup);
  if (volume.groups.includes(UNMANAGED_GROUP)) return blockers.unmanaged(device);
  const masked = volume.exported || groups.some((group) => group.masked);
  return masked ? blockers.masked(device, [...new Set(groups.flatMap(({ views }) => views))]) : undefined;
}

export function decide(survey: DeviceSurvey, terms: DeleteTerms): DeleteDecision {
  const { volume, snapshots, origin } = survey;
  const blocker = refusal(survey);
  if (blocker) return { kind: 'refused', blocker };
  const kept = keptSnapshots(survey, terms);
  if (kept) return kept;

  // Symforce corrupts a link's target. So it is only for the volume being deleted, and only if that has no snapshots.
  const forceable = origin !== undefined && snapshots.length === 0;
  const symforce = forceable && terms.symforce && !isSafeToUnlink(origin.link);
  const outgoing = snapshots.flatMap((snapshot) => snapshot.links.map((link) => ({ snapshot, link })));
  const mustFinish = origin && !symforce ? [...outgoing, origin] : outgoing;
  const unfinished = mustFinish.filter(({ link }) => !isSafeToUnlink(link));
  const failed = unfinished.find(({ link }) => hasFailed(link));
  if (failed) return { kind: 'held', blocker: blockers.linkFailed(failed.snapshot.source, failed.link.targetDevice) };
  if (unfinished.length > 0) {
    const described = unfinished.map(({ snapshot, link }) => describeLink(snapshot.source, link));
    return {
      kind: 'unfinished',
      blocker: blockers.linkUnfinished(described, forceable),
      links: unfinished.map(linkRef),
    };
  }
  const [cascading] = survey.cascading;
  if (cascading) return { kind: 'held', blocker: blockers.cascade(cascading) };

  const ownsSnapshot = origin && isDisposable(origin.snapshot) && origin.snapshot.snapId !== undefined;
  return {
    kind: 'ready',
    plan: {
      targets: outgoing.map(linkRef),
      snapshots: snapshots.map(refOf),
      origin: origin && { ...linkRef(origin), symforce },
      cloneSnapshot: ownsSnapshot ? refOf(origin.snapshot) : undefined,
      groups: volume.groups,
      freesFirst: survey.freesFirst,
    },
  };
}

function keptSnapshots({ volume, groups, snapshots }: DeviceSurvey, terms: DeleteTerms): DeleteDecision | undefined {
  const kept = snapshots.filter((snapshot) => !isDisposable(snapshot));
  if (kept.length === 0) return undefined;
  const namesOf = (some: Snapshot[]): string[] => [...new Set(some.map(({ name }) => name))];
  const policies = [...new Set([...terms.policies, ...groups.flatMap((group) => group.policies)])];
  const usersOwn = kept.filter(({ name, secured }) => !secured && !policies.includes(name));
  if (usersOwn.length > 0) return { kind: 'refused', blocker: blockers.userSnapshot(volume.device, namesOf(usersOwn)) };
  const leave = groups.some((group) => group.policies.length > 0) ? volume.groups : undefined;
  return { kind: 'held', blocker: blockers.retainedSnapshot(volume.device, namesOf(kept)), leave, policies };
}

function linkRef({ snapshot, link }: SnapshotLink): LinkRef {
  return { ...refOf(snapshot), target: link.targetDevice };
}
