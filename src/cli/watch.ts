// Watches workflows until they end or park, the time is up, or Ctrl-C, whether or not Temporal answers.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { createLogUpdate } from 'log-update';
import pLimit from 'p-limit';
import { explain, isOpen } from '../contract/report.ts';
import { note, printable } from '../util/terminal.ts';
import { isOutage } from '../work/connection.ts';
import { controlIsAbsent, NO_CONTROL } from '../work/control-presence.ts';
import { describeWork, type LiveWork } from '../work/work.ts';

const POLL_MS = 200;
/** A joined workflow may still say "blocked" about a cause that has just gone. */
const PARKED_FOR_MS = 1000;
/** Once the time is up, a last look is waited for only while answers keep coming this often. */
const SILENT_AFTER_MS = 2000;

export interface WatchedWork {
  /** As last seen. A workflow that was never seen is missing. */
  works: Map<string, LiveWork>;
  /** Why they may not be moving, or may be out of date. */
  warning?: string;
}

export async function watch(client: Client, ids: string[], patience: 'until-parked' | number): Promise<WatchedWork> {
  const watcher = new Watcher(client, ids, patience);
  const over = new AbortController();
  const { signal } = over;
  try {
    // A long poll ends the wait the moment a lone workflow does.
    const [only] = ids.length === 1 ? ids : [];
    if (only) {
      const result = client.withAbortSignal(signal, () => client.workflow.getHandle(only).result());
      result.then(() => watcher.wake()).catch(() => undefined);
    }
    await Promise.race([watcher.poll(signal), watcher.silencePastTime(signal), once(process, 'SIGINT', { signal })]);
    return { works: watcher.works, warning: watcher.warning() };
  } finally {
    over.abort();
    watcher.progress.clear();
  }
}

class Watcher {
  readonly works = new Map<string, LiveWork>();
  readonly progress = progressDisplay();
  readonly #client: Client;
  readonly #patience: 'until-parked' | number;
  readonly #deadline: number;
  readonly #woken = new AbortController();
  #open: string[];
  #answeredAt = performance.now();
  #movedAt = performance.now();
  #askedAt: number | undefined;
  #controlAbsent = false;
  #checkingControl = false;

  constructor(client: Client, ids: string[], patience: 'until-parked' | number) {
    this.#client = client;
    this.#open = ids;
    this.#patience = patience;
    this.#deadline = patience === 'until-parked' ? Number.POSITIVE_INFINITY : performance.now() + patience;
  }

  wake(): void {
    this.#woken.abort();
  }

  async poll(over: AbortSignal): Promise<void> {
    while (!over.aborted) {
      await this.#look();
      if (over.aborted) return;
      const running = [...this.works.values()].filter(({ status }) => status === 'RUNNING');
      this.progress.show(running.flatMap(progressLines));
      this.#checkControl(running);
      if (!running.every(isParked) && !this.#controlAbsent) this.#movedAt = performance.now();
      const parked = this.#patience === 'until-parked' && performance.now() - this.#movedAt > PARKED_FOR_MS;
      const left = this.#deadline - performance.now();
      if (this.#open.length === 0 || parked || left <= 0) return;
      const pause = Math.min(POLL_MS + 5 * this.#open.length, left);
      await sleep(pause, undefined, { signal: this.#woken.signal }).catch(() => undefined);
    }
  }

  async silencePastTime(over: AbortSignal): Promise<void> {
    while (performance.now() < this.#deadline || this.#silentFor() < SILENT_AFTER_MS) {
      await sleep(POLL_MS, undefined, { signal: over });
    }
  }

  warning(): string | undefined {
    if (this.#open.length === 0) return undefined;
    const silent = this.#silentFor();
    if (silent >= SILENT_AFTER_MS) {
      return `Temporal has not answered for ${Math.round(silent / 1000)} s, so this is only what was last seen`;
    }
    return this.#controlAbsent ? NO_CONTROL : undefined;
  }

  #silentFor(): number {
    return this.#askedAt === undefined ? 0 : performance.now() - Math.max(this.#askedAt, this.#answeredAt);
  }

  /** `--wait` outlasts a restart of Temporal. Without it, an outage ends the command. */
  async #look(): Promise<void> {
    const limit = pLimit(8);
    this.#askedAt ??= performance.now();
    try {
      await limit.map(this.#open, async (id) => {
        this.works.set(id, await describeWork(this.#client, id));
        this.#answeredAt = performance.now();
      });
      this.#askedAt = undefined;
    } catch (error) {
      limit.clearQueue();
      if (this.#patience === 'until-parked' || !isOutage(error)) throw error;
    }
    this.#open = this.#open.filter((id) => (this.works.get(id)?.status ?? 'RUNNING') === 'RUNNING');
  }

  /** It takes seconds, so it runs beside the polling. */
  #checkControl(running: LiveWork[]): void {
    const waiting = running.findLast(({ deciding }) => deciding);
    if (!waiting) this.#controlAbsent = false;
    if (!waiting || this.#checkingControl) return;
    this.#checkingControl = true;
    void controlIsAbsent(this.#client, waiting.workflowId)
      .catch(() => false)
      .then((absent) => {
        this.#controlAbsent = absent;
        this.#checkingControl = false;
      });
  }
}

function isParked({ items, deciding }: LiveWork): boolean {
  const open = items.filter(isOpen);
  return !deciding && open.length > 0 && open.every(({ state }) => state === 'blocked');
}

function progressLines({ items, activity, workflowId }: LiveWork): string[] {
  const held = items.filter(isOpen).filter(({ state }) => state !== 'running');
  const lines = held.map((item) => `${item.subject}: ${item.state}: ${explain(item)}`);
  return activity.length > 0 ? [`${workflowId}: ${activity.join(', ')}`, ...lines] : lines;
}

/** Redraws in place on a terminal; elsewhere prints each line when it first appears. */
function progressDisplay(): { show(lines: string[]): void; clear(): void } {
  if (process.stderr.isTTY) {
    const update = createLogUpdate(process.stderr, { showCursor: true });
    return { show: (lines) => update(printable(lines.slice(0, 20).join('\n'))), clear: () => update.clear() };
  }
  let shown = new Set<string>();
  return {
    show(lines) {
      for (const line of lines) if (!shown.has(line)) note(line);
      shown = new Set(lines);
    },
    clear: () => undefined,
  };
}
