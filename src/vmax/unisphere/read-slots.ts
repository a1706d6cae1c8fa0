// Which read goes to a Unisphere next, when more are wanted than may be in flight.
import pLimit, { type LimitFunction } from 'p-limit';

/**
 * A `check` is made inside a write slot, which is idle until it is answered. Many of a `batch` keep only one slot idle.
 * A `follow-up` belongs to an inspection that has begun, so the first volumes of a burst are ready for their writes
 * before the last are looked up. None of these can starve the rest, since they only follow from them.
 * A `listing` is a page of all the array's devices, which Unisphere can take minutes to gather.
 */
const RANKS = { check: 0, batch: 1, 'follow-up': 2, inspection: 3, watch: 3, listing: 3 };

export type Urgency = keyof typeof RANKS;

/** The share of the slots that polls may take. */
const WATCH_SHARE = 0.6;

/** The urgency of the reads that the answer to a first one leads to. */
export function followUp(urgency: Urgency): Urgency {
  return urgency === 'inspection' ? 'follow-up' : urgency;
}

export class ReadSlots {
  /** In the order in which they get a slot. */
  readonly #waiting: { rank: number; start(): void }[] = [];
  readonly #watches: LimitFunction;
  #free: number;

  constructor(slots: number) {
    this.#free = slots;
    this.#watches = pLimit(Math.ceil(slots * WATCH_SHARE));
  }

  run<T>(urgency: Urgency, read: () => Promise<T>): Promise<T> {
    const inTurn = (): Promise<T> => this.#inTurn(RANKS[urgency], read);
    return urgency === 'watch' ? this.#watches(inTurn) : inTurn();
  }

  async #inTurn<T>(rank: number, read: () => Promise<T>): Promise<T> {
    await this.#take(rank);
    try {
      return await read();
    } finally {
      // By then the caller has asked for its follow-up, which can take this very slot.
      setImmediate(() => this.#passOn());
    }
  }

  async #take(rank: number): Promise<void> {
    if (this.#free > 0) {
      this.#free--;
      return;
    }
    const place = this.#waiting.findLastIndex((ahead) => ahead.rank <= rank) + 1;
    await new Promise<void>((start) => this.#waiting.splice(place, 0, { rank, start }));
  }

  #passOn(): void {
    const next = this.#waiting.shift();
    if (next) next.start();
    else this.#free++;
  }
}
