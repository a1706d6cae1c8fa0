import type { SearchAttributePair } from '@temporalio/common';
import { ATTRIBUTES, CONTROL_QUEUE, DELETE_QUEUE } from './messages.ts';
import { type Item, type Origin, volumeNames } from './report.ts';

export interface WorkRequest {
  workflowType: 'detachInstance' | 'deleteVmaxVolume' | 'rollbackInstance' | 'finishNovaOperation';
  /** The same work always has the same id, so that a repeated request joins the open one. */
  workflowId: string;
  input: { origin: Origin };
  /** One line for the Web UI, in Markdown. */
  summary: string;
  subjects: string[];
  host?: string;
  instance?: string;
  array?: string;
}

/** A request that a later connect of its volumes supersedes. */
export interface Timed {
  /** By the requester's clock, in milliseconds since the epoch. It counts only without `acceptedAt`. */
  requestedAt: number;
  /**
   * When Temporal first accepted the request, by Temporal's clock. A requester that may not be on the volumes' host
   * gives `start`, which stands for the start of the workflow.
   */
  acceptedAt?: number | 'start';
}

/** For the end of a workflow id. FNV-1a, since workflow code has no crypto: it guards no secret. */
export function digest(text: string): string {
  let hash = 0xcbf29ce484222325n;
  for (let at = 0; at < text.length; at++)
    hash = BigInt.asUintN(64, (hash ^ BigInt(text.charCodeAt(at))) * 0x100000001b3n);
  return hash.toString(36);
}

interface StartOptions {
  workflowId: string;
  taskQueue: string;
  args: [WorkRequest['input']];
  staticSummary: string;
  workflowTaskTimeout: number;
  memo: Record<string, unknown>;
  typedSearchAttributes: SearchAttributePair[];
}

/** The options that a workflow starts with, whether a client or a parent workflow starts it. */
export function startOptions(request: WorkRequest): StartOptions {
  const items = request.subjects.map((subject): Item => ({ subject, state: 'running', step: 'starting' }));
  const keywords = [
    { key: ATTRIBUTES.state, value: 'running' },
    { key: ATTRIBUTES.host, value: request.host },
    { key: ATTRIBUTES.instance, value: request.instance },
    { key: ATTRIBUTES.array, value: request.array },
    { key: ATTRIBUTES.requestId, value: request.input.origin.requestId },
  ];
  const attributes: SearchAttributePair[] = [];
  for (const { key, value } of keywords) {
    if (value) attributes.push({ key, value });
  }
  return {
    workflowId: request.workflowId,
    taskQueue: request.workflowType === 'deleteVmaxVolume' ? DELETE_QUEUE : CONTROL_QUEUE,
    args: [request.input],
    staticSummary: request.summary,
    workflowTaskTimeout: 5000,
    memo: { report: { items }, summary: request.summary, by: request.input.origin.by },
    typedSearchAttributes: [...attributes, { key: ATTRIBUTES.volume, value: volumeNames(items) }],
  };
}
