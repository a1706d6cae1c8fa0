// Keeps a workflow's memo, search attributes and details current, which is how operators see where it is.
import {
  CancellationScope,
  condition,
  setCurrentDetails,
  sleep,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import { ATTRIBUTES, MANY_VOLUMES, type WorkMemo } from '../../src/contract/messages.ts';
import { type Item, overallState, type State, type Status, volumeNames } from '../../src/contract/report.ts';
import { type Aside, describeStatus } from './details.ts';
import { isReplaying01 } from './replay-0.1.ts';

const PAUSE_MS_PER_VOLUME = 2;
/** The characters that one kind of text may take over all items. Temporal allows a memo or a result 2 MB. */
const TEXT_BUDGET = 300_000;

export class StatusBoard {
  readonly #read: () => Status;
  readonly #asides = new Map<string, Aside>();
  #published = '[]';
  #stale = false;
  #paced = false;

  constructor(read: () => Status) {
    this.#read = read;
    this.describe();
  }

  /** It shows from the next update or description on. */
  note(subject: string, aside: Aside): void {
    this.#asides.set(subject, { ...this.#asides.get(subject), ...aside });
  }

  /** Temporal gives a run that continued as new no summary, so there the details begin with it. */
  describe(status = this.#read()): void {
    const summary = workflowInfo().continuedFromExecutionRunId ? ownMemo().summary : undefined;
    const since = overallState(status.items) === 'blocked' ? (ownMemo().blockedSince ?? Date.now()) : undefined;
    setCurrentDetails([summary, describeStatus(status, this.#asides, since)].filter(Boolean).join('\n\n'));
  }

  /** Each update writes the whole report into the history, so a large report's changes are gathered first. */
  update(volumes: number, { always = false } = {}): void {
    if (always) this.#published = '';
    this.#stale = true;
    if (this.#paced) return;
    this.#paced = volumes > MANY_VOLUMES && !isReplaying01();
    if (this.#paced) void CancellationScope.nonCancellable(() => this.#pace(volumes * PAUSE_MS_PER_VOLUME));
    else this.flush();
  }

  /** Publishes now, and says whether that took any history. Moving from one running step to the next takes none. */
  flush(): boolean {
    if (!this.#stale) return false;
    this.#stale = false;
    const status = this.#read();
    this.describe(status);
    const { items } = status;
    const noteworthy = JSON.stringify(items.filter(({ state }) => state !== 'running').map(withoutForce));
    if (noteworthy === this.#published) return false;
    this.#published = noteworthy;
    const state = overallState(items);
    upsertMemo({ report: { ...status, items: truncated(items) }, blockedSince: blockedSince(state) });
    upsertSearchAttributes([
      { key: ATTRIBUTES.state, value: state },
      { key: ATTRIBUTES.volume, value: volumeNames(items) },
    ]);
    return true;
  }

  async #pace(pauseMs: number): Promise<never> {
    for (;;) {
      await condition(() => this.#stale);
      if (this.flush()) await sleep(pauseMs);
    }
  }
}

/** A blocked step shows as waiting while it is tried again, and keeps its age if that fails. */
function blockedSince(state: State): number | null {
  if (state === 'blocked') return ownMemo().blockedSince ?? Date.now();
  if (state === 'waiting') return ownMemo().blockedSince ?? null;
  return null;
}

export function ownMemo(): WorkMemo {
  return workflowInfo().memo ?? {};
}

export function withoutForce({ forced: _, ...item }: Item): Item {
  return item;
}

/** Every item, with any text cut short that is longer than its share. */
export function truncated(items: Item[]): Item[] {
  const share = Math.floor(TEXT_BUDGET / items.length);
  const cut = (key: string, value: unknown): unknown =>
    key !== 'subject' && typeof value === 'string' && value.length > share ? `${value.slice(0, share)}...` : value;
  return JSON.parse(JSON.stringify(items, cut));
}
