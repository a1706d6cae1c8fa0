// The first step of every pass, and of a dry run: find the device, and read what Cinder and the array say of it.
import type { Elsewhere, Inspection } from '../../activities/array/inspection.ts';
import { blockers } from '../../src/contract/array-blockers.ts';
import type { Deletion } from './deletion.ts';
import { askAfterInspection, type Finding01 } from './replay-0.1.ts';
import { type ArrayInspection, stepActivities, whileServed } from './routing.ts';

export type DeleteFinding = ArrayInspection | Finding01;

/** `route` is the array whose workers are to take the delete's next activities. */
interface RoutedInspection {
  found: ArrayInspection;
  route?: string;
}

export async function inspect(deletion: Deletion): Promise<DeleteFinding> {
  const { memory, retryLogin } = deletion;
  deletion.retryLogin = false;
  deletion.inspectedWith = { force: deletion.force, cinderTold: memory.cinderTold };
  const inspectOn = async (route?: string): Promise<Inspection> => {
    const question = { ...deletion.question, array: route ?? memory.entry.array };
    const input = { ...deletion.activityInput, question, insist: retryLogin };
    const call = (): Promise<Inspection> => stepActivities('inspect', route).inspectVolume(input);
    return { arrays: [], ...(await whileServed(route, deletion.origin, call)) };
  };

  const first = await inspectOn(memory.route === memory.entry.array ? memory.route : undefined);
  const { found, route } = first.kind === 'elsewhere' ? await searchEach(first, inspectOn) : routed(first);
  memory.route = route;
  remember(deletion, found);

  const overruled = await askAfterInspection(deletion, found);
  if (overruled) return overruled;
  if (found.kind === 'gone') return found;
  if (found.place) deletion.updateQueueEntry(found.place);
  else if (found.arrays.length === 1) deletion.updateQueueEntry({ array: found.arrays[0] });
  return found;
}

/** The worker that made a finding has the array that it is about. */
function routed(found: ArrayInspection): RoutedInspection {
  if (!found.cinder) return { found };
  if (found.kind !== 'gone' && found.place) return { found, route: found.place.array };
  return { found, route: found.arrays.length === 1 ? found.arrays[0] : undefined };
}

/** Has each array searched by a worker that has it. */
async function searchEach(
  { arrays, ifAbsent, cinder }: Inspection & Elsewhere,
  inspectOn: (array: string) => Promise<Inspection>,
): Promise<RoutedInspection> {
  const hits: (RoutedInspection & { where: string })[] = [];
  for (const array of arrays) {
    const found = await inspectOn(array);
    if (found.kind === 'gone') continue;
    if (found.kind === 'elsewhere') {
      return { found: { kind: 'held', blocker: blockers.unserved(array), arrays, cinder } };
    }
    if (!found.place) return { found: { ...found, arrays }, route: array };
    hits.push({ found, route: array, where: `${found.place.device} on ${array}` });
  }
  const [hit] = hits;
  if (hit && hits.length === 1) return hit;
  const blocker = hit ? blockers.ambiguous(hits.map(({ where }) => where)) : ifAbsent;
  if (blocker) return { found: { kind: 'refused', blocker, arrays: [], cinder } };
  const message = `no device of array ${arrays.join(' or ')} has its identifier`;
  return { found: { kind: 'gone', message, arrays, cinder } };
}

function remember(deletion: Deletion, found: ArrayInspection): void {
  const { memory } = deletion;
  const { cinder } = found;
  deletion.inspectionAskedCinder = cinder !== undefined;
  if ('blocker' in found) deletion.dropRouteIfUnserved(found.blocker);
  if (!cinder) return;
  memory.nameId = cinder.nameId;
  if (cinder.seen) deletion.updateQueueEntry({ seen: true });
  if ('bareName' in found && found.bareName === false) memory.hadFullName = true;
  if (!('place' in found)) return;
  // The device is still there, so no delete of it has taken effect.
  if (memory.perhapsLost === 'device') memory.perhapsLost = undefined;
  if (memory.lost === 'device') memory.lost = undefined;
}
