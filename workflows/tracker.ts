// What the three workflows share: telling operators where they are, parking, and the `retry` and `force` signals.
import {
  ActivityFailure,
  CancellationScope,
  condition,
  defineSignal,
  isCancellation,
  log,
  makeContinueAsNewFunc,
  rootCause,
  setCurrentDetails,
  setHandler,
  sleep,
  upsertMemo,
  upsertSearchAttributes,
  type Workflow,
  workflowInfo,
} from '@temporalio/workflow';
import { type Blocker, type Force, type Item, isOpen, overallState, type Report, volumeNames } from '../src/report.ts';
import { describeItems } from './details.ts';
import { ATTRIBUTES, FORCE_SIGNAL, type ForceSignal, RETRY_SIGNAL } from './messages.ts';

export class Tracker {
  readonly #items = new Map<string, Item>();
  readonly #forces: Map<string, Force>;
  #signals = 0;
  #published = '[]';

  /** `forces` carries consent over a continue-as-new. */
  constructor(items: Item[], forces: Record<string, Force> = {}) {
    this.#forces = new Map(Object.entries(forces));
    for (const item of items) this.#items.set(item.subject, item);
    setCurrentDetails(describeItems(items));
    setHandler(defineSignal(RETRY_SIGNAL), () => void this.#signals++, { description: 'Try the parked step now' });
    setHandler(defineSignal<[unknown]>(FORCE_SIGNAL), (input) => this.#force(input), {
      description: 'Stop waiting and accept the loss. Input: the reason, as a JSON string',
    });
  }

  get items(): Item[] {
    return [...this.#items.values()];
  }

  get forces(): Record<string, Force> {
    return Object.fromEntries(this.#forces);
  }

  forceOn(subject: string): Force | undefined {
    return this.#forces.get(subject);
  }

  /** Records where these volumes are. Moving from one running step to the next costs no history. */
  show(...changed: Item[]): void {
    for (const item of changed) this.#items.set(item.subject, item);
    const { items } = this;
    setCurrentDetails(describeItems(items));
    const noteworthy = JSON.stringify(items.filter((item) => item.state !== 'running'));
    if (noteworthy === this.#published) return;
    this.#published = noteworthy;
    const state = overallState(items);
    // A parked step that is tried again in vain keeps its age.
    const since = state === 'blocked' || state === 'waiting' ? workflowInfo().memo?.blockedSince : undefined;
    upsertMemo({ report: { items }, blockedSince: since ?? (state === 'blocked' ? Date.now() : null) });
    upsertSearchAttributes([
      { key: ATTRIBUTES.state, value: state },
      { key: ATTRIBUTES.volume, value: volumeNames(items) },
    ]);
  }

  /** Puts the volumes that a subject turned out to stand for in its place. They inherit any force on it. */
  replace(subject: string, items: Item[]): void {
    const force = this.#forces.get(subject);
    for (const item of items) if (force) this.#forces.set(item.subject, force);
    this.#items.delete(subject);
    this.#published = '';
    this.show(...items);
  }

  /** Waits for `watch`, or gives `undefined` as soon as an operator signals or `wake` holds. */
  async park<T>(watch: () => Promise<T>, wake: () => boolean = () => false): Promise<T | undefined> {
    const seen = this.#signals;
    const scope = new CancellationScope();
    try {
      return await scope.run(() =>
        Promise.race([watch(), condition(() => this.#signals > seen || wake()).then(() => undefined)]),
      );
    } finally {
      scope.cancel();
    }
  }

  /** Parks for a second after the first failure, doubling to five minutes. */
  async backOff(failures: number): Promise<void> {
    await this.park(() => sleep(Math.min(1000 * 2 ** (failures - 1), 300_000)));
  }

  /** Runs the procedure to its report. If it is cancelled, open items say `leftBehind`. */
  async run(procedure: () => Promise<void>, leftBehind: string | (() => string)): Promise<Report> {
    try {
      await procedure();
      return { items: this.items };
    } catch (error) {
      if (isCancellation(error)) {
        const open = this.items.filter(isOpen);
        const message = typeof leftBehind === 'string' ? leftBehind : leftBehind();
        this.show(...open.map(({ subject, wwid }): Item => ({ subject, wwid, state: 'cancelled', message })));
      }
      throw error;
    }
  }

  // Anyone can type this input into the Web UI, so it is checked here.
  #force(input: unknown): void {
    const { reason, by, volume }: Partial<ForceSignal> = typeof input === 'string' ? { reason: input } : Object(input);
    if (typeof reason !== 'string' || !reason.trim()) {
      log.warn('A force signal without a reason was ignored');
      setCurrentDetails(`The force signal was ignored: its input must be a reason.\n\n${describeItems(this.items)}`);
      return;
    }
    const force = { reason: reason.slice(0, 1000), by: String(by ?? 'a force signal').slice(0, 300) };
    for (const { subject, wwid } of this.items) {
      if (volume === undefined || volume === subject || volume === wwid) this.#forces.set(subject, force);
    }
    this.#signals++;
  }
}

/** Starts a fresh history. Temporal would drop the memo, and with it what listings show of the work. */
export function continueAsNewWithStatus<Flow extends Workflow>(...args: Parameters<Flow>): Promise<never> {
  const { memo, typedSearchAttributes } = workflowInfo();
  return makeContinueAsNewFunc<Flow>({ memo, typedSearchAttributes })(...args);
}

/** A step that kept failing becomes a blocker to park on. Cancellation and faults in workflow code are rethrown. */
export function failedStep(error: unknown): Blocker {
  if (!(error instanceof ActivityFailure) || isCancellation(error)) throw error;
  return {
    code: 'step-failed',
    message: `${error.activityType} failed: ${rootCause(error)}`,
    next: `It is tried again by itself. Once the cause is mended: unmoor retry ${workflowInfo().workflowId}`,
  };
}
