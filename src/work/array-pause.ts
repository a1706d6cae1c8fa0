// An array's queue is paused while its marker is open, so pausing needs only Temporal.
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import type { Origin } from '../contract/report.ts';
import { listAll } from './listing.ts';
import { endMarker, startMarker } from './markers.ts';
import { describeIfFound } from './work.ts';

const ANSWER_WITHIN_MS = 5000;

const idOf = (array: string): string => `pause:${array}`;

export interface Pause {
  array: string;
  since: Date;
  by: string;
  reason?: string;
  /** When it ends by itself, if it does. */
  until?: Date;
}

interface PauseTerms extends Origin {
  reason?: string;
  forMs?: number;
}

/** A pause takes the place of an earlier one, with no gap between them. */
export function pause(client: Client, array: string, { by, reason, forMs }: PauseTerms): Promise<void> {
  return startMarker(client, 'pauseArray', {
    workflowId: idOf(array),
    workflowIdConflictPolicy: 'TERMINATE_EXISTING',
    workflowExecutionTimeout: forMs,
    staticSummary: `Deletes on array ${array} are paused while this is open`,
    memo: { array, by, ...(reason && { reason }), ...(forMs && { forMs }) },
  });
}

export function resume(client: Client, array: string, { by }: Origin): Promise<void> {
  return endMarker(client, idOf(array), `resumed by ${by}`);
}

export async function isPaused(client: Client, array: string): Promise<boolean> {
  const deadline = Date.now() + ANSWER_WITHIN_MS;
  const description = await client.withDeadline(deadline, () => describeIfFound(client, idOf(array)));
  return description?.status.name === 'RUNNING';
}

export async function listPauses(client: Client): Promise<Pause[]> {
  return (await listAll(client, "WorkflowType = 'pauseArray' AND ExecutionStatus = 'Running'")).map(toPause);
}

export function toPause({ memo, startTime }: WorkflowExecutionInfo): Pause {
  const { array = '', by = '', reason, forMs }: Partial<Pause & PauseTerms> = memo ?? {};
  return { array, by, reason, since: startTime, until: forMs ? new Date(startTime.getTime() + forMs) : undefined };
}
