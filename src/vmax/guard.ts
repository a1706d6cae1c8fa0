// The check that comes before every write.
import type { Audit } from '../log.ts';
import type { Connection } from './connection.ts';
import { sight, type Target } from './identity.ts';
import { refusal } from './plan.ts';
import type { Volume } from './resources.ts';

export interface Step {
  target: Target;
  /** The storage groups in which the inspection found no masking view. */
  groups: string[];
  audit: Audit;
  /** Throws if the write is no longer wanted, or the array's queue is paused. */
  mayWrite(): Promise<void>;
}

/** `changed` means that the plan no longer fits, and that nothing was written. */
export type StepResult = { kind: 'done' } | { kind: 'changed' } | { kind: 'gone'; message: string };

export const DONE: StepResult = { kind: 'done' };
export const CHANGED: StepResult = { kind: 'changed' };

/** Gives the volume if it is still ours and still as harmless to delete as when it was inspected. */
export async function check(connection: Connection, step: Step): Promise<Volume | StepResult> {
  const seen = await sight(connection, step.target, 'check');
  if (seen.kind === 'gone') return seen;
  const { volume } = seen;
  const moved = volume.groups.some((name) => !step.groups.includes(name));
  return seen.kind === 'unidentified' || moved || refusal({ volume, groups: [] }) ? CHANGED : volume;
}

export function record({ target, audit }: Step, volume: Volume, action: string, more: Parameters<Audit>[1] = {}): void {
  const { volumeId, array, device } = target;
  audit(action, { volumeId, array, device, identifier: volume.identifier, ...more });
}
