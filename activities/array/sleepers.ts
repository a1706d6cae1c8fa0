// The waits that sleep in Temporal, between two attempts of their activity.
// Each attempt costs Temporal several writes, so the more waits there are, the longer each sleeps. Those that sleep
// past `max_poll_interval` are polled from this worker's memory meanwhile. If it dies, their attempts still come.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { messageOf } from '../../src/util/errors.ts';
import type { Logger } from '../../src/util/log.ts';

/** What each sleeper adds to the sleep of all, which comes to ten attempts a second. */
const SLEEP_MS_EACH = 100;
const POLLS_AT_ONCE = 4;

export interface Sleeper {
  workflowId: string;
  /** Whether the wait is over, by reads that began after `notBefore`. */
  isOver(notBefore: number): Promise<boolean>;
  /** Completes the activity without waiting for its next attempt. */
  end(): Promise<void>;
}

interface Asleep extends Sleeper {
  until: number;
  isLate: boolean;
}

export class Sleepers {
  /** A delete has one wait at a time. */
  readonly #byWorkflow = new Map<string, Asleep>();
  readonly #roundMs: number;
  readonly #log: Logger;
  #isPolling = false;

  constructor(roundMs: number, log: Logger) {
    this.#roundMs = roundMs;
    this.#log = log;
  }

  /** Gives how long the wait is to sleep, which is `interval` or more. */
  add(sleeper: Sleeper, interval: number): number {
    const ms = Math.max(interval, this.#byWorkflow.size * SLEEP_MS_EACH);
    this.#byWorkflow.set(sleeper.workflowId, { ...sleeper, until: performance.now() + ms, isLate: ms > this.#roundMs });
    if (!this.#isPolling) void this.#pollInRounds();
    return ms;
  }

  remove(workflowId: string): void {
    this.#byWorkflow.delete(workflowId);
  }

  async #pollInRounds(): Promise<void> {
    this.#isPolling = true;
    let nextRoundAt = performance.now() + this.#roundMs;
    while (this.#byWorkflow.size > 0) {
      await sleep(Math.max(nextRoundAt - performance.now(), 0), undefined, { ref: false });
      nextRoundAt = performance.now() + this.#roundMs;
      // With one time for the whole round, one read serves all the clones of a source.
      const notBefore = Date.now() - 1;
      await pLimit(POLLS_AT_ONCE).map([...this.#byWorkflow.values()], (each) => this.#poll(each, notBefore));
    }
    this.#isPolling = false;
  }

  async #poll(sleeper: Asleep, notBefore: number): Promise<void> {
    const { workflowId, until, isLate } = sleeper;
    const isCurrent = (): boolean => this.#byWorkflow.get(workflowId) === sleeper;
    if (!isCurrent()) return;
    // It was cancelled, or another worker has taken its attempt.
    if (performance.now() > until) return this.remove(workflowId);
    try {
      if (!isLate || !(await sleeper.isOver(notBefore))) return;
      await sleeper.end();
      if (isCurrent()) this.remove(workflowId);
    } catch (error) {
      // If the fault lasts, the wait's next attempt meets it and reports it.
      this.#log.debug({ workflowId, error: messageOf(error) }, 'a sleeping wait could not be polled');
    }
  }
}
