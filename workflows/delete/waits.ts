// What a delete waits for. After any wait, the next pass inspects the volume again.
import { condition } from '@temporalio/workflow';
import type { ArrayHeld } from '../../activities/array/steps.ts';
import type { WaitInput, WaitResult, WatchActivities } from '../../activities/array/watch.ts';
import { blockers } from '../../src/contract/array-blockers.ts';
import type { DeleteStep } from '../../src/contract/delete-request.ts';
import type { Blocker } from '../../src/contract/report.ts';
import type { LinkRef } from '../../src/vmax/delete/snapvx.ts';
import { isReplaying01 } from '../shared/replay-0.1.ts';
import { backOff } from '../shared/waiting.ts';
import type { Deletion } from './deletion.ts';
import { watchActivities, whileServed } from './routing.ts';

const HOOK_CONFIRMS_WITHIN = '2s';

/** The Cinder hook confirms within moments. Without this wait, each of its deletes would first show as blocked. */
export async function waitForHook({ input, memory, hasStarted }: Deletion): Promise<void> {
  if (input.cinderCheck !== 'hook' || hasStarted || isReplaying01()) return;
  await condition(() => memory.cinderTold === true, HOOK_CONFIRMS_WITHIN);
}

export async function waitForLinks(deletion: Deletion, blocker: Blocker, links: LinkRef[]): Promise<void> {
  deletion.memory.deleteSent = false;
  await waitOnArray(deletion, { state: 'waiting', step: 'wait for links', blocker }, (array, input) =>
    array.waitForLinks({ ...input, array: deletion.target.array, links }),
  );
}

export function waitForDeallocation(deletion: Deletion): Promise<WaitResult> {
  const { target } = deletion;
  const blocker = blockers.deallocating(target.device);
  return waitOnArray(deletion, { state: 'waiting', step: 'deallocate', blocker }, (array, input) =>
    array.waitForDeallocation({ ...input, target }),
  );
}

/** Waits until an inspection would no longer find this blocker. */
export async function watchBlocker(deletion: Deletion, blocker: Blocker): Promise<void> {
  const { code } = blocker;
  if (code === 'step-failed') return backOffFrom(deletion, blocker);
  const { entry, route } = deletion.memory;
  const step = deletion.hasStarted ? entry.step : 'inspect';
  const question = { ...deletion.question, array: route ?? entry.array, hasWaited: true };
  await waitOnArray(deletion, { state: 'blocked', step, blocker }, (array, input) =>
    array.watchBlocker({ ...input, question, code }),
  );
}

export async function backOffFrom(deletion: Deletion, blocker: Blocker): Promise<void> {
  const { memory, tracker, subject } = deletion;
  deletion.show({ state: 'blocked', step: memory.entry.step, blocker });
  const retries = memory.failures;
  memory.failures++;
  await backOff(tracker, [subject], 'arrayStep', retries);
}

/** A wait that passes `wait_deadline` shows as blocked, and continues. */
async function waitOnArray(
  deletion: Deletion,
  status: { state: 'waiting' | 'blocked'; step: DeleteStep; blocker: Blocker },
  call: (array: WatchActivities, input: WaitInput) => Promise<WaitResult>,
): Promise<WaitResult> {
  const { subject, tracker, memory } = deletion;
  const { state, step, blocker } = status;
  const { route } = memory;
  const input = { ...deletion.activityInput, volumeId: subject, since: Date.now() };
  const wait = (flagged: boolean): Promise<WaitResult | ArrayHeld | undefined> =>
    tracker.waitOnBlocker({
      subjects: [subject],
      watch: () => whileServed(route, deletion.origin, () => call(watchActivities(step, route), { ...input, flagged })),
      wakeIf: () => isInspectionOutdated(deletion, state),
    });

  deletion.updateQueueEntry({ step });
  deletion.show(status);
  let result = await wait(state === 'blocked');
  if (result === 'overdue') {
    deletion.show({ state: 'blocked', step, blocker: blockers.overdue(blocker) });
    result = await wait(true);
  }
  if (typeof result === 'string') return result;
  if (result === undefined) {
    // The operator may have fixed the password, or allowed symforce.
    deletion.retryLogin = true;
    memory.symforceRefused = false;
  } else {
    deletion.dropRouteIfUnserved(result.blocker);
    await backOffFrom(deletion, result.blocker);
  }
  return 'unknown';
}

/** Whether a force, or the hook's confirmation, has come since the last inspection began. */
function isInspectionOutdated(deletion: Deletion, state: 'waiting' | 'blocked'): boolean {
  const { inspectedWith, memory } = deletion;
  if (!deletion.inspectionAskedCinder) return false;
  if (deletion.force !== inspectedWith.force) return true;
  return state === 'blocked' && memory.cinderTold !== inspectedWith.cinderTold;
}
