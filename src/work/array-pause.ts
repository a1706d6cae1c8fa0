// An array's queue is paused while a marker workflow is open. No worker runs it, so pausing needs only Temporal.
import type { Client } from '@temporalio/client';
import type { Origin } from '../contract/report.ts';
import { describeIfFound, unlessNotFound } from './work.ts';

const MARKER = 'pauseArray';
const ANSWER_WITHIN_MS = 5000;

const idOf = (array: string): string => `pause:${array}`;

export interface Pause {
  array: string;
  since: Date;
  by: string;
}

export async function pause(client: Client, array: string, { by }: Origin): Promise<void> {
  await client.workflow.start(MARKER, {
    workflowId: idOf(array),
    taskQueue: 'unmoor-pauses',
    workflowIdConflictPolicy: 'USE_EXISTING',
    staticSummary: `Deletes on array ${array} are paused until this is terminated`,
    memo: { array, by },
  });
}

export async function resume(client: Client, array: string, { by }: Origin): Promise<void> {
  await unlessNotFound(client.workflow.getHandle(idOf(array)).terminate(`resumed by ${by}`));
}

export async function isPaused(client: Client, array: string): Promise<boolean> {
  const deadline = Date.now() + ANSWER_WITHIN_MS;
  const description = await client.withDeadline(deadline, () => describeIfFound(client, idOf(array)));
  return description?.status.name === 'RUNNING';
}

export async function listPauses(client: Client): Promise<Pause[]> {
  const query = `WorkflowType = '${MARKER}' AND ExecutionStatus = 'Running'`;
  const pauses: Pause[] = [];
  for await (const { memo, startTime } of client.workflow.list({ query })) {
    pauses.push({ array: String(memo?.array), by: String(memo?.by), since: startTime });
  }
  return pauses;
}
