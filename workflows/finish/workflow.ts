// finishNovaOperation: once a blocked detach has ended, repeats the operation that it made fail.
import { type ActivityOptions, defineSignal, proxyActivities, setHandler } from '@temporalio/workflow';
import type { FinishActivities, OperationInput } from '../../activities/openstack/finish.ts';
import { HEARTBEAT_TIMEOUT } from '../../src/contract/messages.ts';
import {
  FAILED_AGAIN_SIGNAL,
  type Failure,
  type FinishInput,
  subjectOfOperation,
} from '../../src/contract/nova-operations.ts';
import type { Force, Report } from '../../src/contract/report.ts';
import type { OperationState } from '../../src/openstack/failed-operation.ts';
import { failedStep, requireKnownFormat } from '../shared/failures.ts';
import { continueAsNewWithStatus, isHistoryOver, LONGEST_HISTORY } from '../shared/history.ts';
import { UNTIL_IT_PASSES } from '../shared/openstack-steps.ts';
import { Tracker } from '../shared/tracker.ts';
import { backOff } from '../shared/waiting.ts';

const FAILURES_KEPT = 16;
const LEFT_BEHIND = "Nova's operation has not been repeated";

const ONE_TRY: ActivityOptions = {
  startToCloseTimeout: '5m',
  heartbeatTimeout: HEARTBEAT_TIMEOUT,
  retry: { maximumAttempts: 1 },
};
const look = proxyActivities<FinishActivities>({ ...ONE_TRY, summary: 'look at the operation' }).watchOperation;
const watch = proxyActivities<FinishActivities>({ ...UNTIL_IT_PASSES, summary: 'wait for a change' }).watchOperation;
const { repeatOperation } = proxyActivities<FinishActivities>({ ...ONE_TRY, summary: 'repeat the operation' });

/** What a run hands on when it continues as new. */
type Known = Pick<OperationInput, 'failed' | 'allowedAfter' | 'repeatedAfter'> & { detach: string };

export async function finishNovaOperation(input: FinishInput, carried?: Known): Promise<Report> {
  requireKnownFormat(input);
  const { failure, ...operation } = input;
  const subject = subjectOfOperation(input);
  const tracker = new Tracker([{ subject, state: 'running', step: 'starting' }]);
  const known: Known = carried ?? { failed: [], detach: failure.detach };
  let failures = 0;
  const onFailure = ({ requestId, detach }: Failure): void => {
    if (requestId) known.failed = [...new Set([...known.failed, requestId])].slice(-FAILURES_KEPT);
    known.detach = detach;
    failures++;
  };
  if (!carried) onFailure(failure);
  setHandler(defineSignal<[Failure]>(FAILED_AGAIN_SIGNAL), onFailure, { description: "For the Nova hook's use alone" });

  let faults = 0;
  let usedForce: Force | undefined;
  let onShow: string | undefined;
  /** A force covers only the actions that were on show when it came. */
  function takeForce(): void {
    const force = tracker.forceOn(subject);
    if (force !== usedForce) known.allowedAfter = onShow;
    usedForce = force;
  }

  /** Gives the next state, or nothing if a signal has come. */
  async function waitIn(state: OperationState & { kind: 'waiting' | 'blocked' }): Promise<OperationState | undefined> {
    const before = failures;
    takeForce();
    onShow = state.latest;
    tracker.show({ subject, state: state.kind, step: 'wait', blocker: state.blocker });
    const next = await tracker.waitOnBlocker({
      subjects: [subject],
      watch: () => watch({ ...operation, ...known, seen: JSON.stringify(state) }),
      wakeIf: () => failures > before,
    });
    takeForce();
    return next;
  }

  return tracker.run(async () => {
    let state: OperationState | undefined;
    while (state?.kind !== 'settled') {
      if (isHistoryOver(LONGEST_HISTORY)) await continueAsNewWithStatus<typeof finishNovaOperation>(input, known);
      try {
        if (!state) state = await look({ ...operation, ...known });
        else if (state.kind === 'due') state = await repeatAfter(state.latest);
        else state = await waitIn(state);
      } catch (error) {
        tracker.show({ subject, state: 'blocked', step: 'ask Nova', blocker: failedStep(error) });
        await backOff(tracker, [subject], 'hostStep', faults++);
        state = undefined;
      }
    }
    const outcome = known.repeatedAfter ? 'finished' : 'already-finished';
    tracker.show({ subject, state: 'done', outcome, message: state.message });
  }, LEFT_BEHIND);

  async function repeatAfter(latest: string): Promise<undefined> {
    // If Nova has accepted a repeat and recorded nothing, this must not spin.
    if (known.repeatedAfter === latest) await backOff(tracker, [subject], 'hostStep', faults++);
    known.repeatedAfter = latest;
    tracker.show({ subject, state: 'running', step: 'repeat' });
    await repeatOperation({ ...operation, ...known });
  }
}
