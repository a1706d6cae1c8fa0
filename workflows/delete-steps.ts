// How a delete runs its steps and its waits, and what it remembers between passes.
import {
  ActivityCancellationType,
  proxyActivities,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import type { ArrayActivities, Held, Inspection, Outcome } from '../activities/array.ts';
import type { Question, StepInput } from '../activities/array-inputs.ts';
import type { WaitInput, WaitResult, WatchActivities } from '../activities/array-watch.ts';
import type { Blocker, Ending, Force, Item, Origin } from '../src/report.ts';
import { blockers } from '../src/vmax/blockers.ts';
import type { Target } from '../src/vmax/identity.ts';
import type { SnapshotRef } from '../src/vmax/snapvx.ts';
import { ARRAY_QUEUE, type DeleteInput, type QueueEntry, WATCH_QUEUE } from './delete-request.ts';
import { ATTRIBUTES, HEARTBEAT_TIMEOUT } from './messages.ts';
import { failedStep, Tracker } from './tracker.ts';

/** Both are bounded by their heartbeat, and each request within them by the worker's timeouts. */
const TIMEOUTS = { startToCloseTimeout: '365d', heartbeatTimeout: HEARTBEAT_TIMEOUT } as const;

const steps = (summary: string): ArrayActivities =>
  proxyActivities({
    ...TIMEOUTS,
    summary,
    taskQueue: ARRAY_QUEUE,
    retry: { initialInterval: '250ms', maximumAttempts: 5 },
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
  });

const waits = (summary: string): WatchActivities =>
  proxyActivities({
    ...TIMEOUTS,
    summary,
    taskQueue: WATCH_QUEUE,
    retry: { initialInterval: '500ms', backoffCoefficient: 1 },
    cancellationType: ActivityCancellationType.TRY_CANCEL,
  });

/** What outlasts a pass, and a continue-as-new. */
export interface Memory {
  entry: QueueEntry;
  nameId?: string;
  /** The array has been changed, or may have been. From then on the delete never ends as refused. */
  begun?: boolean;
  /** Nothing on the array ties it to the volume once they are unlinked. */
  cloneSnapshot?: SnapshotRef;
  policies: string[];
  symforceRefused?: boolean;
  /** The array has refused to delete the volume until it is deallocated. */
  mustFree?: boolean;
  failures: number;
  /** How often the array has differed from the plan. */
  changes: number;
  item?: Item;
  forces?: Record<string, Force>;
}

/** A step that did not get done, which ends the pass. */
export type Setback = Exclude<Outcome, { kind: 'done' }>;

export class Deletion {
  readonly input: DeleteInput;
  readonly memory: Memory;
  readonly tracker: Tracker;
  readonly subject: string;
  #signalled = false;

  constructor(input: DeleteInput, memory?: Memory) {
    const { volumeId: subject, nameId, array, device } = input;
    const entry = { step: 'starting', array, device, since: workflowInfo().startTime.getTime() };
    this.input = input;
    this.subject = subject;
    this.memory = memory ?? { entry, nameId, policies: [], failures: 0, changes: 0 };
    this.tracker = new Tracker([memory?.item ?? { subject, state: 'running', step: 'starting' }], memory?.forces);
  }

  /** A forced write is audited under the name of whoever forced it. */
  get origin(): Origin {
    const { origin } = this.input;
    const force = this.tracker.forceOn(this.subject);
    return force ? { ...origin, by: `${force.by}, forcing: ${force.reason}`.slice(0, 300) } : origin;
  }

  get target(): Target {
    const { array = '', device = '' } = this.memory.entry;
    return { volumeId: this.subject, nameId: this.memory.nameId, array, device };
  }

  get question(): Question {
    const { entry, nameId, policies, symforceRefused, begun } = this.memory;
    const forced = this.tracker.forceOn(this.subject) ? true : undefined;
    return {
      volumeId: this.subject,
      nameId,
      array: entry.array,
      device: entry.device,
      doubtDevice: this.input.cinderCheck !== 'hook' && !begun,
      symforce: symforceRefused ? false : forced,
      policies,
    };
  }

  async inspect(): Promise<Inspection> {
    const request = { format: 1, origin: this.origin, question: this.question, insist: this.#signalled } as const;
    this.#signalled = false;
    return steps('inspect')
      .inspectVolume(request)
      .catch((error: unknown) => ({ ...failed(error), arrays: [] }));
  }

  /** Runs one step. Gives nothing if it is done. */
  async step(
    name: string,
    groups: string[],
    call: (array: ArrayActivities, input: StepInput) => Promise<Outcome>,
  ): Promise<Setback | undefined> {
    this.memory.begun = true;
    this.list({ step: name });
    // A step that keeps failing stays blocked while it is tried again, so that an alert on it can fire.
    if (this.memory.failures === 0) this.tracker.show({ subject: this.subject, state: 'running', step: name });
    const outcome = await call(steps(name), { format: 1, origin: this.origin, target: this.target, groups }).catch(
      failed,
    );
    return outcome.kind === 'done' ? undefined : outcome;
  }

  /** Parks until the wait ends or an operator signals. Past the deadline it is flagged, and goes on. */
  async wait(
    step: string,
    state: 'waiting' | 'blocked',
    blocker: Blocker,
    call: (array: WatchActivities, input: WaitInput) => Promise<WaitResult>,
  ): Promise<WaitResult> {
    const { subject, tracker } = this;
    const since = Date.now();
    const watch = (flagged: boolean): Promise<WaitResult | Held | undefined> =>
      tracker.park(() => call(waits(step), { format: 1, origin: this.origin, since, flagged }).catch(failed));
    this.list({ step });
    tracker.show({ subject, state, step, blocker });
    let result = await watch(state === 'blocked');
    if (result === 'overdue') {
      tracker.show({ subject, state: 'blocked', step, blocker: blockers.overdue(blocker) });
      result = await watch(true);
    }
    if (result === undefined) this.#heardOperator();
    if (typeof result === 'object') await this.backOff(result.blocker);
    return typeof result === 'string' ? result : 'unknown';
  }

  /** Parks until an inspection would no longer find this blocker. */
  async watch(blocker: Blocker): Promise<void> {
    const { code } = blocker;
    if (code === 'step-failed') return this.backOff(blocker);
    const { step } = this.memory.entry;
    await this.wait(step === 'starting' ? 'inspect' : step, 'blocked', blocker, (array, input) =>
      array.watchBlocker({ ...input, question: this.question, code }),
    );
  }

  /** Parks after a failure that only another try can show to be over. */
  async backOff(blocker: Blocker): Promise<void> {
    this.tracker.show({ subject: this.subject, state: 'blocked', step: this.memory.entry.step, blocker });
    await this.tracker.backOff(++this.memory.failures);
  }

  /** Keeps the delete's line in `unmoor queue` current. */
  list(changes: Partial<QueueEntry>): void {
    const before = this.memory.entry;
    const entry = { ...before, ...changes };
    this.memory.entry = entry;
    if (JSON.stringify(entry) !== JSON.stringify(before)) upsertMemo({ queue: entry });
    if (entry.array && entry.array !== before.array)
      upsertSearchAttributes([{ key: ATTRIBUTES.array, value: entry.array }]);
  }

  end(ending: Ending): void {
    this.tracker.show({ subject: this.subject, ...ending });
  }

  #heardOperator(): void {
    this.#signalled = true;
    this.memory.symforceRefused = false;
  }
}

function failed(error: unknown): Held {
  return { kind: 'held', blocker: failedStep(error) };
}
