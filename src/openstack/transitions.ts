// The statuses that a Cinder volume only passes through.
import type { CinderVolume } from './cinder.ts';

interface Transition {
  /** It copies data, and so can take many hours. */
  copies?: true;
  /** If it stops halfway, the volume's data is incomplete. */
  writes?: true;
}

const TRANSITIONS = new Map<string, Transition>([
  ['reserved', {}],
  ['attaching', {}],
  ['detaching', {}],
  ['deleting', {}],
  ['extending', {}],
  ['unmanaging', {}],
  ['managing', { writes: true }],
  ['creating', { copies: true, writes: true }],
  ['downloading', { copies: true, writes: true }],
  ['restoring-backup', { copies: true, writes: true }],
  ['reverting', { copies: true, writes: true }],
  ['uploading', { copies: true }],
  ['backing-up', { copies: true }],
  ['retyping', { copies: true }],
]);

export function transitionOf({ status }: CinderVolume): Transition | undefined {
  return TRANSITIONS.get(status);
}

/** Cinder connects such a volume to its own host with no attachment, whatever status it shows. */
export function isCindersOwn({ status, migrating, backupCopy }: CinderVolume): boolean {
  return status !== 'error_deleting' && (migrating || backupCopy || status === 'maintenance');
}

/** The status that a stuck volume should have. Its tenant must not be offered half-written data. */
export function restingStatus(volume: CinderVolume): 'error' | 'in-use' | 'available' {
  if (transitionOf(volume)?.writes) return 'error';
  return volume.hosts.size > 0 ? 'in-use' : 'available';
}
