// Follows workflows to their end, with progress on standard error, and prints the outcome.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { createLogUpdate } from 'log-update';
import pLimit from 'p-limit';
import { explain, type Item, isOpen, overallState } from '../report.ts';
import { describeWork, type LiveWork } from '../service/work.ts';
import type { CommonOptions, Patience } from './options.ts';
import { EXIT, type ExitCode, note, print, printable, table, worstExit } from './output.ts';

const POLL_MS = 200;
/** A joined workflow may still say "blocked" about a cause that has just gone. */
const PARKED_FOR_MS = 1000;
export const NO_CONTROL = 'no control worker is running; start one with "unmoor serve control"';

export interface Following extends CommonOptions {
  patience: Patience;
  /** Results that were settled without a workflow. */
  settled?: Item[];
}

export async function follow(client: Client, workflowIds: string[], options: Following): Promise<ExitCode> {
  const { patience, settled = [] } = options;
  if (patience === 'none') {
    const lines = [...workflowIds.map((id) => `accepted: ${id}`), formatItems(settled)];
    const workflows = workflowIds.map((workflowId) => ({ workflowId }));
    print(options, { state: 'accepted', workflows, items: settled }, lines.filter(Boolean).join('\n'));
    return worstExit(settled.map(exitOf));
  }

  const works = await watch(client, workflowIds, patience);
  const items = [
    ...works.flatMap((work) => work.items.map((item) => ({ ...item, workflowId: work.workflowId }))),
    ...settled,
  ];
  const open = works.filter(({ status }) => status === 'RUNNING');
  const workflows = works.map(({ workflowId, status }) => ({ workflowId, status }));
  const warning = open.some(({ unattended }) => unattended) ? NO_CONTROL : undefined;
  print(options, { state: overallState(items), workflows, items, warning }, formatItems(items));
  if (warning) note(warning);
  for (const { workflowId } of open) note(`The workflow goes on. Follow it with: unmoor status ${workflowId}`);
  return worstExit([...items.map(exitOf), open.length > 0 ? EXIT.waiting : EXIT.done]);
}

export function exitOf(item: Item): ExitCode {
  if (isOpen(item)) return EXIT.waiting;
  if (item.state === 'cancelled') return EXIT.failed;
  return item.state === 'done' ? EXIT.done : EXIT.refused;
}

export function formatItems(items: Item[]): string {
  const rows = items.map((item) => [
    item.subject,
    item.state === 'done' ? item.outcome : item.state,
    'blocker' in item ? `${explain(item)}\nNext: ${item.blocker.next}` : explain(item),
  ]);
  return rows.length > 0 ? table(['VOLUME', 'STATE', 'DETAIL'], rows) : '';
}

async function watch(client: Client, workflowIds: string[], patience: 'until-parked' | number): Promise<LiveWork[]> {
  const started = Date.now();
  const limit = pLimit(8);
  const works = new Map<string, LiveWork>();
  const progress = progressDisplay();
  const interrupt = new AbortController();
  const onInterrupt = (): void => interrupt.abort();
  process.once('SIGINT', onInterrupt);
  // A long poll ends the wait the moment a lone workflow does.
  const [only] = workflowIds.length === 1 ? workflowIds : [];
  const ended = new AbortController();
  if (only) {
    const result = client.withAbortSignal(interrupt.signal, () => client.workflow.getHandle(only).result());
    void result.then(() => ended.abort()).catch(() => undefined);
  }
  let lastMoving = started;
  try {
    for (let open = workflowIds; ; ) {
      for (const work of await limit.map(open, (id) => describeWork(client, id))) works.set(work.workflowId, work);
      const running = [...works.values()].filter(({ status }) => status === 'RUNNING');
      open = running.map(({ workflowId }) => workflowId);
      progress.show(running.flatMap(progressLines));
      if (!running.every(isParked)) lastMoving = Date.now();
      const timeIsUp =
        patience === 'until-parked' ? Date.now() - lastMoving > PARKED_FOR_MS : Date.now() - started >= patience;
      if (open.length === 0 || timeIsUp || interrupt.signal.aborted) return [...works.values()];
      await sleep(POLL_MS + 5 * open.length, undefined, { signal: ended.signal }).catch(() => undefined);
    }
  } finally {
    process.off('SIGINT', onInterrupt);
    interrupt.abort();
    progress.clear();
  }
}

function isParked({ items, deciding, unattended }: LiveWork): boolean {
  const open = items.filter(isOpen);
  return unattended || (!deciding && open.length > 0 && open.every(({ state }) => state === 'blocked'));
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
