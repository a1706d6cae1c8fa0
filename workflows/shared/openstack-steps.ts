// How workflows call Nova and Cinder: a step that fails or meets a blocker is retried until it passes.
import { type ActivityOptions, proxyActivities, sleep } from '@temporalio/workflow';
import type { CinderActivities, CloudStepInput } from '../../activities/openstack/cinder.ts';
import { HEARTBEAT_TIMEOUT } from '../../src/contract/messages.ts';
import type { Origin } from '../../src/contract/report.ts';
import type { CinderVerdict } from '../../src/openstack/cinder-check.ts';
import type { CinderHeld } from '../../src/openstack/cinder-delete.ts';
import { failedStep } from './failures.ts';
import type { Tracker } from './tracker.ts';
import { backOffMs } from './waiting.ts';

const TIMEOUTS = { startToCloseTimeout: '30m', heartbeatTimeout: HEARTBEAT_TIMEOUT } as const;
const FIRST_TRIES: ActivityOptions = { ...TIMEOUTS, retry: { initialInterval: '200ms', maximumAttempts: 3 } };
export const UNTIL_IT_PASSES: ActivityOptions = {
  ...TIMEOUTS,
  retry: { initialInterval: '1s', maximumInterval: '30s' },
};

/** A workflow, and the volume that a step is for. */
export interface StepScope {
  tracker: Tracker;
  subject: string;
  origin: Origin;
}

function isHeld(result: unknown): result is CinderHeld {
  return 'held' in Object(result);
}

/** Runs one activity to its result. While it is blocked, a `retry` signal runs it again at once. */
export async function runUntilDone<Activities, Result>(
  { tracker, subject, origin }: StepScope,
  step: string,
  call: (activities: Activities, input: CloudStepInput) => Promise<Result | CinderHeld>,
): Promise<Result> {
  const attempt = (options: ActivityOptions, blockedOn?: string): Promise<Result | CinderHeld> =>
    call(proxyActivities({ ...options, summary: step }) as Activities, {
      format: 1,
      origin,
      parkedOn: blockedOn,
    }).catch((error: unknown): CinderHeld => ({ state: 'blocked', held: failedStep(error) }));
  tracker.show({ subject, state: 'running', step });
  let result = await attempt(FIRST_TRIES);
  for (let changes = 0; isHeld(result); changes++) {
    const { state, held: blocker } = result;
    tracker.show({ subject, state, step, blocker });
    const watch = (): Promise<Result | CinderHeld> =>
      sleep(backOffMs('cloudStep', changes)).then(() => attempt(UNTIL_IT_PASSES, blocker.code));
    const watched = await tracker.waitOnBlocker({ subjects: [subject], watch });
    result = watched ?? (await attempt(FIRST_TRIES));
  }
  tracker.show({ subject, state: 'running', step });
  return result;
}

/** Asks whether Cinder has given up the volume `scope.subject`. */
export function askCinder(scope: StepScope, array: string): Promise<CinderVerdict> {
  return runUntilDone(scope, 'ask Cinder', (cinder: CinderActivities, input) =>
    cinder.checkCinder({ ...input, volumeId: scope.subject, array }),
  );
}

/** Once the device is gone, has Cinder drop the volume's record and give its quota back. */
export async function settleCinder(scope: StepScope): Promise<void> {
  await runUntilDone(scope, "settle Cinder's record", (cinder: CinderActivities, input) =>
    cinder.settleCinder({ ...input, volumeId: scope.subject }),
  );
}
