// Read-only questions to the arrays, for the Cinder hook and for `unmoor doctor`.
import type { Settings } from '../config/settings.ts';
import type { Blocker } from '../report.ts';
import { ArrayFault } from '../vmax/blockers.ts';
import type { Dialect } from '../vmax/connection.ts';
import type { Target } from '../vmax/identity.ts';
import { inspect } from '../vmax/inspect.ts';
import { readSessions } from '../vmax/resources.ts';
import { Arrays, arraysOf } from './arrays.ts';

export type Verdict =
  { verdict: 'accept' | 'gone' | 'replicated' | 'bare-name' } | { verdict: 'refused'; blocker: Blocker };

/** Both throw an ArrayFault if the array can't be asked. */
export interface ArrayChecks {
  /** Whatever only takes time, such as a link that is still copying, is accepted. */
  precheck(target: Target): Promise<Verdict>;
  /** The devices that are linked to this snapshot of `device`. */
  linkedTargets(snapshot: { array: string; device: string; snapshotName: string }): Promise<string[]>;
}

export function arrayChecks({ settings }: { settings: Settings }): ArrayChecks {
  const arrays = arraysOf(settings);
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

/** The array is down or unwell. Any other fault lies in this worker's settings, and Cinder may not share it. */
export function isOutage(error: unknown): error is ArrayFault {
  return error instanceof ArrayFault && error.passing;
}

export type Probe = { array: string } & (({ server: string } & Dialect) | { blocker: Blocker });

/** Asks each configured array for its versions. Throws an InputError if cinder.conf can't be read. */
export async function probeArrays(settings: Settings): Promise<Probe[]> {
  const arrays = new Arrays({ ...settings.array, read_timeout: Math.min(settings.array.read_timeout, 5000) });
  const probes = arrays.all().map(async ({ serial: array, failover }): Promise<Probe> => {
    try {
      const { server, dialect } = await failover.probe();
      return { array, server: server.name, ...dialect };
    } catch (error) {
      if (error instanceof ArrayFault) return { array, blocker: error.blocker };
      throw error;
    }
  });
  return Promise.all(probes).finally(() => arrays.close());
}
