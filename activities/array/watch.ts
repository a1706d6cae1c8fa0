// The waits of a delete. They only read, and however long they last they add only their progress to the history.
import { Context } from '@temporalio/activity';
import { type ZodType, z } from 'zod';
import { type Blocker, clockTime } from '../../src/contract/report.ts';
import { isBeingDeleted } from '../../src/openstack/cinder-check.ts';
import { UnavailableError } from '../../src/util/errors.ts';
import type { Logger } from '../../src/util/log.ts';
import {
  expectedEnd,
  nextInterval,
  type ProgressSample,
  pollAllocation,
  pollLinks,
  type Remaining,
} from '../../src/vmax/delete/progress.ts';
import { ArrayFault } from '../../src/vmax/unisphere/fault.ts';
import { activity, type StepContext } from '../context.ts';
import { stillWaiting, WatchSlots } from '../watch-slots.ts';
import type { ArrayAccess } from './access.ts';
import * as inputs from './inputs.ts';
import { inspectDelete } from './inspection.ts';
import { type Sleeper, Sleepers } from './sleepers.ts';
import type { ArrayHeld } from './steps.ts';

/** A wait that keeps its slot costs Temporal a heartbeat every two seconds, so only a few short sleeps do. */
const SLOTS = 16;
const LONGEST_SLEEP_IN_SLOT_MS = 10_000;
const FAULTS_TOLERATED = 3;
/** Each report to the workflow adds to its history. */
const TELL_EVERY_PERCENT = 10;

/** `since` is when the wait began. `flagged` means that it has been reported as overdue already. */
const wait = inputs.base.extend({
  since: z.number(),
  flagged: z.boolean(),
  volumeId: inputs.target.shape.volumeId.optional(),
});
const linksWait = wait.extend({ array: inputs.target.shape.array, links: z.array(inputs.link) });
const deallocationWait = wait.extend({ target: inputs.target });
const blockerWait = wait.extend({ question: inputs.question, code: z.string() });

const arrayQuestion = inputs.base.extend({ array: inputs.target.shape.array });

export type WaitInput = z.infer<typeof wait>;

/** `unknown` means that only an inspection can tell: the array could not be read, or Cinder offers the volume. */
export type WaitResult = 'over' | 'overdue' | 'unknown';

export interface WatchActivities {
  waitForLinks(input: z.infer<typeof linksWait>): Promise<WaitResult>;
  waitForDeallocation(input: z.infer<typeof deallocationWait>): Promise<WaitResult>;
  watchBlocker(input: z.infer<typeof blockerWait>): Promise<WaitResult>;
  /** Whether any control worker has the array. */
  isServed(input: z.infer<typeof arrayQuestion>): Promise<boolean>;
}

/** The heartbeat, from which the next attempt resumes. */
interface WaitState extends Remaining {
  lookedAt: number;
  first?: ProgressSample;
  faults: number;
  /** The percentage that the workflow was last told. */
  told?: number;
  /** Cinder no longer has the volume, and so can't come to offer it. */
  forgotten?: boolean;
}

type Look<Input> = (input: Input, notBefore: number) => Promise<Remaining | undefined>;

export function watchActivities(log: Logger, access: ArrayAccess): WatchActivities {
  const { settings } = access.arrays;
  const slots = new WatchSlots(SLOTS);
  const sleepers = new Sleepers(settings.max_poll_interval, log);

  /** This only ends a delete early. What keeps a live volume safe is the gate before each write. */
  async function inCinder({ volumeId, grounds }: WaitInput): Promise<'offered' | 'forgotten' | 'undecided'> {
    try {
      const cloud = access.cloud();
      if (!cloud || !volumeId) return 'undecided';
      const volume = await cloud.cinder.volume(volumeId);
      if (!volume) return 'forgotten';
      return isBeingDeleted(volume) || volume.status === grounds?.hookStatus ? 'undecided' : 'offered';
    } catch (error) {
      if (error instanceof UnavailableError) return 'undecided';
      throw error;
    }
  }

  async function poll<Input extends WaitInput>(
    input: Input,
    { resumed, report, signal }: StepContext<WaitState>,
    look: Look<Input>,
  ): Promise<WaitResult> {
    const sleeper = sleeperOf(access, input, look);
    sleepers.remove(sleeper.workflowId);
    let watched: WaitState = resumed ?? { progress: 'waiting', lookedAt: Date.now(), faults: 0 };
    const pause = async (interval: number): Promise<void> => {
      if (slots.hasFree && interval <= LONGEST_SLEEP_IN_SLOT_MS) return slots.sleep(interval, signal);
      throw stillWaiting(watched.progress, sleepers.add(sleeper, interval));
    };
    if (!resumed) {
      report(watched);
      await pause(settings.poll_interval);
    }
    for (;;) {
      const standing = watched.forgotten ? 'forgotten' : await inCinder(input);
      if (standing === 'offered') return 'unknown';
      try {
        const remaining = await look(input, watched.lookedAt);
        if (!remaining) return 'over';
        const { percent } = remaining;
        const first = watched.first ?? sampleOf(Date.now(), percent);
        const end = expectedEnd(first, sampleOf(Date.now(), percent));
        const progress = end ? `${remaining.progress}, and should end at ${clockTime(end)} UTC` : remaining.progress;
        let { told } = watched;
        if (end && percent && (told === undefined || percent >= told + TELL_EVERY_PERCENT)) {
          await access.fleet.tellProgress(sleeper.workflowId, progress);
          told = percent;
        }
        watched = {
          progress,
          percent,
          first,
          told,
          lookedAt: Date.now(),
          faults: 0,
          forgotten: standing === 'forgotten',
        };
      } catch (error) {
        if (!(error instanceof ArrayFault)) throw error;
        watched.faults++;
        if (!error.passing || watched.faults >= FAULTS_TOLERATED) return 'unknown';
      }
      report(watched);
      const waited = Date.now() - input.since;
      if (!input.flagged && waited > (settings.wait_deadline ?? Number.POSITIVE_INFINITY)) return 'overdue';
      const latest = sampleOf(watched.lookedAt, watched.percent);
      await pause(nextInterval(settings, waited, watched.first, latest));
    }
  }

  const watch = <Input extends WaitInput>(
    schema: ZodType<Input>,
    look: Look<Input>,
  ): ((input: Input) => Promise<WaitResult>) =>
    activity(log, schema, (input, context: StepContext<WaitState>) => poll(input, context, look));

  return {
    waitForLinks: watch(linksWait, async ({ array, links }, notBefore) =>
      pollLinks(await access.open(array), links, notBefore),
    ),
    waitForDeallocation: watch(deallocationWait, async ({ target }) =>
      pollAllocation(await access.open(target.array), target),
    ),
    watchBlocker: watch(blockerWait, async ({ question, grounds, code }) => {
      if (!grounds) return undefined;
      const found = await lookAtBlocker(access, question, grounds);
      return found?.code === code ? { progress: found.message } : undefined;
    }),
    isServed: activity(log, arrayQuestion, async ({ array }) => (await access.fleet.servedArrays()).includes(array)),
  };
}

/** The running activity, as it can be polled and ended once this attempt is over. */
function sleeperOf<Input>({ fleet }: ArrayAccess, input: Input, look: Look<Input>): Sleeper {
  const { workflowExecution, activityId } = Context.current().info;
  const { workflowId = '', runId } = workflowExecution ?? {};
  return {
    workflowId,
    isOver: async (notBefore) => (await look(input, notBefore)) === undefined,
    end: () => fleet.completeActivity({ workflowId, runId, activityId }, 'over' satisfies WaitResult),
  };
}

function sampleOf(at: number, percent: number | undefined): ProgressSample | undefined {
  return percent === undefined ? undefined : { at, percent };
}

async function lookAtBlocker(
  access: ArrayAccess,
  question: inputs.Question,
  grounds: inputs.Grounds,
): Promise<Blocker | undefined> {
  const held = (error: unknown): ArrayHeld => {
    if (error instanceof ArrayFault) return { kind: 'held', blocker: error.blocker };
    throw error;
  };
  // A long paused queue must not keep Cinder busy.
  if (question.array) {
    const paused = await access.requireRunning(question.array).catch(held);
    if (paused) return paused.blocker;
  }
  const found = await inspectDelete(access, question, grounds, 'watch', held);
  return 'blocker' in found && found.kind !== 'alive' ? found.blocker : undefined;
}
