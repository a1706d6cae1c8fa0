// What a workflow makes of a failed activity, and of a request that it can't read.
import type { TimeoutType } from '@temporalio/common';
import {
  ActivityFailure,
  ApplicationFailure,
  isCancellation,
  rootCause,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import type { Blocker } from '../../src/contract/report.ts';

/** Unknown fields of an input are advisory. One that restricts the work comes with a higher format. */
export function requireKnownFormat({ format }: { format: number }): void {
  if (format === 1) return;
  throw ApplicationFailure.nonRetryable(`the request has format ${format}, not 1: upgrade the control workers`);
}

/** A step that kept failing becomes a blocker. Cancellation and faults in workflow code are rethrown. */
export function failedStep(error: unknown): Blocker {
  if (!(error instanceof ActivityFailure) || isCancellation(error)) throw error;
  return {
    code: 'step-failed',
    message: `${error.activityType} failed: ${rootCause(error)}`,
    next: `Retrying automatically. To retry now: unmoor retry ${workflowInfo().workflowId}`,
  };
}

export function timedOut(error: unknown, type: TimeoutType): boolean {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof TimeoutFailure && cause.timeoutType === type;
}
