// Starts or joins a hook's workflow, and stays with it while Nova waits.
import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import { type DetachInput, detachRequest } from '../contract/detach-request.ts';
import { RETRY_SIGNAL } from '../contract/messages.ts';
import { type Item, isOpen, type Report } from '../contract/report.ts';
import { LATE, within } from '../util/deadline.ts';
import { messageOf } from '../util/errors.ts';
import { submitDetach, toWork } from '../work/work.ts';
import type { FollowedDetach, StepAnswers } from './progress.ts';

/** The end is learnt at once. This is only how often a workflow that is not moving is looked at. */
const LOOK_MS = 1000;
const ACTIVITY_STARTED = 2;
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

/** Gives undefined, tells `onFailure` why, and withdraws the call, if Temporal fails it or takes longer than `ms`. */
export async function ask<T>(
  client: Client,
  ms: number,
  call: () => Promise<T>,
  onFailure: (cause: string) => void,
): Promise<T | undefined> {
  const abort = new AbortController();
  try {
    const answer = await within(ms, client.withAbortSignal(abort.signal, call));
    if (answer !== LATE) return answer;
    abort.abort();
    onFailure(`no answer in ${ms / 1000} s`);
  } catch (error) {
    // The SDK's own message says only which call failed.
    const beneath = error instanceof Error && error.cause ? `: ${messageOf(error.cause)}` : '';
    onFailure(messageOf(error) + beneath);
  }
  return undefined;
}

export async function attend(
  client: Client,
  progress: StepAnswers,
  input: DetachInput,
  patience: AttendLimits,
): Promise<Attended> {
  const { workflowId, subjects } = detachRequest(input);
  const here = progress.follow(workflowId, subjects);
  try {
    const accepted = await ask(client, patience.stallMs, () => submitDetach(client, input), patience.onFailure);
    return accepted
      ? { accepted: true, items: await stayWith(client, workflowId, here, patience) }
      : { accepted: false };
  } finally {
    here.stop();
  }
}

async function stayWith(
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
  let last = { movedAt: Date.now(), historyLength: 0, parked: false };
  try {
    for (let looks = 0; ; looks++) {
      const result = await within(LOOK_MS, ended);
      if (result !== LATE) return result;
      if (Date.now() - here.movedAt < LOOK_MS && Date.now() < until) {
        last = { ...last, movedAt: here.movedAt, parked: false };
        continue;
      }
      const description = await ask(client, stallMs, () => handle.describe(), onFailure);
      if (!description) return undefined;

      const { items, status } = toWork(description);
      const { historyLength } = description;
      const attended = isAttended(description);
      const moved = historyLength !== last.historyLength;
      const parked =
        attended && isOnlyWatching(description) && items.filter(isOpen).every(({ state }) => state === 'blocked');
      if (status !== 'RUNNING' || (parked && last.parked && !moved)) return items;
      last = { movedAt: attended || (moved && looks > 0) ? Date.now() : last.movedAt, historyLength, parked };
      if (Date.now() - last.movedAt >= stallMs || (!attended && Date.now() >= until)) return undefined;
      if (Date.now() >= until) return items;

      // A workflow that was joined may be parked on a cause that has just gone.
      if (parked && looks === 0) await ask(client, stallMs, () => handle.signal(RETRY_SIGNAL), onFailure);
    }
  } finally {
    abort.abort();
  }
}

/** No task of the workflow's is waiting for a worker to take it. */
function isAttended({ raw }: WorkflowExecutionDescription): boolean {
  const activities = raw.pendingActivities ?? [];
  const working = activities.length === 0 || activities.some(({ state }) => state === ACTIVITY_STARTED);
  return working && !raw.pendingWorkflowTask;
}

/** A volume is still shown as blocked while its step is tried again, or forced. */
function isOnlyWatching({ raw }: WorkflowExecutionDescription): boolean {
  return (raw.pendingActivities ?? []).every(({ activityType }) => WATCHES.includes(activityType?.name ?? ''));
}
