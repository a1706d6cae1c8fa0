// A marker is a workflow that no worker runs. It keeps a fact in Temporal, so no second database is needed.
import type { Client, WorkflowStartOptions } from '@temporalio/client';
import { unlessNotFound } from './work.ts';

export type MarkerType = 'pauseArray' | 'owedItem' | 'dismissal';

type MarkerOptions = Omit<WorkflowStartOptions, 'taskQueue' | 'args'>;

export async function startMarker(client: Client, type: MarkerType, options: MarkerOptions): Promise<void> {
  await client.workflow.start(type, {
    taskQueue: 'unmoor-markers',
    workflowIdConflictPolicy: 'USE_EXISTING',
    ...options,
  });
}

export async function endMarker(client: Client, workflowId: string, reason: string): Promise<void> {
  await unlessNotFound(client.workflow.getHandle(workflowId).terminate(reason));
}
