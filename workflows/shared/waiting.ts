// How all three workflows wait on a blocker, and how they back off. The direct detach uses it too, so it has no Temporal.

export interface BlockerWait<Result> {
  /** The volumes that wait. */
  subjects: string[];
  /** Returns when the blocker has cleared or changed. */
  watch(): Promise<Result>;
  /** Ends the wait early. */
  wakeIf?(): boolean;
}

export interface Waiter {
  /**
   * Gives the result of `watch`, or `undefined` as soon as `wakeIf` holds or an operator sends `retry` or `force`.
   * A signal that has come since the volumes last waited counts too.
   */
  waitOnBlocker<Result>(wait: BlockerWait<Result>): Promise<Result | undefined>;
  sleep(ms: number): Promise<void>;
}

const DELAYS = {
  hostStep: { firstMs: 1000, longestMs: 60_000 },
  arrayStep: { firstMs: 1000, longestMs: 300_000 },
  /** Nova's or Cinder's blocker keeps changing, and each change adds to the history. */
  cloudStep: { firstMs: 250, longestMs: 3_600_000 },
  /** A SCSI rescan keeps bringing the volume back. */
  rescan: { firstMs: 50, longestMs: 5000 },
};

type RetryCause = keyof typeof DELAYS;

/** The delay doubles with each earlier retry. */
export function backOffMs(cause: RetryCause, retries: number): number {
  const { firstMs, longestMs } = DELAYS[cause];
  return Math.min(firstMs * 2 ** retries, longestMs);
}

/** Waits on a blocker that can't be watched: only another try shows whether it has cleared. */
export function backOff(waiter: Waiter, subjects: string[], cause: RetryCause, retries: number): Promise<void> {
  return waiter.waitOnBlocker({ subjects, watch: () => waiter.sleep(backOffMs(cause, retries)) });
}
