// What the workflows share: each volume's state, the `retry` and `force` signals, and the wait that they end.
import {
  CancellationScope,
  condition,
  defineSignal,
  isCancellation,
  log,
  setHandler,
  sleep,
} from '@temporalio/workflow';
import { FORCE_SIGNAL, RETRY_SIGNAL } from '../../src/contract/messages.ts';
import { type Force, type Item, isOpen, type Report } from '../../src/contract/report.ts';
import { type Aside, rowSummary } from './details.ts';
import { FORCE_INPUT, type ForceReading, readForce, readUnchecked, wasReset } from './forces.ts';
import { isReplaying01 } from './replay-0.1.ts';
import { ownMemo, StatusBoard, truncated, withoutForce } from './status.ts';
import type { BlockerWait, Waiter } from './waiting.ts';

const AFTER_RESET = 'A force from before the reset was dropped. If you still mean it, send it again.';

export class Tracker implements Waiter {
  readonly #items = new Map<string, Item>();
  readonly #forces: Map<string, Force>;
  readonly #unforceable: string | undefined;
  readonly #board: StatusBoard;
  readonly #worstWaits = new Map<string, 'waiting' | 'blocked'>();
  /** How many signals had come when each volume last stopped waiting. */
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
    setHandler(defineSignal(RETRY_SIGNAL), () => void this.#signals++, {
      description: 'Retry the waiting or blocked step now',
    });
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

  /** Whether the volume has been blocked in this run, or else waiting. */
  worstWait(subject: string): 'waiting' | 'blocked' | undefined {
    return this.#worstWaits.get(subject);
  }

  /** Records where these volumes are. */
  show(...changed: Item[]): void {
    for (const item of changed) {
      this.#keep(item);
      this.#board.note(item.subject, { triedAt: Date.now(), progress: undefined });
    }
    this.#board.update(this.#items.size);
  }

  /** Adds to what the Web UI says of these volumes. */
  note(subjects: string[], aside: Aside): void {
    for (const subject of subjects) this.#board.note(subject, aside);
    this.#board.describe();
  }

  /** Puts the volumes that a subject turned out to stand for in its place. They inherit any force on it. */
  replace(subject: string, items: Item[]): void {
    const force = this.#forces.get(subject);
    if (force) {
      for (const item of items) this.#forces.set(item.subject, force);
    }
    this.#items.delete(subject);
    for (const item of items) this.#keep(item);
    this.#republish();
  }

  /** Brings the memo up to date, for a run that is about to continue as new. */
  flush(): void {
    this.#board.flush();
  }

  async waitOnBlocker<Result>({ subjects, watch, wakeIf }: BlockerWait<Result>): Promise<Result | undefined> {
    const before = this.#signals;
    const missed = subjects.some((subject) => (this.#heard.get(subject) ?? 0) < before);
    const scope = new CancellationScope();
    let heard = before;
    const isWoken = (): boolean => this.#signals > before || wakeIf?.() === true;
    const onWoken = (): undefined => {
      heard = this.#signals;
    };
    try {
      if (missed && !isReplaying01()) return undefined;
      return await scope.run(() => Promise.race([watch(), condition(isWoken).then(onWoken)]));
    } finally {
      for (const subject of subjects) this.#heard.set(subject, heard);
      scope.cancel();
    }
  }

  sleep(ms: number): Promise<void> {
    return sleep(ms);
  }

  /** Runs the procedure to its report. If it is cancelled, open items say `leftBehind`. */
  async run(procedure: () => Promise<void>, leftBehind: string | (() => string)): Promise<Report> {
    try {
      await procedure();
      return { items: truncated(this.items) };
    } catch (error) {
      if (isCancellation(error)) await this.#showCancelled(typeof leftBehind === 'string' ? leftBehind : leftBehind());
      throw error;
    } finally {
      this.flush();
    }
  }

  async #showCancelled(message: string): Promise<void> {
    const open = this.items.filter(isOpen);
    this.show(...open.map(({ subject, wwid }): Item => ({ subject, wwid, state: 'cancelled', message })));
    if (open.length === 0 || isReplaying01()) return;
    // A cancelled workflow has no result, so a row of the timeline says what is left.
    const summary = rowSummary('Left behind', message);
    await CancellationScope.nonCancellable(() => sleep(1, { summary }));
  }

  #keep(item: Item): void {
    const { subject, state } = item;
    this.#items.set(subject, withoutForce(item));
    if (state === 'blocked') this.#worstWaits.set(subject, state);
    if (state === 'waiting' && !this.#worstWaits.has(subject)) this.#worstWaits.set(subject, state);
  }

  #republish(): void {
    this.#board.update(this.#items.size, { always: true });
  }

  #force(inputs: unknown[]): void {
    const checked = !isReplaying01();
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
