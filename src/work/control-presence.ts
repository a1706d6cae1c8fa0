// Whether a control worker is running, told apart from one that is only busy, and without comparing two clocks.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { CONTROL_QUEUE } from '../contract/messages.ts';

export const NO_CONTROL = 'no control worker is running. On a controller: systemctl start unmoor-control';

const WATCH_MS = 5000;
const LOOK_EVERY_MS = 200;
const TASK_SCHEDULED = 1;
const QUEUE_TYPE = { workflow: 1, activity: 2 };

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
    if (raw.pendingWorkflowTask?.state !== TASK_SCHEDULED) return false;
    const polls = (await lastPolls(client, CONTROL_QUEUE, 'workflow')).join();
    firstSeen ??= polls;
    if (polls !== firstSeen) return false;
    await sleep(LOOK_EVERY_MS);
  }
  return true;
}

/** When each worker that has polled the queue in the last minutes last did so, by Temporal's clock. */
export async function lastPolls(client: Client, name: string, type: keyof typeof QUEUE_TYPE): Promise<string[]> {
  const { pollers } = await client.workflowService.describeTaskQueue({
    namespace: client.options.namespace,
    taskQueue: { name },
    taskQueueType: QUEUE_TYPE[type],
  });
  return pollers.map(({ lastAccessTime }) => `${lastAccessTime?.seconds}.${lastAccessTime?.nanos}`).sort();
}
