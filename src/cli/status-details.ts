// `unmoor status WHAT`: each workflow with its volumes, why they wait, and what to do next.
import { explain, type Item, isOpen, outcomeOf, type State } from '../contract/report.ts';
import type { LocalDetach } from '../nova-hook/journal.ts';
import type { Pause } from '../work/array-pause.ts';
import { type FoundWork, isRunning } from '../work/find-work.ts';
import type { Owed } from '../work/owed.ts';
import { age } from './age.ts';
import { table } from './output.ts';

const MOST_ENDED_SHOWN = 100;

export interface StatusEntry extends Omit<FoundWork, 'selected'> {
  state: State;
  activity: string[];
  /** It waits for a control worker, and none is running. */
  unattended: boolean;
}

export interface Snapshot {
  /** WHAT, in full. */
  name?: string;
  workflows: StatusEntry[];
  owed: Owed[];
  paused: Pause[];
  local: LocalDetach[];
  /** Why Temporal could not be read. */
  error?: string;
}

export function formatOwed({ kind, subject, since, message, next }: Owed): string {
  return [
    `Needs a person: ${kind}, ${subject}, for ${age(new Date(since))}`,
    `  Why: ${message}`,
    `  Next: ${next}`,
    `  Or, to take it off the list: unmoor dismiss ${subject} --kind ${kind} --reason TEXT`,
  ].join('\n');
}

export function formatLocal({ kind, workflowId, flow, requestedAt, items }: LocalDetach): string {
  const how = kind === 'direct' ? 'attempted by the host worker without Temporal' : 'spooled by the Nova hook';
  return `${workflowId}: ${how} (${flow}), ${age(new Date(requestedAt))} ago\n${itemTable(items, '')}`;
}

export function formatEntries(entries: StatusEntry[]): string[] {
  const ended = entries.filter((entry) => !isRunning(entry));
  const shown = [...entries.filter(isRunning), ...ended.slice(0, MOST_ENDED_SHOWN)].map(formatEntry);
  const hidden = ended.length - MOST_ENDED_SHOWN;
  if (hidden <= 0) return shown;
  return [
    ...shown,
    `${hidden} more of the ${ended.length} that have ended are not shown. Add --json to list them all.`,
  ];
}

function formatEntry(entry: StatusEntry): string {
  const { workflowId, state, items, activity, startedAt, blockedSince, requestId, notice } = entry;
  const since = state === 'blocked' && blockedSince ? ` for ${age(blockedSince)}` : `, started ${age(startedAt)} ago`;
  const heading = `${workflowId}: ${state}${since}${requestId ? ` (${requestId})` : ''}`;
  return [heading, notice && `  Notice: ${notice}`, itemTable(items, activity.join(', '))].filter(Boolean).join('\n');
}

/** Sentences go under their row, where a terminal can wrap them and a command in them can be copied. */
function itemTable(items: Item[], activity: string): string {
  const rows = items.map((item) => [item.subject, outcomeOf(item), 'blocker' in item ? item.blocker.code : '']);
  const [head, ...lines] = table(['VOLUME', 'STATE', 'BLOCKER'], rows).split('\n');
  const body = items.flatMap((item, at) => [lines[at], ...sentences(item, activity).map((text) => `  ${text}`)]);
  return [head, ...body].join('\n').replace(/^/gm, '  ');
}

/** A report isn't rewritten for each step or percent, so running work's progress comes from its activities. */
function sentences(item: Item, activity: string): string[] {
  const now = isOpen(item) && item.state !== 'blocked' && activity ? [`Now: ${activity}`] : [];
  if ('blocker' in item) return [`Why: ${explain(item)}`, ...now, `Next: ${item.blocker.next}`];
  return now.length > 0 ? now : [explain(item)];
}
