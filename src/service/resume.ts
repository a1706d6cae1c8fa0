import type { Client } from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import type { WorkRequest } from '../../workflows/request.ts';
import type { Origin } from '../report.ts';
import { type FoundWork, isStopped } from './find-work.ts';
import { submit } from './work.ts';

/**
 * Of ended work, newest first, what a name means to resume: the latest stopped workflows of one kind. Anything older
 * has been overtaken, and a cancelled delete must not come back to life because a later detach was retried.
 */
export function resumable(works: FoundWork[]): FoundWork[] {
  const ids = new Set(works.map(({ workflowId }) => workflowId));
  const roots = works.filter(({ parentId }) => parentId === undefined || !ids.has(parentId));
  const end = roots.findIndex((work) => !isStopped(work) || work.workflowType !== roots[0]?.workflowType);
  return end === -1 ? roots : roots.slice(0, end);
}

/** Starts stopped work again with the input it had. A detach so keeps its ticket, and with it its generations. */
export async function resume(client: Client, work: FoundWork, { by }: Origin): Promise<void> {
  const { workflowId, host, instance, array } = work;
  const { history } = await client.workflowService.getWorkflowExecutionHistory({
    namespace: client.options.namespace,
    execution: { workflowId },
    maximumPageSize: 1,
  });
  const payload = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads?.[0];
  if (!payload) throw new Error(`${workflowId} was started without an input`);
  const input = defaultPayloadConverter.fromPayload<WorkRequest['input']>(payload);
  const description = await client.workflow.getHandle(workflowId).describe();
  await submit(client, {
    workflowType: work.workflowType as WorkRequest['workflowType'],
    workflowId,
    input: { ...input, origin: { ...input.origin, by: `${by}, resuming for ${input.origin.by}`.slice(0, 300) } },
    summary: (await description.staticSummary()) ?? '',
    subjects: work.items.map(({ subject }) => subject),
    host,
    instance,
    array,
  });
}
