// Starting unmoor's workflows and reading where they are.
import { randomUUID } from 'node:crypto';
import {
  ActivityNotFoundError,
  type Client,
  type FullActivityId,
  isGrpcServiceError,
  type WorkflowExecutionDescription,
  type WorkflowExecutionInfo,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import { type DetachInput, detachRequest } from '../contract/detach-request.ts';
import { FORCE_SIGNAL, type Heartbeat, type WorkMemo } from '../contract/messages.ts';
import { type Item, isOpen, overallState } from '../contract/report.ts';
import { startOptions, type WorkRequest } from '../contract/request.ts';
import { GRPC_STATUS } from './temporal-enums.ts';

/** Live progress costs a call for each workflow, so a long listing shows it for only so many. */
export const MOST_LIVE = 200;
const ANSWER_WITHIN_MS = 5000;

export interface Work {
  workflowId: string;
  workflowType: string;
  /** Temporal's status: RUNNING, COMPLETED, CANCELLED, TERMINATED and so on. */
  status: string;
  startedAt: Date;
  blockedSince?: Date;
  items: Item[];
  /** Why its latest `force` signal had no effect. */
  notice?: string;
}

export interface LiveWork extends Work {
  /** What its activities are doing now. */
  activity: string[];
  /** A workflow task is pending: no control worker has acted on its latest event yet. */
  deciding: boolean;
}

/** Returns once Temporal has durably accepted the request, or has the same work open already. */
export async function submit(
  client: Client,
  request: WorkRequest,
  signal?: { name: string; input: unknown },
): Promise<string> {
  const { workflowType, workflowId } = request;
  const options = { ...startOptions(request), workflowIdConflictPolicy: 'USE_EXISTING' as const };
  if (signal) {
    await client.workflow.signalWithStart(workflowType, {
      ...options,
      signal: signal.name,
      signalArgs: [signal.input],
    });
  } else {
    await client.workflow.start(workflowType, options);
  }
  return workflowId;
}

/** Starts the detach, or joins the open one. That has only the first request's input, so a force is also a signal. */
export function submitDetach(client: Client, input: DetachInput): Promise<string> {
  return submit(client, detachRequest(input), input.force && { name: FORCE_SIGNAL, input: input.force });
}

/** The SDK's own call takes no reason. */
export async function cancelWork(client: Client, workflowId: string, reason?: string): Promise<void> {
  const { namespace, identity } = client.options;
  const request = { namespace, identity, reason, workflowExecution: { workflowId }, requestId: randomUUID() };
  await client.workflowService.requestCancelWorkflowExecution(request).catch((error: unknown) => {
    const hasEnded = isGrpcServiceError(error) && error.code === GRPC_STATUS.notFound;
    throw hasEnded ? new WorkflowNotFoundError(error.details, workflowId, undefined) : error;
  });
}

/** Does nothing to an activity that has ended. */
export async function completeActivity(client: Client, activity: FullActivityId, result: unknown): Promise<void> {
  try {
    await client.withDeadline(Date.now() + ANSWER_WITHIN_MS, () => client.activity.complete(activity, result));
  } catch (error) {
    if (!(error instanceof ActivityNotFoundError)) throw error;
  }
}

/** Reads a row of a listing. It needs no worker. */
export function toWork(info: Omit<WorkflowExecutionInfo, 'raw'>): Work {
  const { report, blockedSince }: WorkMemo = info.memo ?? {};
  const status = info.status.name;
  const message = `the workflow was ${status.toLowerCase()}; "unmoor retry ${info.workflowId}" resumes it`;
  const items = (report?.items ?? []).map((item): Item => {
    if (status === 'RUNNING' || !isOpen(item)) return item;
    // A workflow that was terminated had no chance to update its report.
    return { subject: item.subject, wwid: item.wwid, state: 'cancelled', message };
  });
  return {
    workflowId: info.workflowId,
    workflowType: info.type,
    status,
    startedAt: info.startTime,
    blockedSince: blockedSince && overallState(items) === 'blocked' ? new Date(blockedSince) : undefined,
    items,
    notice: report?.notice,
  };
}

/** Gives undefined if Temporal does not have the call's workflow: it never started, or has passed retention. */
export async function unlessNotFound<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

/** The workflow's latest run, or undefined if Temporal has none. */
export function describeIfFound(client: Client, workflowId: string): Promise<WorkflowExecutionDescription | undefined> {
  return unlessNotFound(client.workflow.getHandle(workflowId).describe());
}

export async function describeWork(client: Client, workflowId: string): Promise<LiveWork> {
  const description = await client.workflow.getHandle(workflowId).describe();
  const { pendingActivities, pendingWorkflowTask } = description.raw;
  const activity = (pendingActivities ?? []).map(({ activityType, heartbeatDetails }) => {
    const payload = heartbeatDetails?.payloads?.[0];
    const heartbeat = payload && defaultPayloadConverter.fromPayload<Heartbeat | undefined>(payload);
    return heartbeat?.progress ?? activityType?.name ?? '';
  });
  return {
    ...toWork(description),
    activity: [...new Set(activity)],
    deciding: Boolean(pendingWorkflowTask),
  };
}
