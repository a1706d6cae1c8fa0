import type { NovaProcess } from './nova-process.ts';

/** A process's start is known only to about a second. */
const START_KNOWN_TO_MS = 2000;

/** Whether the hook's note that it was loaded is from this nova-compute, and not from an earlier one. */
export function wasLoadedBy({ startedAt }: NovaProcess, { loadedAt }: { loadedAt: number }): boolean {
  return loadedAt >= startedAt - START_KNOWN_TO_MS;
}
