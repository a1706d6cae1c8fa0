// Watches workflows until they end or are blocked, the time is up, or Ctrl-C, whether or not Temporal answers.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowFailedError } from '@temporalio/client';
import { createLogUpdate } from 'log-update';
import pLimit from 'p-limit';
import { explain, isOpen } from '../contract/report.ts';
import { sleepUnlessAborted } from '../util/sleep.ts';
import { note, printable } from '../util/terminal.ts';
import { CALLS_AT_ONCE, isOutage } from '../work/connection.ts';
import { controlIsAbsent, NO_CONTROL } from '../work/control-presence.ts';
import { describeWork, type LiveWork } from '../work/work.ts';

const POLL_MS = 200;
/** Keeps a command that follows a thousand workflows from slowing them, and everything else. */
const POLL_MS_EACH = 20;
/** A joined workflow may still say "blocked" about a cause that has just gone. */
const BLOCKED_FOR_MS = 1000;
/** Temporal counts as silent after this long without an answer. Past the deadline, that ends the watch. */
const SILENT_AFTER_MS = 2000;

export interface WatchedWork {
  /** As last seen. A workflow that was never seen is missing. */
  works: Map<string, LiveWork>;
  /** Why they may not be moving, or may be out of date. */
  warning?: string;
}

export async function watch(client: Client, ids: string[], waitLimit: 'until-blocked' | number): Promise<WatchedWork> {
  const watcher = new Watcher(client, ids, waitLimit);
  const stop = new AbortController();
  const { signal } = stop;
  try {
    await Promise.race([
      watcher.poll(signal),
      watcher.untilSilentPastDeadline(signal),
      once(process, 'SIGINT', { signal }),
    ]);
    return { works: watcher.works, warning: watcher.warning() };
  } finally {
    stop.abort();
    watcher.progress.clear();
  }
}

class Watcher {
  readonly works = new Map<string, LiveWork>();
  readonly progress = progressDisplay();
  readonly #client: Client;
  readonly #waitLimit: 'until-blocked' | number;
  readonly #deadline: number;
  /** Aborts when one of the open workflows ends. */
  #oneEnded: AbortSignal | undefined;
  #open: string[];
  #answeredAt = performance.now();
  #movedAt = performance.now();
  /** When the oldest unanswered round of calls began. */
  #askedAt: number | undefined;
  #controlAbsent = false;
  #checkingControl = false;

  constructor(client: Client, ids: string[], waitLimit: 'until-blocked' | number) {
    this.#client = client;
    this.#open = ids;
    this.#waitLimit = waitLimit;
    this.#deadline = waitLimit === 'until-blocked' ? Number.POSITIVE_INFINITY : performance.now() + waitLimit;
  }

  async poll(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      await this.#describeOpen();
      if (stop.aborted) return;
      const running = [...this.works.values()].filter(({ status }) => status === 'RUNNING');
      this.progress.show(running.flatMap(progressLines));
      this.#checkControl(running);
      if (!running.every(isBlocked) && !this.#controlAbsent) this.#movedAt = performance.now();
      const blocked = this.#waitLimit === 'until-blocked' && performance.now() - this.#movedAt > BLOCKED_FOR_MS;
      const left = this.#deadline - performance.now();
      if (this.#open.length === 0 || blocked || left <= 0) return;
      const pause = Math.min(POLL_MS + POLL_MS_EACH * this.#open.length, left);
      if (!this.#oneEnded || this.#oneEnded.aborted) this.#oneEnded = this.#whenLastEnds(stop);
      await sleepUnlessAborted(pause, this.#oneEnded);
    }
  }

  async untilSilentPastDeadline(stop: AbortSignal): Promise<void> {
    while (performance.now() < this.#deadline || this.#silentFor() < SILENT_AFTER_MS) {
      await sleep(POLL_MS, undefined, { signal: stop });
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

  /** The watch can't end while any one workflow is open, so a long poll of the one that was started last is enough. */
  #whenLastEnds(stop: AbortSignal): AbortSignal {
    const ended = new AbortController();
    const handle = this.#client.workflow.getHandle(this.#open.at(-1) ?? '');
    void this.#client
      .withAbortSignal(stop, () => handle.result())
      // Any other failure is left to the next description, and must not make the polling spin.
      .catch((error: unknown) => (error instanceof WorkflowFailedError ? undefined : sleep(POLL_MS * 5)))
      .then(() => ended.abort());
    return ended.signal;
  }

  #silentFor(): number {
    return this.#askedAt === undefined ? 0 : performance.now() - Math.max(this.#askedAt, this.#answeredAt);
  }

  /** `--wait` outlasts a restart of Temporal. Without it, an outage ends the command. */
  async #describeOpen(): Promise<void> {
    const limit = pLimit(CALLS_AT_ONCE);
    if (this.#askedAt === undefined) this.#askedAt = performance.now();
    try {
      await limit.map(this.#open, async (id) => {
        this.works.set(id, await describeWork(this.#client, id));
        this.#answeredAt = performance.now();
      });
      this.#askedAt = undefined;
    } catch (error) {
      limit.clearQueue();
      if (this.#waitLimit === 'until-blocked' || !isOutage(error)) throw error;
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

function isBlocked({ items, deciding }: LiveWork): boolean {
  const open = items.filter(isOpen);
  return !deciding && open.length > 0 && open.every(({ state }) => state === 'blocked');
}

function progressLines({ items, activity, workflowId }: LiveWork): string[] {
  const notRunning = items.filter(isOpen).filter(({ state }) => state !== 'running');
  const lines = notRunning.map((item) => `${item.subject}: ${item.state}: ${explain(item)}`);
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
