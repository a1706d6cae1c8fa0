// Watches many waiting or blocked volumes, with one survey for them all. It changes nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { type Held, job, type Task } from '../../../contract/job.ts';
import type { Pin } from '../../state/record-formats.ts';
import { endingIfReconnected, type Step, storedPin } from '../fence.ts';
import { decideTask, surveyPins } from './surveys.ts';

const SURVEY_MS = 1000;
/** The pause between surveys is this many times as long as one took. */
const PAUSE_FACTOR = 4;
const LONGEST_FIRST_PAUSE_MS = 30_000;
/** Among many volumes some opener's pid is always changing, so a new message alone is reported only this often. */
const REPORT_AGAIN_MS = 300_000;

export const watchManyJob = job.extend({
  /** The blocker that the workflow last heard of for each task, in task order. */
  told: z.array(z.object({ code: z.string(), message: z.string() })),
  forMs: z.number().nonnegative(),
});
export type WatchManyJob = z.infer<typeof watchManyJob>;

/** `held` is null when nothing blocks the step any more. */
export interface Change {
  subject: string;
  held: Held | null;
}

/** Returns the volumes whose situation has changed as soon as there are any, and none after `forMs`. */
export async function watchMany(step: Step, { tasks, told, forMs }: WatchManyJob): Promise<Change[]> {
  const started = Date.now();
  // A step that keeps failing, though nothing seems to block it, is tried less and less often.
  const tries = Math.min(...tasks.map((task) => task.tries));
  let pauseMs = Math.min(100 * 2 ** tries, LONGEST_FIRST_PAUSE_MS);
  while (Date.now() - started < forMs) {
    await sleep(Math.min(pauseMs, started + forMs - Date.now()), undefined, { signal: step.signal });
    const surveyedAt = Date.now();
    const reportNewMessages = surveyedAt - started > REPORT_AGAIN_MS;
    const changes = (await currentBlockers(step)).filter(({ held }, at) => {
      if (held === null || held.blocker.code !== told[at]?.code) return true;
      return reportNewMessages && held.blocker.message !== told[at]?.message;
    });
    if (changes.length > 0) return changes;
    pauseMs = Math.max(SURVEY_MS, PAUSE_FACTOR * (Date.now() - surveyedAt));
  }
  return [];
}

/** What blocks each task now, in task order. */
async function currentBlockers(step: Step): Promise<Change[]> {
  const { host, job } = step;
  const current: { task: Task; pin: Pin }[] = [];
  for (const task of job.tasks) {
    const pin = storedPin(host, job, task);
    if (pin && !endingIfReconnected(host, job, task, pin)) current.push({ task, pin });
  }
  const pins = current.map(({ pin }) => pin);
  const surveys = await surveyPins(step, pins);
  const holds = new Map<string, Held>();
  for (const [at, { task, pin }] of current.entries()) {
    const seen = surveys[at];
    const decision = seen && decideTask(job, task, pin, seen);
    if (decision?.kind === 'held') holds.set(task.subject, decision);
  }
  return job.tasks.map(({ subject }) => ({ subject, held: holds.get(subject) ?? null }));
}
