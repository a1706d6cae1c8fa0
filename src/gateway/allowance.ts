// Each client's share of Temporal and of the gateway, so that one that has gone wild leaves room for the rest.
import { GRPC_STATUS } from '../work/temporal-enums.ts';
import { Refusal } from './refusal.ts';

const MB = 2 ** 20;

/** A host worker has 3 connections and 5 polls. Each command and each of Nova's requests adds a call or two. */
export const MOST_OPEN = { connections: 64, polls: 32, calls: 512 };

export const RATES = {
  calls: { perSecond: 500, burst: 2000 },
  starts: { perSecond: 10, burst: 500 },
  listings: { perSecond: 10, burst: 100 },
  bytes: { perSecond: 2 * MB, burst: 32 * MB },
  'log lines': { perSecond: 1, burst: 200 },
};

export type Held = keyof typeof MOST_OPEN;
export type Spent = keyof typeof RATES;

export class Allowance {
  readonly #open = new Map<Held, number>();
  readonly #balances = new Map<Spent, { left: number; at: number }>();

  /** Gives the function that ends the hold. */
  hold(what: Held): () => void {
    if ((this.#open.get(what) ?? 0) >= MOST_OPEN[what]) throw overLimit(`it has ${MOST_OPEN[what]} ${what} open`);
    this.#count(what, 1);
    return () => this.#count(what, -1);
  }

  spend(what: Spent, amount = 1): void {
    if (!this.trySpend(what, amount)) throw overLimit(`it is over its ${RATES[what].perSecond} ${what} a second`);
  }

  /** The last amount may overdraw the balance, since a message's size is known only once it has been unpacked. */
  trySpend(what: Spent, amount = 1): boolean {
    const { perSecond, burst } = RATES[what];
    const now = performance.now();
    const last = this.#balances.get(what) ?? { left: burst, at: now };
    const left = Math.min(burst, last.left + ((now - last.at) / 1000) * perSecond);
    if (left < 1) return false;
    this.#balances.set(what, { left: left - amount, at: now });
    return true;
  }

  #count(what: Held, change: number): void {
    this.#open.set(what, (this.#open.get(what) ?? 0) + change);
  }
}

/** Temporal's clients wait, and try again. */
function overLimit(message: string): Refusal {
  return new Refusal(message, GRPC_STATUS.resourceExhausted);
}
