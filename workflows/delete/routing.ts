// Sends a delete's activities to a control worker that has its array.
import { ActivityCancellationType, ActivityFailure, proxyActivities, TimeoutFailure } from '@temporalio/workflow';
import type { Elsewhere, Inspection } from '../../activities/array/inspection.ts';
import type { ArrayActivities, ArrayHeld } from '../../activities/array/steps.ts';
import type { WatchActivities } from '../../activities/array/watch.ts';
import { blockers } from '../../src/contract/array-blockers.ts';
import { stepQueue, watchQueue } from '../../src/contract/delete-request.ts';
import { HEARTBEAT_TIMEOUT } from '../../src/contract/messages.ts';
import type { Origin } from '../../src/contract/report.ts';
import { failedStep } from '../shared/tracker.ts';

/** Both are bounded by their heartbeat, and each request within them by the worker's timeouts. */
const TIMEOUTS = { startToCloseTimeout: '365d', heartbeatTimeout: HEARTBEAT_TIMEOUT } as const;
/** An activity that no worker has taken by then is behind a backlog, or its array has lost its workers. */
const WORKER_WITHIN = '5m';

/** With no `array`, any control worker takes them. */
export function steps(summary: string, array?: string): ArrayActivities {
  return proxyActivities({
    ...TIMEOUTS,
    summary,
    taskQueue: stepQueue(array),
    scheduleToStartTimeout: array ? WORKER_WITHIN : undefined,
    retry: { initialInterval: '250ms', maximumAttempts: 5 },
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
  });
}

export function waits(summary: string, array?: string): WatchActivities {
  return proxyActivities({
    ...TIMEOUTS,
    summary,
    taskQueue: watchQueue(array),
    scheduleToStartTimeout: array ? WORKER_WITHIN : undefined,
    retry: { initialInterval: '500ms', backoffCoefficient: 1 },
    cancellationType: ActivityCancellationType.TRY_CANCEL,
  });
}

/** Runs an activity, for as long as some worker has the array. A failure becomes a blocker. */
export async function whileServed<T>(
  array: string | undefined,
  origin: Origin,
  call: () => Promise<T>,
): Promise<T | ArrayHeld> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!array || !wasNeverTaken(error)) return { kind: 'held', blocker: failedStep(error) };
    }
    if (!(await waits('find a worker for the array').isServed({ format: 1, origin, array }))) {
      return { kind: 'held', blocker: blockers.unserved(array) };
    }
  }
}

function wasNeverTaken(error: unknown): boolean {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof TimeoutFailure && cause.timeoutType === 'SCHEDULE_TO_START';
}

export type ArrayInspection = Exclude<Inspection, Elsewhere>;

/** Has each array searched by a worker that has it. `on` is the array that the finding comes from. */
export async function searchEach(
  { arrays, ifAbsent, cinder }: Inspection & Elsewhere,
  inspectOn: (array: string) => Promise<Inspection>,
): Promise<{ found: ArrayInspection; on?: string }> {
  const hits: { found: ArrayInspection; on: string; place: string }[] = [];
  for (const on of arrays) {
    const found = await inspectOn(on);
    if (found.kind === 'gone') continue;
    if (found.kind === 'elsewhere') return { found: { kind: 'held', blocker: blockers.unserved(on), arrays, cinder } };
    if (!found.place) return { found: { ...found, arrays }, on };
    hits.push({ found, on, place: `${found.place.device} on ${on}` });
  }
  const refusal = hits.length > 1 ? blockers.ambiguous(hits.map(({ place }) => place)) : undefined;
  const [hit] = hits;
  if (hit && !refusal) return hit;
  const blocker = refusal ?? ifAbsent;
  if (blocker) return { found: { kind: 'refused', blocker, arrays: [], cinder } };
  const message = `no device of array ${arrays.join(' or ')} bears its identifier`;
  return { found: { kind: 'gone', message, arrays, cinder } };
}
