// Which arrays the running control workers have. Temporal lists a task queue's pollers for five minutes after their
// last poll, so each worker polls an empty queue once for each of its arrays, under that array's serial.
import { hostname } from 'node:os';
import type { Client } from '@temporalio/client';
import { sleepUnlessAborted } from '../util/sleep.ts';
import { DESCRIBE_TASK_QUEUE_MODE, TASK_QUEUE_TYPE } from './temporal-enums.ts';

const DIRECTORY = { name: 'unmoor-array-directory' };
const ANSWER_WITHIN_MS = 5000;
const LONG_POLL_MS = 70_000;
const RECONNECT_MS = 1000;

/** Lists this worker for the array, until `signal` aborts. */
export async function announceArray(client: Client, serial: string, signal: AbortSignal): Promise<void> {
  const request = {
    namespace: client.options.namespace,
    taskQueue: DIRECTORY,
    identity: `${serial} ${process.pid}@${hostname()}`,
  };
  const poll = (): Promise<unknown> =>
    client.withDeadline(Date.now() + LONG_POLL_MS, () => client.workflowService.pollActivityTaskQueue(request));
  while (!signal.aborted) {
    // The worker's own connection already reports that Temporal is down.
    await client.withAbortSignal(signal, poll).catch(() => undefined);
    await sleepUnlessAborted(RECONNECT_MS, signal);
  }
}

/** The serials of the arrays that some control worker has had in the last five minutes. */
export async function servedArrays(client: Client): Promise<string[]> {
  // The default mode lists the pollers of only one of the queue's partitions.
  const request = {
    namespace: client.options.namespace,
    taskQueue: DIRECTORY,
    apiMode: DESCRIBE_TASK_QUEUE_MODE.enhanced,
    taskQueueTypes: [TASK_QUEUE_TYPE.activity],
    reportPollers: true,
  };
  const { versionsInfo } = await client.withDeadline(Date.now() + ANSWER_WITHIN_MS, () =>
    client.workflowService.describeTaskQueue(request),
  );
  const serials = new Set<string>();
  for (const { typesInfo } of Object.values(versionsInfo)) {
    for (const { identity } of typesInfo?.[TASK_QUEUE_TYPE.activity]?.pollers ?? []) {
      const serial = identity?.split(' ')[0];
      if (serial !== undefined) serials.add(serial);
    }
  }
  return [...serials].sort();
}
