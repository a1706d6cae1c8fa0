// Follows workflows to their end, with progress on standard error, and prints the outcome.
import type { Client } from '@temporalio/client';
import { explain, type Item, isOpen, lostWrites, outcomeOf, overallState } from '../contract/report.ts';
import { note } from '../util/terminal.ts';
import type { CommonOptions, WaitLimit } from './options.ts';
import { EXIT, type ExitCode, print, table, worstExit } from './output.ts';
import { watch } from './watch.ts';

export interface Following extends CommonOptions {
  waitLimit: WaitLimit;
  /** Results that were decided without a workflow. */
  settled?: Item[];
  /** More fields for the JSON document. */
  also?: object;
}

export async function follow(client: Client, workflowIds: string[], options: Following): Promise<ExitCode> {
  const { waitLimit, settled = [], also } = options;
  if (waitLimit === 'none') {
    const lines = [...workflowIds.map((id) => `accepted: ${id}`), formatItems(settled)];
    const workflows = workflowIds.map((workflowId) => ({ workflowId }));
    print(options, { state: 'accepted', workflows, items: settled, ...also }, lines.filter(Boolean).join('\n'));
    return worstExit(settled.map(exitOf));
  }

  const { works, warning } = await watch(client, workflowIds, waitLimit).catch((error: unknown) => {
    for (const id of workflowIds) note(`The request was accepted. Follow it with: unmoor status ${id}`);
    throw error;
  });
  const workflows = workflowIds.map((id) => ({ workflowId: id, status: works.get(id)?.status ?? 'RUNNING' }));
  const reported = workflowIds.flatMap((id) => works.get(id)?.items.map((item) => ({ ...item, workflowId: id })) ?? []);
  const items = [...reported, ...settled];
  const open = workflows.filter(({ status }) => status === 'RUNNING');
  const state = workflowIds.every((id) => works.has(id)) ? overallState(items) : 'accepted';
  const totals: Record<string, number> = {};
  for (const outcome of items.map(outcomeOf)) totals[outcome] = (totals[outcome] ?? 0) + 1;
  const counts = Object.entries(totals).map(([outcome, count]) => `${count} ${outcome}`);
  const inAll = items.length > 1 ? `\nIn all: ${counts.join(', ')}.` : '';
  print(options, { state, workflows, items, totals, warning, ...also }, formatItems(items) + inAll);
  if (warning) note(warning);
  for (const { subject } of items.filter(lostWrites)) note(`Warning: volume ${subject} has lost writes.`);
  for (const { workflowId } of open) note(`The workflow is still open. Follow it with: unmoor status ${workflowId}`);
  return worstExit([...items.map(exitOf), open.length > 0 ? EXIT.waiting : EXIT.done]);
}

export function exitOf(item: Item): ExitCode {
  if (isOpen(item)) return EXIT.waiting;
  if (item.state === 'cancelled') return EXIT.failed;
  if (lostWrites(item)) return EXIT.writesLost;
  return item.state === 'done' ? EXIT.done : EXIT.refused;
}

export function formatItems(items: Item[]): string {
  const rows = items.map((item) => [
    item.subject,
    outcomeOf(item),
    'blocker' in item ? `${explain(item)}\nNext: ${item.blocker.next}` : explain(item),
  ]);
  return rows.length > 0 ? table(['VOLUME', 'STATE', 'DETAIL'], rows) : '';
}
