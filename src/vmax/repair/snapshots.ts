// Terminates the temporary snapshots that Cinder made for a clone and never cleaned up.
import type { VmaxArray } from '../array.ts';
import { type ArrayStep, CHANGED, type StepResult } from '../delete/guard.ts';
import { isTemporary } from '../delete/snapvx.ts';
import { guardedWrite, snapshotRequest } from '../delete/teardown.ts';
import type { ListedSnapshot } from '../unisphere/inventory.ts';

/** A new one has no link either, for a moment. So only those that have expired, or were taken by `asOf`, count. */
export function staleSnapshots(source: string, snapshots: ListedSnapshot[], asOf: number): ListedSnapshot[] {
  return snapshots.filter(({ name, linked, secured, expired, takenAt }) => {
    const isOld = expired || (takenAt !== undefined && takenAt <= asOf);
    return isTemporary({ source, name }) && !linked && !secured && isOld;
  });
}

/** `listed` is all of the device's snapshots, as they were when `stale` was chosen from them. */
export function terminateStale(
  array: VmaxArray,
  step: ArrayStep,
  stale: ListedSnapshot,
  listed: ListedSnapshot[],
): Promise<StepResult> {
  const source = step.target.device;
  const { name, snapId, generation } = stale;
  return array.serialize({ source, name, snapId }, () =>
    guardedWrite(array, step, source, (_, snapshots, connection) => {
      const namesakes = snapshots.filter((each) => each.name === name);
      // Without a stable id, a new snapshot of the same name has given this generation to another.
      const renumbered =
        snapId === undefined && namesakes.length !== listed.filter((each) => each.name === name).length;
      const found = namesakes.find((each) => (snapId ? each.snapId === snapId : each.generation === generation));
      if (renumbered || !found || found.links.length > 0) return CHANGED;
      return { action: 'terminate a stale snapshot', method: 'DELETE', ...snapshotRequest(connection, found) };
    }),
  );
}
