import type { Client } from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import { optionalTsToMs } from '@temporalio/common/lib/time';
import type { WorkMemo } from '../contract/messages.ts';
import type { Force, Origin } from '../contract/report.ts';
import type { Timed, WorkRequest } from '../contract/request.ts';
import { type FoundWork, isStopped, withoutChildren } from './find-work.ts';
import { submit } from './work.ts';

/**
 * Which of these ended workflows, newest first, `unmoor retry` resumes: the latest stopped ones of one type. Anything
 * older is superseded: a cancelled delete must not start again because a later detach was retried.
 */
export function resumable(works: FoundWork[]): FoundWork[] {
  const roots = withoutChildren(works);
  const end = roots.findIndex((work) => !isStopped(work) || work.workflowType !== roots[0]?.workflowType);
  return end === -1 ? roots : roots.slice(0, end);
}

type StoredInput = WorkRequest['input'] & Partial<Timed> & { force?: Force };

/**
 * Starts stopped work again with the input it had. A detach keeps its ticket and request time, so it cannot take a
 * volume that has been connected since. A force is dropped: whoever stopped the work may have meant to stop just that.
 */
export async function resume(client: Client, work: FoundWork, { by }: Origin): Promise<void> {
  const { workflowId, host, instance, array } = work;
  const { history } = await client.workflowService.getWorkflowExecutionHistory({
    namespace: client.options.namespace,
    execution: { workflowId },
    maximumPageSize: 1,
  });
  const [first] = history?.events ?? [];
  const started = first?.workflowExecutionStartedEventAttributes;
  const payload = started?.input?.payloads?.[0];
  if (!payload) throw new Error(`${workflowId} was started without an input`);
  const { force: _, ...stored } = defaultPayloadConverter.fromPayload<StoredInput>(payload);
  const origin = { ...stored.origin, by: `${by}, resuming for ${stored.origin.by}`.slice(0, 300) };
  const input: StoredInput = { ...stored, origin };
  if (input.acceptedAt === 'start') {
    input.acceptedAt = started?.continuedExecutionRunId ? undefined : optionalTsToMs(first?.eventTime);
  }
  const description = await client.workflow.getHandle(workflowId).describe();
  const { summary }: WorkMemo = description.memo ?? {};
  await submit(client, {
    workflowType: work.workflowType as WorkRequest['workflowType'],
    workflowId,
    input,
    summary: summary ?? (await description.staticSummary()) ?? '',
    subjects: work.items.map(({ subject }) => subject),
    host,
    instance,
    array,
  });
}
