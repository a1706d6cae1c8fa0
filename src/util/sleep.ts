import { setTimeout as sleep } from 'node:timers/promises';

/** Gives true once the time has passed, or false as soon as `signal` aborts. */
export function sleepUnlessAborted(ms: number, signal: AbortSignal): Promise<boolean> {
  return sleep(ms, true, { signal }).catch(() => false);
}
