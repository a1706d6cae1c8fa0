// Which Cinder hooks are running. Each keeps a report open, and sends the next as soon as that one is answered.
import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HookReport } from './messages.ts';

const HOLD_MS = 60_000;
const ANSWER_WITHIN_MS = 5000;

export class RollCall {
  readonly #events = new EventEmitter<{ report: [HookReport]; call: [] }>().setMaxListeners(0);
  /** The backends that have reported since the last call. */
  readonly #heard = new Set<string>();
  #closed = false;

  /** Resolves when the hook should report again. */
  async hold(report: HookReport): Promise<void> {
    if (this.#closed) return;
    this.#heard.add(report.backend);
    this.#events.emit('report', report);
    await once(this.#events, 'call', { signal: AbortSignal.timeout(HOLD_MS) }).catch(() => undefined);
  }

  /** The hooks that report from now on, until all that are named or were heard have, or a few seconds have passed. */
  async call(named: string[]): Promise<HookReport[]> {
    const expected = [...named, ...this.#heard];
    this.#heard.clear();
    if (expected.length === 0) return [];
    const present = new Map<string, HookReport>();
    const complete = new AbortController();
    const note = (report: HookReport): void => {
      present.set(report.backend, report);
      if (expected.every((backend) => present.has(backend))) complete.abort();
    };
    this.#events.on('report', note);
    this.#events.emit('call');
    await sleep(ANSWER_WITHIN_MS, undefined, { signal: complete.signal }).catch(() => undefined);
    this.#events.off('report', note);
    return [...present.values()];
  }

  close(): void {
    this.#closed = true;
    this.#events.emit('call');
  }
}
