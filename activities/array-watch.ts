// The waits of a delete. They only read, and however long they last they add nothing to the history.
import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure } from '@temporalio/activity';
import { type ZodType, z } from 'zod';
import type { Logger } from '../src/log.ts';
import { ArrayFault } from '../src/vmax/blockers.ts';
import { lookAtAllocation, lookAtLinks, nextInterval, type Reading, type Remaining } from '../src/vmax/progress.ts';
import type { ArrayAccess } from './array-access.ts';
import * as inputs from './array-inputs.ts';
import { activity, type StepContext } from './context.ts';

/** A wait that keeps its slot costs Temporal a heartbeat every two seconds, so only a few brisk ones do. */
const MOST_RESIDENT = 16;
const LONGEST_RESIDENT_SLEEP_MS = 10_000;
/** The others wake in turn, this far apart, so that a long queue leaves Temporal time for the deletes that are ready. */
const TURN_MS = 100;
const FAULTS_TOLERATED = 3;

/** `since` is when the wait began. `flagged` means that it has been reported as overdue already. */
const wait = inputs.base.extend({ since: z.number(), flagged: z.boolean() });
const linksWait = wait.extend({ array: inputs.target.shape.array, links: z.array(inputs.link) });
const deallocationWait = wait.extend({ target: inputs.target });
const blockerWait = wait.extend({ question: inputs.question, code: z.string() });

export type WaitInput = z.infer<typeof wait>;

/** `unknown` means that the array could not be read. */
export type WaitResult = 'over' | 'overdue' | 'unknown';

export interface WatchActivities {
  waitForLinks(input: z.infer<typeof linksWait>): Promise<WaitResult>;
  waitForDeallocation(input: z.infer<typeof deallocationWait>): Promise<WaitResult>;
  watchBlocker(input: z.infer<typeof blockerWait>): Promise<WaitResult>;
}

/** The heartbeat, from which the next attempt goes on. */
interface Watched extends Remaining {
  lookedAt: number;
  first?: Reading;
  faults: number;
}

type Look<Input> = (input: Input, notBefore: number) => Promise<Remaining | undefined>;

export function watchActivities(log: Logger, access: ArrayAccess): WatchActivities {
  const { settings } = access.arrays;
  let resident = 0;
  let lastTurn = 0;

  async function rest(interval: number, { progress }: Watched, signal: AbortSignal): Promise<void> {
    if (resident < MOST_RESIDENT && interval <= LONGEST_RESIDENT_SLEEP_MS) {
      resident++;
      return sleep(interval, undefined, { signal }).finally(() => resident--);
    }
    // Temporal's retry timer takes the sleep over: no slot, no heartbeat and no event.
    lastTurn = Math.min(Math.max(lastTurn + TURN_MS, Date.now()), Date.now() + settings.max_poll_interval);
    throw ApplicationFailure.create({
      type: 'StillWaiting',
      message: progress,
      category: 'BENIGN',
      nextRetryDelay: Math.max(interval, lastTurn - Date.now()),
    });
  }

  async function poll<Input extends WaitInput>(
    input: Input,
    { resumed, report, signal }: StepContext<Watched>,
    look: Look<Input>,
  ): Promise<WaitResult> {
    let watched: Watched = resumed ?? { progress: 'waiting', lookedAt: Date.now(), faults: 0 };
    if (!resumed) {
      report(watched);
      await rest(settings.poll_interval, watched, signal);
    }
    for (;;) {
      try {
        const remaining = await look(input, watched.lookedAt);
        if (!remaining) return 'over';
        const { percent } = remaining;
        const first = watched.first ?? (percent === undefined ? undefined : { at: Date.now(), percent });
        watched = { ...remaining, first, lookedAt: Date.now(), faults: 0 };
      } catch (error) {
        if (!(error instanceof ArrayFault)) throw error;
        if (!error.passing || ++watched.faults >= FAULTS_TOLERATED) return 'unknown';
      }
      report(watched);
      const { first, percent, lookedAt: at } = watched;
      const waited = Date.now() - input.since;
      if (!input.flagged && waited > (settings.wait_deadline ?? Number.POSITIVE_INFINITY)) return 'overdue';
      const latest = percent === undefined ? undefined : { at, percent };
      await rest(nextInterval(settings, waited, first, latest), watched, signal);
    }
  }

  const watch = <Input extends WaitInput>(
    schema: ZodType<Input>,
    look: Look<Input>,
  ): ((input: Input) => Promise<WaitResult>) =>
    activity(log, schema, (input, context: StepContext<Watched>) => poll(input, context, look));

  return {
    waitForLinks: watch(linksWait, async ({ array, links }, notBefore) =>
      lookAtLinks(await access.open(array), links, notBefore),
    ),
    waitForDeallocation: watch(deallocationWait, async ({ target }) =>
      lookAtAllocation(await access.open(target.array), target),
    ),
    watchBlocker: watch(blockerWait, async ({ question, code }) => {
      const found = await access.inspect(question, 'watch').catch((error: unknown) => {
        if (error instanceof ArrayFault) return error;
        throw error;
      });
      return 'blocker' in found && found.blocker.code === code ? { progress: found.blocker.message } : undefined;
    }),
  };
}
