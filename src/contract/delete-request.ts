import { literal } from './markdown.ts';
import type { Origin } from './report.ts';
import type { WorkRequest } from './request.ts';

export interface DeleteInput {
  format: 1;
  volumeId: string;
  /** Cinder's `_name_id`: after a migration, the device is named for this uuid. */
  nameId?: string;
  /** Without these, the device is looked up by its identifier. */
  array?: string;
  device?: string;
  /**
   * Cinder is asked in every case. `hook` means that Cinder itself ordered the delete, and `skipped` that an operator
   * vouches for a volume that Cinder does not know.
   */
  cinderCheck: 'required' | 'skipped' | 'hook';
  /** A status that the volume may have until Cinder drops its record: a temporary volume's own, or else `deleted`. */
  hookStatus?: string;
  dryRun?: boolean;
  origin: Origin;
}

/**
 * Array steps have task queues of their own, so that a long queue delays no detach, and waiting delays no delete.
 * An array's own are polled by the workers that have it, and those without a serial by every control worker.
 */
export const stepQueue = (array?: string): string => (array ? `unmoor-array-${array}` : 'unmoor-array');
export const watchQueue = (array?: string): string => (array ? `unmoor-array-watch-${array}` : 'unmoor-array-watch');

/** The hook has told Cinder that the volume is deleted, so Cinder drops its record. Takes no input. */
export const CINDER_TOLD_SIGNAL = 'cinderToldDone';

/** A wait says how far the array has got, in a sentence. */
export const PROGRESS_SIGNAL = 'arrayProgress';

export type DeleteStep =
  | 'starting'
  | 'inspect'
  | 'wait for links'
  | 'unlink'
  | 'terminate snapshots'
  | 'leave storage groups'
  | 'deallocate'
  | 'delete'
  | 'confirm';

/** The `queue` memo of a delete. */
export interface QueueEntry {
  step: DeleteStep;
  array?: string;
  device?: string;
  gigabytes?: number;
  /** When the delete was asked for, in milliseconds since the epoch. */
  since: number;
  /** Cinder has been seen to be deleting the volume, which shows that it is this cloud's. */
  seen?: boolean;
}

export function deleteRequest(input: DeleteInput): WorkRequest {
  const { volumeId, array, device, cinderCheck, dryRun } = input;
  const kind = dryRun ? 'plan-delete' : 'delete';
  const verb = dryRun ? 'Plan the delete of' : 'Delete';
  const terms = { required: undefined, skipped: 'unchecked', hook: 'hook' }[cinderCheck];
  return {
    workflowType: 'deleteVmaxVolume',
    workflowId: [kind, volumeId, array, device, terms].filter(Boolean).join(':'),
    input,
    summary: `${verb} volume ${literal(volumeId)}${array ? ` on array ${literal(array)}` : ''}`,
    subjects: [volumeId],
    array,
  };
}
