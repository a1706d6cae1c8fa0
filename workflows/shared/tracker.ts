// What the three workflows share: telling operators where they are, parking, and the `retry` and `force` signals.
import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  condition,
  defineSignal,
  isCancellation,
  log,
  makeContinueAsNewFunc,
  patched,
  rootCause,
  setHandler,
  sleep,
  type Workflow,
  workflowInfo,
} from '@temporalio/workflow';
import { FORCE_SIGNAL, RETRY_SIGNAL } from '../../src/contract/messages.ts';
import { type Blocker, type Force, type Item, isOpen, type Report } from '../../src/contract/report.ts';
import { FORCE_INPUT, type ForceReading, readForce, readUnchecked, wasReset } from './forces.ts';
import { fitted, ownMemo, StatusBoard, withoutForce } from './status.ts';

/** Temporal terminates a workflow whose history reaches 50 MB. */
const LARGEST_HISTORY_BYTES = 16 * 2 ** 20;

const AFTER_RESET = 'A force from before the reset was dropped. If you still mean it, send it again.';

export class Tracker {
  readonly #items = new Map<string, Item>();
  readonly #forces: Map<string, Force>;
  readonly #unforceable: string | undefined;
  readonly #board: StatusBoard;
  readonly #holdUps = new Map<string, 'waiting' | 'blocked'>();
  /** How many signals had come when each waiter last stopped waiting. */
  readonly #heard = new Map<string, number>();
  #signals = 0;
  #notice = ownMemo().report?.notice;
  #resetAt: number | undefined;

  /** `forces` carries consent over a continue-as-new. `unforceable` says why this workflow takes none. */
  constructor(items: Item[], forces: Record<string, Force> = {}, unforceable?: string) {
    this.#forces = new Map(Object.entries(forces));
    this.#unforceable = unforceable;
    for (const item of items) this.#keep(item);
    this.#board = new StatusBoard(() => ({ items: this.items, notice: this.#notice }));
    void CancellationScope.nonCancellable(() => condition(() => this.#dropForcesOnReset()));
    setHandler(defineSignal(RETRY_SIGNAL), () => void this.#signals++, { description: 'Try the parked step now' });
    setHandler(defineSignal<unknown[]>(FORCE_SIGNAL), (...inputs) => this.#force(inputs), {
      description: `Stop waiting and accept the loss. Input: ${FORCE_INPUT}. Without "volume", every volume is forced`,
    });
    // Signals that came with the start are known to the first attempt.
    this.#signals = 0;
  }

  /** Each says who has forced it, and why. */
  get items(): Item[] {
    return [...this.#items.values()].map((item) => {
      const forced = this.#forces.get(item.subject);
      return forced ? { ...item, forced } : item;
    });
  }

  get forces(): Record<string, Force> {
    return Object.fromEntries(this.#forces);
  }

  forceOn(subject: string): Force | undefined {
    return this.#forces.get(subject);
  }

  /** The worst that has held the volume up in this run. */
  worstHoldUp(subject: string): 'waiting' | 'blocked' | undefined {
    return this.#holdUps.get(subject);
  }

  /** Records where these volumes are. */
  show(...changed: Item[]): void {
    for (const item of changed) this.#keep(item);
    this.#board.update(this.#items.size);
  }

  /** Puts the volumes that a subject turned out to stand for in its place. They inherit any force on it. */
  replace(subject: string, items: Item[]): void {
    const force = this.#forces.get(subject);
    for (const item of items) if (force) this.#forces.set(item.subject, force);
    this.#items.delete(subject);
    for (const item of items) this.#keep(item);
    this.#republish();
  }

  /** Brings the memo up to date, for a run that is about to continue as new. */
  flush(): void {
    this.#board.flush();
  }

  /**
   * Waits for `watch`, or gives `undefined` as soon as an operator signals or `wake` holds. A signal that has come
   * since the last wait counts too. Where volumes go their own ways, `waiters` names those that this wait is for.
   */
  async park<T>(watch: () => Promise<T>, wake: () => boolean = () => false, waiters = ['']): Promise<T | undefined> {
    const seen = this.#signals;
    const missed = waiters.some((waiter) => (this.#heard.get(waiter) ?? 0) < seen);
    const scope = new CancellationScope();
    let heard = seen;
    const signalled = (): undefined => {
      heard = this.#signals;
    };
    try {
      if (missed && patched('missed-signals')) return undefined;
      return await scope.run(() =>
        Promise.race([watch(), condition(() => this.#signals > seen || wake()).then(signalled)]),
      );
    } finally {
      for (const waiter of waiters) this.#heard.set(waiter, heard);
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
      return { items: fitted(this.items) };
    } catch (error) {
      if (isCancellation(error)) {
        const open = this.items.filter(isOpen);
        const message = typeof leftBehind === 'string' ? leftBehind : leftBehind();
        this.show(...open.map(({ subject, wwid }): Item => ({ subject, wwid, state: 'cancelled', message })));
      }
      throw error;
    } finally {
      this.flush();
    }
  }

  #keep(item: Item): void {
    const { subject, state } = item;
    this.#items.set(subject, withoutForce(item));
    if (state === 'blocked' || (state === 'waiting' && !this.#holdUps.has(subject))) this.#holdUps.set(subject, state);
  }

  #republish(): void {
    this.#board.update(this.#items.size, { always: true });
  }

  #force(inputs: unknown[]): void {
    const checked = patched('checked-force');
    const items = [...this.#items.values()];
    const reading = checked ? this.#readForce(inputs, items) : readUnchecked(inputs[0], this.#unforceable ? [] : items);
    if (reading.kind === 'accepted') {
      for (const subject of reading.subjects) this.#forces.set(subject, reading.force);
      this.#notice = undefined;
      this.#signals++;
    } else {
      this.#notice = `A force signal was ignored: ${reading.because}.`;
      log.warn(this.#notice);
    }
    if (checked) this.#republish();
  }

  #readForce(inputs: unknown[], items: Item[]): ForceReading {
    if (this.#unforceable) return { kind: 'ignored', because: this.#unforceable };
    // By default a reset sends the old run's signals again, and they arrive in its first workflow task.
    if (this.#dropForcesOnReset() && this.#resetAt === Date.now()) {
      return { kind: 'ignored', because: 'it dates from before the reset. If you still mean it, send it again' };
    }
    return readForce(inputs, items);
  }

  /** Consent was given for the situation at the time, so none outlasts a reset. Says whether there has been one. */
  #dropForcesOnReset(): boolean {
    if (this.#resetAt !== undefined) return true;
    if (!wasReset()) return false;
    this.#resetAt = Date.now();
    const pending = this.items.filter((item) => isOpen(item) && item.forced);
    for (const { subject } of pending) this.#forces.delete(subject);
    if (pending.length > 0) {
      this.#notice = AFTER_RESET;
      this.#republish();
    }
    return true;
  }
}

/** Unknown fields of an input are advisory. One that restricts the work comes with a higher format. */
export function requireKnownFormat({ format }: { format: number }): void {
  if (format === 1) return;
  throw ApplicationFailure.nonRetryable(`the request has format ${format}, not 1: upgrade the control workers`);
}

export function isHistoryOver(events: number): boolean {
  const { historyLength, historySize } = workflowInfo();
  return historyLength > events || historySize > LARGEST_HISTORY_BYTES;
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
    next: `It is retried automatically. To retry now: unmoor retry ${workflowInfo().workflowId}`,
  };
}
