// Keeps a workflow that is open for weeks within Temporal's limits on a history.
import { makeContinueAsNewFunc, type Workflow, workflowInfo } from '@temporalio/workflow';

/** Past about this many events, a workflow continues as new. */
export const LONGEST_HISTORY = 1000;
/** Temporal terminates a workflow whose history reaches 50 MB. */
const LARGEST_HISTORY_BYTES = 16 * 2 ** 20;

export function isHistoryOver(events: number): boolean {
  const { historyLength, historySize } = workflowInfo();
  return historyLength > events || historySize > LARGEST_HISTORY_BYTES;
}

/** Starts a fresh history. Temporal would drop the memo, and with it what listings show of the work. */
export function continueAsNewWithStatus<Flow extends Workflow>(...args: Parameters<Flow>): Promise<never> {
  const { memo, typedSearchAttributes } = workflowInfo();
  return makeContinueAsNewFunc<Flow>({ memo, typedSearchAttributes })(...args);
}
