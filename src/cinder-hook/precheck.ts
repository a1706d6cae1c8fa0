// What the Cinder hook asks an array before it answers. Nothing here writes.
import type { Blocker } from '../contract/report.ts';
import type { Arrays } from '../vmax/arrays.ts';
import type { Target } from '../vmax/delete/identity.ts';
import { inspect } from '../vmax/delete/inspect.ts';
import { ArrayFault } from '../vmax/unisphere/fault.ts';
import { readSessions } from '../vmax/unisphere/resources.ts';

export type PrecheckVerdict =
  { verdict: 'accept' | 'gone' | 'replicated' | 'bare-name' } | { verdict: 'refused'; blocker: Blocker };

/** Both throw an ArrayFault if the array can't be asked. */
export interface ArrayChecks {
  /** Whatever only takes time, such as a link that is still copying, is accepted. */
  precheck(target: Target): Promise<PrecheckVerdict>;
  /** The devices that are linked to this snapshot of `device`. */
  linkedTargets(snapshot: { array: string; device: string; snapshotName: string }): Promise<string[]>;
}

export function arrayChecks(arrays: Arrays): ArrayChecks {
  return {
    async precheck(target) {
      const found = await inspect(arrays.select(target.array), { ...target, policies: [] }, 'inspection');
      if (found.kind === 'gone') return { verdict: 'gone' };
      if (found.kind !== 'refused') return { verdict: found.bareName ? 'bare-name' : 'accept' };
      const { blocker } = found;
      return blocker.code === 'volume-replicated' ? { verdict: 'replicated' } : { verdict: 'refused', blocker };
    },
    async linkedTargets({ array, device, snapshotName }) {
      const [{ failover }] = arrays.select(array);
      const { snapshots } = await failover.through((connection) => readSessions(connection, device, 'inspection'));
      const links = snapshots.filter(({ name }) => name === snapshotName).flatMap((snapshot) => snapshot.links);
      return links.map(({ targetDevice }) => targetDevice).filter((target) => target !== device);
    },
  };
}

/** Unisphere is down or failing. Any other fault lies in this worker's settings, and Cinder may not share it. */
export function isOutage(error: unknown): error is ArrayFault {
  return error instanceof ArrayFault && error.passing;
}
