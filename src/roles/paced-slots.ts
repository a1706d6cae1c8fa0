// Paces a worker's workflow tasks. What it does not take yet waits in the task queue, where it costs nothing.
import type { CustomSlotSupplier, SlotPermit, SlotReserveContext, WorkflowSlotInfo } from '@temporalio/worker';

/** A delete has about six tasks. Any fewer, and deletes would begin faster than they end. */
const CACHED_PER_NEW = 8;

type Turn = () => void;

/** A slot is taken for each poll, and kept until its task is done. */
export class PacedSlots implements CustomSlotSupplier<WorkflowSlotInfo> {
  readonly type = 'custom';
  readonly #perSecond: number;
  readonly #forCached: Turn[] = [];
  readonly #forNew: Turn[] = [];
  #free: number;
  #cachedInARow = 0;
  /** When the next slot is due. It lags by up to a second's worth, so that a few tasks never wait. */
  #dueAt = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;

  constructor(slots: number, perSecond: number) {
    this.#free = slots;
    this.#perSecond = perSecond;
  }

  reserveSlot({ isSticky }: Pick<SlotReserveContext, 'isSticky'>, signal: AbortSignal): Promise<SlotPermit> {
    const queue = isSticky ? this.#forCached : this.#forNew;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const giveUp = (): void => {
        queue.splice(queue.indexOf(turn), 1);
        reject(signal.reason);
      };
      const turn = (): void => {
        signal.removeEventListener('abort', giveUp);
        resolve({});
      };
      signal.addEventListener('abort', giveUp, { once: true });
      queue.push(turn);
      this.#handOut();
    });
  }

  /** Only a task that comes without a poll asks for this, and it can wait for one. */
  tryReserveSlot(): null {
    return null;
  }

  markSlotUsed(): void {
    // A slot counts from when it is reserved.
  }

  releaseSlot(): void {
    this.#free++;
    this.#handOut();
  }

  #handOut(): void {
    clearTimeout(this.#timer);
    while (this.#free > 0 && this.#forCached.length + this.#forNew.length > 0) {
      const now = performance.now();
      if (now < this.#dueAt) {
        this.#timer = setTimeout(() => this.#handOut(), this.#dueAt - now).unref();
        return;
      }
      this.#dueAt = Math.max(this.#dueAt, now - 1000) + 1000 / this.#perSecond;
      this.#free--;
      this.#next()?.();
    }
  }

  /** Workflows that have begun go first. Their tasks would otherwise time out, and each then costs a replay. */
  #next(): Turn | undefined {
    const isNewDue = this.#forNew.length > 0 && this.#cachedInARow >= CACHED_PER_NEW;
    if (this.#forCached.length > 0 && !isNewDue) {
      this.#cachedInARow++;
      return this.#forCached.shift();
    }
    this.#cachedInARow = 0;
    return this.#forNew.shift();
  }
}
