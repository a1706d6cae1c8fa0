// unmoor 0.1 asked Cinder in an activity of its own. A pass whose inspection it recorded still does, so that it replays.
import type { Blocker } from '../../src/contract/report.ts';
import { askCinder } from '../shared/openstack-steps.ts';
import type { Deletion } from './deletion.ts';
import type { ArrayInspection } from './routing.ts';

const CINDER_ANSWER_KEEPS_MS = 30_000;

/** `renamed` means that the device goes by another id than the one that was looked for. */
export async function askAfterInspection(
  deletion: Deletion,
  found: ArrayInspection,
): Promise<Blocker | 'renamed' | undefined> {
  if (!asksApart(deletion) || (found.kind === 'held' && !found.place)) return undefined;
  const { nameId } = deletion.memory;
  const arrays = found.kind !== 'gone' && found.place ? [found.place.array] : found.arrays;
  return (await objection(deletion, arrays)) ?? (deletion.memory.nameId === nameId ? undefined : 'renamed');
}

export function mustAskBeforeErasing(deletion: Deletion, startedAt: number): boolean {
  return asksApart(deletion) && Date.now() - startedAt > CINDER_ANSWER_KEEPS_MS;
}

function asksApart({ input, inspectionAskedCinder }: Deletion): boolean {
  return input.cinderCheck === 'required' && !inspectionAskedCinder;
}

/** One array on which Cinder has given the volume up is enough. */
export async function objection(deletion: Deletion, arrays: string[]): Promise<Blocker | undefined> {
  let found: Blocker | undefined;
  for (const array of arrays) {
    const answer = await askCinder(deletion, array);
    if (answer.verdict === 'released') {
      deletion.memory.nameId = answer.nameId ?? deletion.memory.nameId;
      return undefined;
    }
    if (!found || found.code.startsWith('cinder-other')) found = answer.blocker;
  }
  return found;
}
