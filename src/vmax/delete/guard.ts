// The gate that every write passes inside its write slot: one check of Cinder, and of the device's identity.
import type { Audit } from '../../util/log.ts';
import type { Connection } from '../unisphere/connection.ts';
import type { ArrayVolume } from '../unisphere/resources.ts';
import { identifyDevice, ownership, type Target } from './identity.ts';
import { refusal } from './plan.ts';

/** How old an answer may be by the time that the write is sent. */
export const CHECK_KEEPS_MS = 3000;

/** Cinder has given the volume up. `bareName` says whether a device named by the uuid alone is still the volume's. */
export interface Release {
  bareName: boolean;
}

export interface ArrayStep {
  target: Target;
  /** The storage groups in which the inspection found no masking view. */
  groups: string[];
  /** The write is a repair's, which leaves the device and its data. Only such a write may touch an exported device. */
  keepsData?: true;
  audit: Audit;
  /** Never cached. Gives undefined unless Cinder is known to have given the volume up, or to allow the repair. */
  askCinder(): Promise<Release | undefined>;
  /** Throws if the write is no longer wanted, or the array's queue is paused. */
  mayWrite(): Promise<void>;
}

/** `changed` means that the plan no longer fits, and that nothing was written. */
export type StepResult = { kind: 'done' } | { kind: 'changed' } | { kind: 'gone'; message: string };

export const DONE: StepResult = { kind: 'done' };
export const CHANGED: StepResult = { kind: 'changed' };

/** Gives the volume if it is still ours, still given up, and still as harmless to delete as when it was inspected. */
export async function checkBeforeWrite(
  connection: Connection,
  step: ArrayStep,
  urgency: 'check' | 'batch' = 'check',
): Promise<ArrayVolume | StepResult> {
  const [seen, release] = await bothFresh(() => identifyDevice(connection, step.target, urgency), step.askCinder);
  if (seen.kind === 'gone') return seen;
  if (!release) return CHANGED;
  const { volume } = seen;
  if (ownership(volume.identifier, step.target) === 'legacy' && !release.bareName) return CHANGED;
  const joinedGroup = volume.groups.some((name) => !step.groups.includes(name));
  const judged = step.keepsData ? { ...volume, exported: false } : volume;
  if (seen.kind === 'unidentified' || joinedGroup || refusal({ volume: judged, groups: [] })) return CHANGED;
  return volume;
}

/**
 * Asks both at once, and asks again the one whose answer went stale while the other was slow. The allowance doubles
 * each time, so that two services that are always slow still let the write through.
 */
async function bothFresh<A, B>(askA: () => Promise<A>, askB: () => Promise<B>): Promise<[A, B]> {
  const timed = async <T>(ask: () => Promise<T>): Promise<{ answer: T; at: number }> => {
    const answer = await ask();
    return { answer, at: performance.now() };
  };
  let [a, b] = await Promise.all([timed(askA), timed(askB)]);
  for (let allowance = CHECK_KEEPS_MS; Math.abs(a.at - b.at) > allowance; allowance *= 2) {
    if (a.at < b.at) a = await timed(askA);
    else b = await timed(askB);
  }
  return [a.answer, b.answer];
}

export function auditWrite(
  { target, audit }: ArrayStep,
  volume: ArrayVolume,
  action: string,
  more: Parameters<Audit>[1] = {},
): void {
  const { volumeId, array, device } = target;
  audit(action, { volumeId, array, device, identifier: volume.identifier, ...more });
}
