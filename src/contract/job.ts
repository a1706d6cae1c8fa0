// What the detach steps are given, and what they answer.
import { z } from 'zod';
import { force, MAX_VOLUMES, origin, uuid } from './names.ts';
import type { Blocker, Ending } from './report.ts';
import { type VolumeRequest, volumeRequest } from './volume.ts';

export const task = z.object({
  subject: z.string().min(1).max(600),
  volume: volumeRequest,
  force: force.optional(),
  /** How often this step has had to wait. A repeated step waits longer for each call. */
  tries: z.int().nonnegative().default(0),
  /** How often a rescan has brought the volume back. */
  round: z.int().nonnegative().default(0),
});

const format = z.literal(1, {
  error: ({ input }) =>
    typeof input === 'number' && input > 1 ? 'is from a newer unmoor: upgrade unmoor on this host' : 'must be 1',
});

/** Unknown fields are advisory, and are ignored. One that restricts a detach comes with a higher `format`. */
export const job = z.object({
  format,
  ticket: z.string().regex(/^[\w.:-]{1,100}$/),
  requestedAt: z.number(),
  instance: uuid.optional(),
  leftoversOnly: z.boolean().optional(),
  origin,
  tasks: z.array(task).max(MAX_VOLUMES),
});

export type Task = z.infer<typeof task>;
export type Job = z.infer<typeof job>;

/** Whether Nova will unmap the volume on this answer. Apart from the sweep, only Nova's hook sends a generation. */
export function isFromNova({ leftoversOnly }: Job, { generation }: VolumeRequest): boolean {
  return generation !== undefined && !leftoversOnly;
}

/** Who forces the task, if anyone. */
export function forcerOf({ force: consent }: Task): 'operator' | 'hook' | undefined {
  if (!consent) return undefined;
  // unmoor 0.1 stored no `automatic`, and marked the hook's force only in `by`.
  const automatic = consent.automatic ?? consent.by.startsWith('nova-hook');
  return automatic ? 'hook' : 'operator';
}

/** The step can't go on yet, and will be repeated. */
export interface Held {
  kind: 'held';
  blocker: Blocker;
  /** The cause is usually transient, so the detach waits longer before it is reported as blocked. */
  passing?: boolean;
}

export interface Ended {
  kind: 'ended';
  ending: Ending;
}

/** `revived` means that a map or a path has come back, so the detach returns to flush. */
export type Result = { kind: 'passed' } | { kind: 'revived' } | Held | Ended;

export type Outcome = { wwid?: string } & Result;

export const PASSED: Result = { kind: 'passed' };
export const REVIVED: Result = { kind: 'revived' };
