// Starts or joins a hook's workflow, and follows it while Nova waits.
import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import { type DetachInput, detachRequest } from '../contract/detach-request.ts';
import { RETRY_SIGNAL } from '../contract/messages.ts';
import { type Item, isOpen, type Report } from '../contract/report.ts';
import { LATE, within } from '../util/deadline.ts';
import { messageOf } from '../util/errors.ts';
import { PENDING_ACTIVITY_STATE } from '../work/temporal-enums.ts';
import { submitDetach, toWork } from '../work/work.ts';
import type { FollowedDetach, StepAnswers } from './progress.ts';

/** How often a workflow that makes no progress is described. Its end is noticed at once. */
const POLL_MS = 1000;
/** Lets our own time limit pass first, since its message is plainer than gRPC's. */
const DEADLINE_MARGIN_MS = 50;
const WATCHES = ['watch', 'watchMany'];

export interface AttendLimits {
  /** When to answer with whatever is known, in milliseconds since the epoch. */
  until: number;
  stallMs: number;
  onFailure(cause: string): void;
}

/** `items` is absent if Temporal or the workers left the workflow unattended. */
export interface Attended {
  accepted: boolean;
  items?: Item[];
}

/** Calls Temporal. If the call fails or takes longer than `ms`, ends it, tells `onFailure` why and gives undefined. */
export async function ask<T>(
  client: Client,
  ms: number,
  call: () => Promise<T>,
  onFailure: (cause: string) => void,
): Promise<T | undefined> {
  try {
    // A deadline, not an abort: the SDK goes on retrying an aborted call, so a start could arrive 20 s later.
    const answer = await within(ms, client.withDeadline(Date.now() + ms + DEADLINE_MARGIN_MS, call));
    if (answer !== LATE) return answer;
    onFailure(`no answer in ${ms / 1000} s`);
  } catch (error) {
    // The SDK's own message says only which call failed.
    const cause = error instanceof Error && error.cause ? `: ${messageOf(error.cause)}` : '';
    onFailure(messageOf(error) + cause);
  }
  return undefined;
}

export async function attend(
  client: Client,
  progress: StepAnswers,
  input: DetachInput,
  limits: AttendLimits,
): Promise<Attended> {
  const request = detachRequest(input);
  const here = progress.follow(request.workflowId, request.subjects);
  try {
    const accepted = await ask(client, limits.stallMs, () => submitDetach(client, input, request), limits.onFailure);
    if (!accepted) return { accepted: false };
    return { accepted: true, items: await awaitOutcome(client, request.workflowId, here, limits) };
  } finally {
    here.stop();
  }
}

async function awaitOutcome(
  client: Client,
  workflowId: string,
  here: FollowedDetach,
  { until, stallMs, onFailure }: AttendLimits,
): Promise<Item[] | undefined> {
  const handle = client.workflow.getHandle<() => Promise<Report>>(workflowId);
  const abort = new AbortController();
  const closed = client
    .withAbortSignal(abort.signal, () => handle.result())
    .then(
      ({ items }) => items,
      () => here.detached,
    );
  const ended = Promise.race([here.detached, closed]);
  let last = { movedAt: Date.now(), historyLength: 0, blocked: false };
  try {
    for (let polls = 0; ; polls++) {
      const result = await within(POLL_MS, ended);
      if (result !== LATE) return result;
      if (Date.now() - here.movedAt < POLL_MS && Date.now() < until) {
        last = { ...last, movedAt: here.movedAt, blocked: false };
        continue;
      }
      const description = await ask(client, stallMs, () => handle.describe(), onFailure);
      if (!description) return undefined;

      const { items, status } = toWork(description);
      const { historyLength } = description;
      const attended = isAttended(description);
      const moved = historyLength !== last.historyLength;
      const blocked =
        attended && isOnlyWatching(description) && items.filter(isOpen).every(({ state }) => state === 'blocked');
      if (status !== 'RUNNING' || (blocked && last.blocked && !moved)) return items;
      const alive = attended || (moved && polls > 0);
      last = { movedAt: alive ? Date.now() : last.movedAt, historyLength, blocked };
      if (Date.now() - last.movedAt >= stallMs || (!attended && Date.now() >= until)) return undefined;
      if (Date.now() >= until) return items;

      // A workflow that was joined may be blocked on a cause that has just gone.
      if (blocked && polls === 0) await ask(client, stallMs, () => handle.signal(RETRY_SIGNAL), onFailure);
    }
  } finally {
    abort.abort();
  }
}

/** No task of the workflow's is waiting for a worker to take it. */
function isAttended({ raw }: WorkflowExecutionDescription): boolean {
  const activities = raw.pendingActivities ?? [];
  const working = activities.length === 0 || activities.some(({ state }) => state === PENDING_ACTIVITY_STATE.started);
  return working && !raw.pendingWorkflowTask;
}

/** A volume is still shown as blocked while its step is tried again, or forced. */
function isOnlyWatching({ raw }: WorkflowExecutionDescription): boolean {
  return (raw.pendingActivities ?? []).every(({ activityType }) => WATCHES.includes(activityType?.name ?? ''));
}
