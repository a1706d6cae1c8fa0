// Sends a delete's activities to a control worker that has its array.
import { ActivityCancellationType, proxyActivities } from '@temporalio/workflow';
import type { Elsewhere, Inspection } from '../../activities/array/inspection.ts';
import type { ArrayActivities, ArrayHeld } from '../../activities/array/steps.ts';
import type { WatchActivities } from '../../activities/array/watch.ts';
import { blockers } from '../../src/contract/array-blockers.ts';
import { stepQueue, watchQueue } from '../../src/contract/delete-request.ts';
import { HEARTBEAT_TIMEOUT } from '../../src/contract/messages.ts';
import type { Origin } from '../../src/contract/report.ts';
import { failedStep, timedOut } from '../shared/failures.ts';

/** The heartbeat bounds an activity, and the worker's own timeouts bound each request that it makes. */
const TIMEOUTS = { startToCloseTimeout: '365d', heartbeatTimeout: HEARTBEAT_TIMEOUT } as const;
/** An activity that no worker has taken by then is behind a backlog, or its array has lost its workers. */
const WORKER_WITHIN = '5m';

/** With no `array`, any control worker takes them. */
export function stepActivities(summary: string, array?: string): ArrayActivities {
  return proxyActivities({
    ...TIMEOUTS,
    summary,
    taskQueue: stepQueue(array),
    scheduleToStartTimeout: array ? WORKER_WITHIN : undefined,
    retry: { initialInterval: '250ms', maximumAttempts: 5 },
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
  });
}

export function watchActivities(summary: string, array?: string): WatchActivities {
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
      if (!array || !timedOut(error, 'SCHEDULE_TO_START')) return { kind: 'held', blocker: failedStep(error) };
    }
    if (!(await watchActivities('find a worker for the array').isServed({ format: 1, origin, array }))) {
      return { kind: 'held', blocker: blockers.unserved(array) };
    }
  }
}

/** An inspection by a worker that has the array. */
export type ArrayInspection = Exclude<Inspection, Elsewhere>;
