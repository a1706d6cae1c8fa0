// How a long watch sleeps between two polls without starving the worker's other activities.
import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure } from '@temporalio/activity';

/** Counts the watches that sleep inside their activity, each of which keeps one of the worker's slots. */
export class WatchSlots {
  #free: number;

  constructor(slots: number) {
    this.#free = slots;
  }

  get hasFree(): boolean {
    return this.#free > 0;
  }

  async sleep(ms: number, signal: AbortSignal): Promise<void> {
    this.#free--;
    try {
      await sleep(ms, undefined, { signal });
    } finally {
      this.#free++;
    }
  }
}

/** Thrown to have Temporal's retry timer do the sleeping, which takes no slot, no heartbeat and no event. */
export function stillWaiting(progress: string, nextRetryDelay: number): ApplicationFailure {
  const message = `Still waiting, and nothing has failed: ${progress}`;
  return ApplicationFailure.create({ type: 'StillWaiting', message, category: 'BENIGN', nextRetryDelay });
}
