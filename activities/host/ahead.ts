// How an activity joins a detach that the host worker has begun without waiting to be asked.
import { Context } from '@temporalio/activity';
import type { Job, Outcome, Task } from '../../src/contract/job.ts';
import { stepFailed } from '../../src/host/detach/blockers.ts';
import type { Answers, RunbookStep, StepTime, WatchJob } from '../../src/host/detach/detach-steps.ts';
import type { Host } from '../../src/host/host.ts';

/** After this long the workflow looks at a blocker itself, since its cause may have changed. */
const JOIN_WATCH_MS = 5000;

interface StepRun extends StepTime {
  outcome: Outcome;
  /** The step got this far, and then its worker died. */
  partial?: true;
}

export interface RunAhead {
  recordOf(step: RunbookStep, task: Task): Promise<StepRun | undefined>;
  whileWatching(task: Task, signal: AbortSignal): Promise<void>;
  cancel(): void;
}

export type FindRunAhead = (ticket: string, runId: string) => RunAhead | undefined;

/** Call it within an activity. */
export function runAheadOf({ ticket }: Job, find: FindRunAhead | undefined): RunAhead | undefined {
  return find?.(ticket, Context.current().info.workflowExecution?.runId ?? '');
}

/** A record is given as it is, with no fence: its step is over, whatever has been connected since. */
export async function joinStep(
  { parkAfterMs }: Host,
  ahead: RunAhead,
  step: RunbookStep,
  tasks: Task[],
  run: (tasks: Task[]) => Promise<Answers>,
): Promise<Answers> {
  const context = Context.current();
  // An attempt is also aborted when it times out or the worker stops, and neither means that the detach is unwanted.
  context.cancellationSignal.addEventListener('abort', () => {
    if (context.cancellationDetails?.cancelRequested) ahead.cancel();
  });
  const records = await Promise.all(tasks.map((task) => ahead.recordOf(step, task)));
  const first = records.find((record) => record !== undefined);
  if (!first) return run(tasks);

  const left = tasks.filter((_, at) => !records[at] || records[at].partial);
  const fresh = (left.length > 0 ? (await run(left)).outcomes : []).values();
  const outcomes = records.map((record): Outcome => {
    if (record && !record.partial) return record.outcome;
    const outcome = fresh.next().value ?? stepFailed('the step gave no answer');
    // The volume had gone, and Nova had been told so. Whatever is there now came afterwards, and is not this detach's.
    const isBack = outcome.kind === 'revived' || (outcome.kind === 'ended' && outcome.ending.state === 'superseded');
    return record && isBack ? record.outcome : outcome;
  });
  return { outcomes, parkAfterMs, ranAhead: { startedAt: first.startedAt, ms: first.ms } };
}

/** Spares the host a second search for the same blocker. Gives the milliseconds that it has waited. */
export async function joinWatch(
  ahead: RunAhead,
  { tasks: [task], forMs }: WatchJob,
  signal: AbortSignal,
): Promise<number> {
  // The host worker's own run knows nothing of an operator's force.
  if (!task || task.force) return 0;
  const began = Date.now();
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), Math.min(forMs, JOIN_WATCH_MS));
  await ahead.whileWatching(task, AbortSignal.any([signal, stop.signal]));
  clearTimeout(timer);
  return Date.now() - began;
}
