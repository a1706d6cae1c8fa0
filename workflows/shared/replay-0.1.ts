import { patched } from '@temporalio/workflow';

/**
 * True while Temporal replays events that unmoor 0.1 recorded, when the code must issue the commands that 0.1 did.
 * It adds a marker to the history, so ask it last, and only where the two versions differ.
 */
export function isReplaying01(): boolean {
  return !patched('after-0.1');
}
