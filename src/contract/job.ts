// What the detach steps are given, and what they answer.
import { z } from 'zod';
import { force, MAX_VOLUMES, origin, uuid } from './names.ts';
import type { Blocker, Ending } from './report.ts';
import { type VolumeRequest, volumeRequest } from './volume.ts';

export const task = z.object({
  subject: z.string().min(1).max(600),
  volume: volumeRequest,
  force: force.optional(),
  /** How often this step has been held up. A step that is tried again serves one volume, and can be patient. */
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

/** Nova unmaps the volume once it is answered. Of those who detach, only its hook reads the record's generation. */
export function isFromNova({ leftoversOnly }: Job, { generation }: VolumeRequest): boolean {
  return generation !== undefined && !leftoversOnly;
}

/** Who forces the task. A hook's force that was stored by 0.1.0 has only its `by` to show for it. */
export function forcerOf({ force: consent }: Task): 'operator' | 'hook' | undefined {
  if (!consent) return undefined;
  return (consent.automatic ?? consent.by.startsWith('nova-hook')) ? 'hook' : 'operator';
}

export interface Held {
  kind: 'held';
  blocker: Blocker;
  /** A cause that usually clears by itself is given longer before the detach parks. */
  passing?: boolean;
}

export interface Ended {
  kind: 'ended';
  ending: Ending;
}

export type Result = { kind: 'passed' } | { kind: 'revived' } | Held | Ended;

export type Outcome = { wwid?: string } & Result;

export const PASSED: Result = { kind: 'passed' };
export const REVIVED: Result = { kind: 'revived' };
