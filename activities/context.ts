// What every activity does around its work: check its input, keep its heartbeat going, and log under its workflow.
import { ApplicationFailure, Context } from '@temporalio/activity';
import type { ZodType } from 'zod';
import type { Origin } from '../src/contract/report.ts';
import { InputError, validate } from '../src/util/errors.ts';
import { type Audit, auditor, type Logger } from '../src/util/log.ts';

const HEARTBEAT_MS = 1000;

export interface StepContext<Details = unknown> {
  log: Logger;
  audit: Audit;
  /** Aborted when the workflow no longer wants this attempt, or the worker shuts down. */
  signal: AbortSignal;
  /** What the previous attempt last reported. */
  resumed: Details | undefined;
  report(details: Details): void;
}

/** Whoever can reach Temporal can schedule an activity, so its input is never trusted. */
export function activity<Input extends { origin: Origin }, Result, Details = unknown>(
  log: Logger,
  schema: ZodType<Input>,
  work: (input: Input, context: StepContext<Details>) => Promise<Result>,
): (input: Input) => Promise<Result> {
  return async (raw) => {
    const context = Context.current();
    const { activityType, workflowExecution } = context.info;
    const resumed: Details | undefined = context.info.heartbeatDetails;
    let details = resumed;
    const pulse = setInterval(() => context.heartbeat(details), HEARTBEAT_MS);
    try {
      const input = validate(schema, raw, `input of ${activityType}`);
      const own = log.child({ workflowId: workflowExecution?.workflowId, step: activityType });
      return await work(input, {
        log: own.child({ requestId: input.origin.requestId }),
        audit: auditor(own, input.origin),
        signal: context.cancellationSignal,
        resumed,
        report(latest) {
          details = latest;
          context.heartbeat(latest);
        },
      });
    } catch (error) {
      if (context.cancellationSignal.aborted) throw context.cancellationSignal.reason;
      throw error instanceof InputError ? ApplicationFailure.nonRetryable(error.message, error.name) : error;
    } finally {
      clearInterval(pulse);
    }
  };
}
