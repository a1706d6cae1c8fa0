// What Cinder and the array together say of a volume that is to be deleted.

import { blockers } from '../../src/contract/array-blockers.ts';
import type { Blocker } from '../../src/contract/report.ts';
import { type CinderVerdict, cinderVerdict, type Released } from '../../src/openstack/cinder-check.ts';
import type { Release } from '../../src/vmax/delete/guard.ts';
import type { Target } from '../../src/vmax/delete/identity.ts';
import { type ArrayFinding, type DevicePlace, inspect } from '../../src/vmax/delete/inspect.ts';
import type { Urgency } from '../../src/vmax/unisphere/read-slots.ts';
import type { ArrayAccess } from './access.ts';
import type { Grounds, Question } from './inputs.ts';

/** The volume is in use after all, so its delete ends, whoever started it and however far it has come. */
export type Alive = { kind: 'alive'; blocker: Blocker; place?: DevicePlace };

/** Other control workers have some of the arrays. `ifAbsent` is set if finding the volume on none proves nothing. */
export type Elsewhere = { kind: 'elsewhere'; ifAbsent?: Blocker };

/** What the workflow keeps of Cinder's answer. */
export interface CinderFacts {
  seen: boolean;
  nameId?: string;
}

export type Inspection = (ArrayFinding | Alive | Elsewhere) & {
  /** Those that were, or would have been, searched. */
  arrays: string[];
  /** Absent from what unmoor 0.1 recorded, which asked Cinder in an activity of its own. */
  cinder?: CinderFacts;
};

/** Cinder's part of the gate before a write. */
export async function askCinder(access: ArrayAccess, target: Target, grounds: Grounds): Promise<Release | undefined> {
  const answer = await cinderVerdict(access.cloud, target, grounds);
  if (answer.verdict !== 'released') return undefined;
  // A migration has swapped the volume's name since it was inspected.
  if (answer.nameId && answer.nameId !== target.nameId) return undefined;
  return { bareName: bareNameCounts(answer, grounds) };
}

/**
 * Releases before Pike named a device by the bare uuid, and so does unmanaging a volume, which Cinder then forgets as
 * it does a deleted one. So that name counts only where the volume cannot have been unmanaged since.
 */
function bareNameCounts({ recorded }: Released, { cinderCheck, seen, hadFullName }: Grounds): boolean {
  if (hadFullName) return false;
  return recorded || (cinderCheck === 'skipped' && !seen);
}

/** `onFault` turns an array that gives no usable answer into a finding, or throws. */
export async function inspectDelete(
  access: ArrayAccess,
  question: Question,
  grounds: Grounds,
  urgency: Urgency,
  onFault: (error: unknown) => ArrayFinding,
): Promise<Inspection> {
  const { answer, seen } = await cinderSays(access, question, grounds);
  const cinder = { seen, nameId: (answer.verdict === 'released' && answer.nameId) || question.nameId };
  if (answer.verdict === 'offered') return { kind: 'alive', blocker: answer.blocker, arrays: [], cinder };
  if (answer.verdict === 'refused') return { kind: 'refused', blocker: answer.blocker, arrays: [], cinder };
  // Cinder's own code may have deleted the device meanwhile, which ends a hook's delete without Cinder's consent.
  const mayBeGone = grounds.cinderCheck === 'hook' && question.hasWaited;
  if (answer.verdict === 'pending' && !mayBeGone) return { kind: 'held', blocker: answer.blocker, arrays: [], cinder };

  const inCinder = 'arrays' in answer ? answer.arrays : [];
  const [recordedOn] = answer.verdict === 'released' && answer.recorded ? inCinder : [];
  const named = question.array ?? recordedOn;
  const own = access.ownSerials();
  const served = named && own.includes(named) ? own : await servedArrays(access, own);
  const arrays = named ? [named] : served;
  const isTheirs = (serial: string): boolean => served.includes(serial) && !own.includes(serial);
  const ifAbsent = named ? undefined : unsearchedArray(access, arrays, inCinder);
  if (arrays.some(isTheirs)) return { kind: 'elsewhere', ifAbsent, arrays, cinder };

  const found = await search(access, { ...question, nameId: cinder.nameId, array: named }, urgency).catch(onFault);
  if (found.kind === 'gone') {
    return ifAbsent ? { kind: 'refused', blocker: ifAbsent, arrays: [], cinder } : { ...found, arrays, cinder };
  }
  return { ...(objection(found, answer, { ...grounds, seen }) ?? found), arrays, cinder };
}

async function servedArrays(access: ArrayAccess, own: string[]): Promise<string[]> {
  const all = new Set([...own, ...(await access.fleet.servedArrays())]);
  return [...all].sort();
}

/** Gives a blocker if the volume could be on an array that is not searched. */
function unsearchedArray(access: ArrayAccess, searched: string[], inCinder: string[]): Blocker | undefined {
  const others = inCinder.filter((serial) => !searched.includes(serial));
  if (others.length > 0) return blockers.unsearched(others);
  const fault = access.faultyBackends().find(({ serial }) => !serial || !searched.includes(serial));
  return fault && blockers.unconfigured(fault.message);
}

async function cinderSays(
  access: ArrayAccess,
  question: Question,
  grounds: Grounds,
): Promise<{ answer: CinderVerdict; seen: boolean }> {
  const answer = await cinderVerdict(access.cloud, question, grounds);
  if (answer.verdict === 'unproven' && (await access.fleet.wasSeenInCloud(question.volumeId))) {
    return cinderSays(access, question, { ...grounds, seen: true });
  }
  return { answer, seen: grounds.seen || (answer.verdict === 'released' && answer.recorded) };
}

export async function search(access: ArrayAccess, question: Question, urgency: Urgency): Promise<ArrayFinding> {
  const arrays = access.arrays.select(question.array);
  for (const { serial } of arrays) await access.requireRunning(serial);
  return inspect(arrays, question, urgency);
}

/** What stands against erasing a device that was found. */
function objection(
  { place, bareName }: Exclude<ArrayFinding, { kind: 'gone' }>,
  answer: Extract<CinderVerdict, { verdict: 'released' | 'unproven' | 'pending' }>,
  grounds: Grounds,
): ArrayFinding | Alive | undefined {
  if (answer.verdict === 'pending') return { kind: 'held', blocker: answer.blocker, place, bareName };
  if (!place) return undefined;
  if (answer.verdict === 'unproven') return { kind: 'refused', blocker: answer.blocker, place };
  if (!bareName || bareNameCounts(answer, grounds)) return undefined;
  if (grounds.hadFullName) return { kind: 'alive', blocker: blockers.unmanagedSince(place.device), place };
  return { kind: 'refused', blocker: blockers.unmanaged(place.device), place, bareName };
}
