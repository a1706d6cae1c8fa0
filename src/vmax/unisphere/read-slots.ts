// Which read goes to a Unisphere next, when more are wanted than may be in flight.
import pLimit, { type LimitFunction } from 'p-limit';

/**
 * A `check` is made inside a write slot, which is idle until it is answered. A `follow-up` belongs to an inspection
 * that has begun, so the first volumes of a burst are ready for their writes before the last are looked up. Neither can
 * starve the rest, since both only follow from them.
 */
export type Urgency = 'check' | 'follow-up' | 'inspection' | 'watch';

/** The share of the slots that polls may take. */
const WATCH_SHARE = 0.6;

/** The urgency of the reads that the answer to a first one leads to. */
export function followUp(urgency: Urgency): Urgency {
  return urgency === 'inspection' ? 'follow-up' : urgency;
}

type Turn = () => void;

export class ReadSlots {
  readonly #checks: Turn[] = [];
  readonly #followUps: Turn[] = [];
  readonly #others: Turn[] = [];
  readonly #watches: LimitFunction;
  #free: number;

  constructor(slots: number) {
    this.#free = slots;
    this.#watches = pLimit(Math.ceil(slots * WATCH_SHARE));
  }

  run<T>(urgency: Urgency, read: () => Promise<T>): Promise<T> {
    switch (urgency) {
      case 'check':
        return this.#inTurn(this.#checks, read);
      case 'follow-up':
        return this.#inTurn(this.#followUps, read);
      case 'inspection':
        return this.#inTurn(this.#others, read);
      case 'watch':
        return this.#watches(() => this.#inTurn(this.#others, read));
    }
  }

  async #inTurn<T>(queue: Turn[], read: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((turn) => queue.push(turn));
    try {
      return await read();
    } finally {
      // By then the caller has asked for its follow-up, which can take this very slot.
      setImmediate(() => this.#passOn());
    }
  }

  #passOn(): void {
    const next = this.#checks.shift() ?? this.#followUps.shift() ?? this.#others.shift();
    if (next) next();
    else this.#free++;
  }
}
