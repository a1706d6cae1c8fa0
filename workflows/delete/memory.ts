// What a delete remembers from one pass to the next. It is also the input of a run that continued as new.
import type { DeleteStep, QueueEntry } from '../../src/contract/delete-request.ts';
import type { Force, Item } from '../../src/contract/report.ts';
import type { SnapshotRef } from '../../src/vmax/delete/snapvx.ts';

/** What a write destroys: a clone's unfinished copy, the volume's data, or the device. */
export type Loss = 'copy' | 'data' | 'device';

export interface Memory {
  entry: QueueEntry;
  nameId?: string;
  /** The array whose workers take its activities. Unset, any control worker does. */
  route?: string;
  /** The hook has told Cinder that the volume is deleted. */
  cinderTold?: boolean;
  /** The device has been seen named `OS-<id>`. */
  hadFullName?: boolean;
  /** The array has been changed, or may have been. From then on only a live volume ends the delete as refused. */
  begun?: boolean;
  /** The latest write was the delete of the device itself. */
  deleteSent?: boolean;
  /** The worst that a write has destroyed. */
  lost?: Loss;
  /** What a write whose outcome is unknown may have destroyed. */
  perhapsLost?: Loss;
  /** The snapshot that it was cloned from. Nothing on the array ties the two together once they are unlinked. */
  cloneSnapshot?: SnapshotRef;
  /** The snapshot policies of the storage groups that it has left. */
  policies: string[];
  symforceRefused?: boolean;
  /** The array has refused to delete the volume until it is deallocated. */
  mustFree?: boolean;
  /** How often it has failed since a step last joined `stepsDone`. */
  failures: number;
  stepsDone?: DeleteStep[];
  /** How often the array has differed from the plan. */
  changes: number;
  item?: Item;
  forces?: Record<string, Force>;
}

/** What becomes of the device if the delete goes no further. */
export function describeLeftBehind(volumeId: string, { lost, perhapsLost, entry }: Memory): string {
  const device = entry.device && entry.array ? `device ${entry.device} of array ${entry.array}` : 'its device';
  if (lost === 'device') return `it is gone from the array. If Cinder still lists it: unmoor delete ${volumeId}`;
  if (perhapsLost === 'device') return `${device} may already be deleted. To see: unmoor delete ${volumeId} --dry-run`;
  if (lost === 'data') return `the data of ${device} is erased, and the empty device stays behind`;
  if (perhapsLost === 'data') return `${device} stays behind, but its data may already be erased`;
  if (lost || perhapsLost) return `${device} stays behind, but its copy was forced to stop, so its data is incomplete`;
  return `this delete has erased nothing, and ${device} stays behind`;
}
