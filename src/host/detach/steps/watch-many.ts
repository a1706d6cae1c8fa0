// Watching many volumes that are held up, with one survey for them all. It changes nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { type Held, job } from '../../../contract/job.ts';
import { overtaken, type Step, storedPin } from '../fence.ts';
import { judge, surveyPins } from './surveys.ts';

const SURVEY_MS = 1000;
/** The rest between surveys is this many times as long as one took. */
const REST_FACTOR = 4;
const LONGEST_FIRST_REST_MS = 30_000;
/** Among many volumes, some opener's pid is always changing. */
const RETELL_MS = 300_000;

export const watchManyJob = job.extend({
  /** What the workflow knows to hold up each task, in their order. */
  told: z.array(z.object({ code: z.string(), message: z.string() })),
  forMs: z.number().nonnegative(),
});
export type WatchManyJob = z.infer<typeof watchManyJob>;

/** `held` is null when the way is clear. */
export interface Change {
  subject: string;
  held: Held | null;
}

/** Gives the volumes whose situation has changed as soon as there are any, and none after `forMs`. */
export async function watchMany(step: Step, { tasks, told, forMs }: WatchManyJob): Promise<Change[]> {
  const started = Date.now();
  // A step that fails each time it looks clear is tried less and less often.
  const tries = Math.min(...tasks.map((task) => task.tries));
  let restMs = Math.min(100 * 2 ** tries, LONGEST_FIRST_REST_MS);
  while (Date.now() - started < forMs) {
    await sleep(Math.min(restMs, started + forMs - Date.now()), undefined, { signal: step.signal });
    const lookedAt = Date.now();
    const retell = lookedAt - started > RETELL_MS;
    const changes = (await look(step)).filter(({ held }, at) => {
      if (held === null || held.blocker.code !== told[at]?.code) return true;
      return retell && held.blocker.message !== told[at]?.message;
    });
    if (changes.length > 0) return changes;
    restMs = Math.max(SURVEY_MS, REST_FACTOR * (Date.now() - lookedAt));
  }
  return [];
}

/** What holds up each task now, in their order. */
async function look(step: Step): Promise<Change[]> {
  const { host, job } = step;
  const current = job.tasks.flatMap((task) => {
    const pin = storedPin(host, job, task);
    return pin && !overtaken(host, job, task, pin) ? [{ task, pin }] : [];
  });
  const pins = current.map(({ pin }) => pin);
  const surveys = await surveyPins(step, pins);
  const holds = new Map<string, Held>();
  for (const [at, { task, pin }] of current.entries()) {
    const seen = surveys[at];
    const decision = seen && judge(job, task, pin, seen);
    if (decision?.kind === 'held') holds.set(task.subject, decision);
  }
  return job.tasks.map(({ subject }) => ({ subject, held: holds.get(subject) ?? null }));
}
