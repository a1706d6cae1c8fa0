// When a request was made, by Temporal's clock. The host can convert that clock to its own, but not the requester's.
import { workflowInfo } from '@temporalio/workflow';
import type { Timed } from '../../src/contract/request.ts';

/** The input with its time fixed, as it must be before it goes to an activity, a child or the next run. */
export function timed<Input extends Timed>(input: Input): Input & { acceptedAt?: number } {
  const { acceptedAt } = input;
  if (acceptedAt !== 'start') return { ...input, acceptedAt };
  // A control worker of unmoor 0.1 passes 'start' on to the next run, which started later than the request.
  const { startTime, continuedFromExecutionRunId } = workflowInfo();
  return { ...input, acceptedAt: continuedFromExecutionRunId ? undefined : startTime.getTime() };
}
