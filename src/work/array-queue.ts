// The deallocation queue is the open deletes. Reading it needs no worker.
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import type { QueueEntry } from '../contract/delete-request.ts';
import { ATTRIBUTES } from '../contract/messages.ts';
import type { Blocker, State } from '../contract/report.ts';
import { toWork } from './work.ts';

export interface Queued extends QueueEntry {
  workflowId: string;
  volumeId: string;
  fromHook: boolean;
  state: State;
  blocker?: Blocker;
}

/** Oldest first. The filter's values go into a query, so they must have been validated. */
export async function listQueue(client: Client, filter: { volumeId?: string; array?: string } = {}): Promise<Queued[]> {
  const terms = [
    "WorkflowType = 'deleteVmaxVolume' AND ExecutionStatus = 'Running'",
    filter.volumeId && `${ATTRIBUTES.volume.name} = '${filter.volumeId}'`,
    filter.array && `${ATTRIBUTES.array.name} = '${filter.array}'`,
  ];
  const queue = new Map<string, Queued>();
  for await (const info of client.workflow.list({ query: terms.filter(Boolean).join(' AND '), pageSize: 1000 })) {
    const { workflowId, startedAt, items } = toWork(info);
    const [item] = items;
    if (!item || !workflowId.startsWith('delete:')) continue;
    const { queue: entry }: { queue?: QueueEntry } = info.memo ?? {};
    const array = info.typedSearchAttributes.get(ATTRIBUTES.array);
    queue.set(workflowId, {
      workflowId,
      volumeId: item.subject,
      fromHook: isFromHook(info),
      state: item.state,
      blocker: 'blocker' in item ? item.blocker : undefined,
      ...(entry ?? { step: 'starting', array, since: startedAt.getTime() }),
    });
  }
  return [...queue.values()].sort((a, b) => a.since - b.since);
}

const isFromHook = ({ workflowId }: WorkflowExecutionInfo): boolean => workflowId.endsWith(':hook');

/** Whether a delete that Temporal still keeps came from the hook or a rollback, or saw Cinder deleting the volume. */
export async function wasSeenInCloud(client: Client, volumeId: string): Promise<boolean> {
  const query = `WorkflowType = 'deleteVmaxVolume' AND ${ATTRIBUTES.volume.name} = '${volumeId}'`;
  for await (const info of client.workflow.list({ query })) {
    const { queue: entry }: { queue?: QueueEntry } = info.memo ?? {};
    if (isFromHook(info) || info.parentExecution || entry?.seen) return true;
  }
  return false;
}
