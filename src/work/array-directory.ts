// Which arrays the running control workers have. Temporal lists a task queue's pollers for five minutes after their
// last poll, so each worker polls an empty queue once for each of its arrays, under that array's serial.
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';

const DIRECTORY = { name: 'unmoor-array-directory' };
const ACTIVITY_QUEUE = 2;
const ALL_PARTITIONS = 1;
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
    // The worker's own connection already reports a Temporal that is away.
    await client.withAbortSignal(signal, poll).catch(() => undefined);
    await sleep(RECONNECT_MS, undefined, { signal }).catch(() => undefined);
  }
}

/** The serials of the arrays that some control worker has had in the last five minutes. */
export async function servedArrays(client: Client): Promise<string[]> {
  // A plain description lists the pollers of only one of the queue's partitions.
  const request = {
    namespace: client.options.namespace,
    taskQueue: DIRECTORY,
    apiMode: ALL_PARTITIONS,
    taskQueueTypes: [ACTIVITY_QUEUE],
    reportPollers: true,
  };
  const { versionsInfo } = await client.withDeadline(Date.now() + ANSWER_WITHIN_MS, () =>
    client.workflowService.describeTaskQueue(request),
  );
  const pollers = Object.values(versionsInfo).flatMap(({ typesInfo }) => typesInfo?.[ACTIVITY_QUEUE]?.pollers ?? []);
  return [...new Set(pollers.flatMap(({ identity }) => identity?.split(' ')[0] ?? []))].sort();
}
