// What a delete needs only because unmoor 0.1 may have begun it.
// 0.1 asked Cinder in an activity of its own. A pass whose inspection it recorded still does, so that it replays.
import type { BlockerCode } from '../../src/contract/blocker-codes.ts';
import type { Blocker } from '../../src/contract/report.ts';
import { askCinder } from '../shared/openstack-steps.ts';
import type { Deletion } from './deletion.ts';
import type { Memory } from './memory.ts';
import type { ArrayInspection } from './routing.ts';

const CINDER_ANSWER_KEEPS_MS = 30_000;
/** These say only that the volume is not on the array that was asked about. */
const NOT_THIS_ARRAY: BlockerCode[] = ['cinder-other-array', 'cinder-other-backend', 'cinder-other-cloud'];

/** Cinder refuses, or the device goes by another id than the one that was looked for. */
export type Finding01 = { kind: 'refused'; blocker: Blocker; unwatchable: true } | { kind: 'renamed' };

/** Gives nothing if the inspection stands. */
export async function askAfterInspection(deletion: Deletion, found: ArrayInspection): Promise<Finding01 | undefined> {
  if (!asksSeparately(deletion) || (found.kind === 'held' && !found.place)) return undefined;
  const { nameId } = deletion.memory;
  const arrays = found.kind !== 'gone' && found.place ? [found.place.array] : found.arrays;
  const blocker = await cinderObjection(deletion, arrays);
  if (blocker) return { kind: 'refused', blocker, unwatchable: true };
  return deletion.memory.nameId === nameId ? undefined : { kind: 'renamed' };
}

export function mustAskBeforeErasing(deletion: Deletion, startedAt: number): boolean {
  return asksSeparately(deletion) && Date.now() - startedAt > CINDER_ANSWER_KEEPS_MS;
}

export function askBeforeErasing(deletion: Deletion): Promise<Blocker | undefined> {
  return cinderObjection(deletion, [deletion.target.array]);
}

/** A step's result from 0.1 has no `needsDeallocation`, only Unisphere's own words. */
export function needsDeallocationIn01({ message }: Blocker): boolean {
  return /free of all allocations/i.test(message);
}

/** 0.1 carried no `deleteSent` into the next run, only the step that it showed. */
export function upgradeMemory(memory: Memory): Memory {
  return { deleteSent: ['delete', 'confirm'].includes(memory.entry.step), ...memory };
}

function asksSeparately({ input, inspectionAskedCinder }: Deletion): boolean {
  return input.cinderCheck === 'required' && !inspectionAskedCinder;
}

/** One array on which Cinder has given the volume up is enough. */
async function cinderObjection(deletion: Deletion, arrays: string[]): Promise<Blocker | undefined> {
  let objection: Blocker | undefined;
  for (const array of arrays) {
    const answer = await askCinder(deletion, array);
    if (answer.verdict === 'released') {
      deletion.memory.nameId = answer.nameId ?? deletion.memory.nameId;
      return undefined;
    }
    if (!objection || NOT_THIS_ARRAY.includes(objection.code)) objection = answer.blocker;
  }
  return objection;
}
