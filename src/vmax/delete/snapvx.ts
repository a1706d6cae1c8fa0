// The SnapVX rules: which snapshots may go, and when a link may be broken.
import type { Link, Snapshot } from '../unisphere/resources.ts';

/** It has no generation: those are renumbered whenever a snapshot of the same name is created or terminated. */
export interface SnapshotRef {
  source: string;
  name: string;
  snapId?: number;
}

export interface LinkRef extends SnapshotRef {
  target: string;
}

export interface SnapshotLink {
  snapshot: Snapshot;
  link: Link;
}

export function refOf({ source, name, snapId }: SnapshotRef): SnapshotRef {
  return { source, name, snapId };
}

/** Cinder made it only in order to clone. A user's snapshot with "temp" in its name is not one. */
export function isTemporary({ source, name }: SnapshotRef): boolean {
  return name.startsWith(`temp-${source}-`) || name.startsWith('EMC_SMI');
}

export function isDisposable(snapshot: Snapshot): boolean {
  return snapshot.expired || (isTemporary(snapshot) && !snapshot.secured);
}

/** Whether the target keeps all its data without the link. An unknown state is not safe. */
export function isSafeToUnlink({ state, copy, defined, percentageCopied }: Link): boolean {
  if (state === 'Restored') return true;
  if (state === 'Copied') return defined !== false && (percentageCopied ?? 100) === 100;
  return state === 'Linked' && defined === true && (copy === false || percentageCopied === 100);
}

export function hasFailed({ state }: Link): boolean {
  return /fail/i.test(state);
}

export function snapshotsMatching(snapshots: Snapshot[], ref: SnapshotRef): Snapshot[] {
  return snapshots.filter(({ name, snapId }) => name === ref.name && snapId === ref.snapId);
}

export function findLink(snapshots: Snapshot[], target: string): SnapshotLink | undefined {
  for (const snapshot of snapshots) {
    const link = snapshot.links.find(({ targetDevice }) => targetDevice === target);
    if (link) return { snapshot, link };
  }
  return undefined;
}

export function describeLink(source: string, { targetDevice, copy }: Link): string {
  if (targetDevice === source) return `the restore of ${source}`;
  return `the ${copy ? 'copy' : 'link'} from ${source} to ${targetDevice}`;
}
