// Starts or joins a hook's workflow, and stays with it while Nova waits.
import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import { type DetachInput, detachRequest } from '../../../workflows/detach-request.ts';
import { FORCE_SIGNAL, RETRY_SIGNAL } from '../../../workflows/messages.ts';
import { LATE, within } from '../../host/deadline.ts';
import { type Item, isOpen, type Report } from '../../report.ts';
import { submit, toWork } from '../work.ts';

/** The end is learnt at once, by a long poll. This is only how often a workflow that has not ended is looked at. */
const LOOK_MS = 1000;
const ACTIVITY_STARTED = 2;

export interface Patience {
  /** When to answer with whatever is known, in milliseconds since the epoch. */
  until: number;
  stallMs: number;
}

/** `items` is absent if Temporal or the workers left the workflow unattended. */
export interface Attended {
  accepted: boolean;
  items?: Item[];
}

/** Gives undefined, and withdraws the call, if Temporal fails it or takes longer than `ms`. */
export async function ask<T>(client: Client, ms: number, call: () => Promise<T>): Promise<T | undefined> {
  const abort = new AbortController();
  const answer = await within(ms, client.withAbortSignal(abort.signal, call)).catch(() => undefined);
  if (answer !== LATE) return answer;
  abort.abort();
  return undefined;
}

/** The force is sent as a signal too, since a workflow that is joined has only the first request's input. */
export function submitDetach(client: Client, input: DetachInput): Promise<string> {
  return submit(client, detachRequest(input), input.force && { name: FORCE_SIGNAL, input: input.force });
}

export async function attend(client: Client, input: DetachInput, { until, stallMs }: Patience): Promise<Attended> {
  const workflowId = await ask(client, stallMs, () => submitDetach(client, input));
  if (!workflowId) return { accepted: false };
  const handle = client.workflow.getHandle<() => Promise<Report>>(workflowId);
  const abort = new AbortController();
  const ended = client.withAbortSignal(abort.signal, () => handle.result()).catch(() => new Promise<never>(() => {}));
  let last = { movedAt: Date.now(), historyLength: 0, parked: false };
  try {
    for (let looks = 0; ; looks++) {
      const report = await within(LOOK_MS, ended);
      if (report !== LATE) return { accepted: true, items: report.items };
      const description = await ask(client, stallMs, () => handle.describe());
      if (!description) return { accepted: true };

      const { items, status } = toWork(description);
      const { historyLength } = description;
      const attended = isAttended(description);
      const moved = historyLength !== last.historyLength;
      const parked =
        attended && isOnlyWatching(description) && items.filter(isOpen).every(({ state }) => state === 'blocked');
      if (status !== 'RUNNING' || (parked && last.parked && !moved)) return { accepted: true, items };
      last = { movedAt: attended || (moved && looks > 0) ? Date.now() : last.movedAt, historyLength, parked };
      if (Date.now() - last.movedAt >= stallMs || (!attended && Date.now() >= until)) return { accepted: true };
      if (Date.now() >= until) return { accepted: true, items };

      // A workflow that was joined may be parked on a cause that has just gone.
      if (parked && looks === 0) await ask(client, stallMs, () => handle.signal(RETRY_SIGNAL));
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
  return (raw.pendingActivities ?? []).every(({ activityType }) => activityType?.name === 'watch');
}
