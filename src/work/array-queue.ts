// The deallocation queue is the list of open delete workflows, so reading it needs no worker.
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import type { QueueEntry } from '../contract/delete-request.ts';
import { ATTRIBUTES } from '../contract/messages.ts';
import type { Blocker, State } from '../contract/report.ts';
import { listAll } from './listing.ts';
import { toWork } from './work.ts';
import { parseWorkflowId } from './workflow-id.ts';

export interface Queued extends QueueEntry {
  workflowId: string;
  volumeId: string;
  fromHook: boolean;
  state: State;
  blocker?: Blocker;
}

/** Oldest first. The filter's values go into a query, so they must have been validated. */
export async function listQueue(client: Client, filter: { volumeId?: string; array?: string } = {}): Promise<Queued[]> {
  const terms = ["WorkflowType = 'deleteVmaxVolume'", "ExecutionStatus = 'Running'"];
  if (filter.volumeId) terms.push(`${ATTRIBUTES.volume.name} = '${filter.volumeId}'`);
  if (filter.array) terms.push(`${ATTRIBUTES.array.name} = '${filter.array}'`);
  const queue = new Map<string, Queued>();
  for (const info of await listAll(client, terms.join(' AND '))) {
    const { workflowId, startedAt, items } = toWork(info);
    const [item] = items;
    const { kind, fromHook } = parseWorkflowId(workflowId);
    if (!item || kind !== 'delete') continue;
    const array = info.typedSearchAttributes.get(ATTRIBUTES.array);
    const entry = queueEntryOf(info) ?? { step: 'starting', array, since: startedAt.getTime() };
    queue.set(workflowId, {
      workflowId,
      volumeId: item.subject,
      fromHook,
      state: item.state,
      blocker: 'blocker' in item ? item.blocker : undefined,
      ...entry,
    });
  }
  return [...queue.values()].sort((a, b) => a.since - b.since);
}

/** A delete has none until a control worker has begun it. */
export function queueEntryOf({ memo }: WorkflowExecutionInfo): QueueEntry | undefined {
  const { queue }: { queue?: QueueEntry } = memo ?? {};
  return queue;
}

/** Whether a delete that Temporal still keeps came from the hook or a rollback, or saw Cinder deleting the volume. */
export async function wasSeenInCloud(client: Client, volumeId: string): Promise<boolean> {
  const query = `WorkflowType = 'deleteVmaxVolume' AND ${ATTRIBUTES.volume.name} = '${volumeId}'`;
  for await (const info of client.workflow.list({ query })) {
    const { fromHook } = parseWorkflowId(info.workflowId);
    if (fromHook || info.parentExecution || queueEntryOf(info)?.seen) return true;
  }
  return false;
}
