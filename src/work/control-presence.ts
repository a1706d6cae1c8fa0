// Tells a control worker that is down from one that is only busy, without comparing two machines' clocks.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { CONTROL_QUEUE, DELETE_QUEUE } from '../contract/messages.ts';
import { PENDING_WORKFLOW_TASK_STATE, TASK_QUEUE_TYPE } from './temporal-enums.ts';

export const NO_CONTROL = 'no control worker is running. On a controller: systemctl start unmoor-control';

const WORKFLOW_QUEUES = [CONTROL_QUEUE, DELETE_QUEUE];
const WATCH_MS = 5000;
const POLL_MS = 200;

/**
 * True if a task of this workflow waits for five seconds, during which no worker asks for any task. It answers at once
 * if the workflow has no task waiting. Neither sign would do alone: under a burst a task waits long, and Temporal lists
 * a dead worker for minutes.
 */
export async function controlIsAbsent(client: Client, workflowId: string): Promise<boolean> {
  const started = performance.now();
  let firstSeen: string | undefined;
  while (performance.now() - started < WATCH_MS) {
    const { raw } = await client.workflow.getHandle(workflowId).describe();
    if (raw.pendingWorkflowTask?.state !== PENDING_WORKFLOW_TASK_STATE.scheduled) return false;
    const polls = (await Promise.all(WORKFLOW_QUEUES.map((name) => lastPolls(client, name, 'workflow')))).join();
    if (firstSeen === undefined) firstSeen = polls;
    if (polls !== firstSeen) return false;
    await sleep(POLL_MS);
  }
  return true;
}

/** When each worker that has polled the queue in the last minutes last did so, by Temporal's clock. */
export async function lastPolls(client: Client, name: string, type: keyof typeof TASK_QUEUE_TYPE): Promise<string[]> {
  const { pollers } = await client.workflowService.describeTaskQueue({
    namespace: client.options.namespace,
    taskQueue: { name },
    taskQueueType: TASK_QUEUE_TYPE[type],
  });
  return pollers.map(({ lastAccessTime }) => `${lastAccessTime?.seconds}.${lastAccessTime?.nanos}`).sort();
}
