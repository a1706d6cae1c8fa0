// Plain `unmoor status`: a summary, what needs a person, and then one line for each item.
import { explain, type Item, isOpen } from '../contract/report.ts';
import type { Pause } from '../work/array-pause.ts';
import { isRunning } from '../work/find-work.ts';
import { OWED_KINDS, type Owed } from '../work/owed.ts';
import { shortId } from '../work/short-ids.ts';
import { workNameOf } from '../work/workflow-id.ts';
import { age, describePause } from './age.ts';
import { table } from './output.ts';
import { formatLocal, type Snapshot, type StatusEntry } from './status-details.ts';

const MOST_OWED_SHOWN = 100;
const STATES = ['blocked', 'waiting', 'running'] as const;

export type Summary = Record<Owed['kind'] | (typeof STATES)[number], number>;

const OWED_NAMES: Record<Owed['kind'], string> = {
  'writes-lost': 'with lost writes',
  operation: 'to repeat in Nova',
  abandoned: 'abandoned',
  refused: 'refused',
};

interface OpenItem {
  work: StatusEntry;
  item: Item;
}

/** An operation that needs a person is listed there, and not twice. */
function openItems({ workflows, owed }: Snapshot): OpenItem[] {
  const listed = new Set(owed.filter(({ kind }) => kind === 'operation').map(({ workflowId }) => workflowId));
  return workflows
    .filter((work) => isRunning(work) && !listed.has(work.workflowId))
    .flatMap((work) => work.items.filter(isOpen).map((item) => ({ work, item })));
}

export function summaryOf(snapshot: Snapshot): Summary {
  const summary = Object.fromEntries([...OWED_KINDS, ...STATES].map((name) => [name, 0])) as Summary;
  for (const { kind } of snapshot.owed) summary[kind]++;
  for (const { item } of openItems(snapshot)) if (isOpen(item)) summary[item.state]++;
  return summary;
}

export function formatOverview(snapshot: Snapshot, onlyBlocked: boolean): string {
  const { owed, local, paused } = snapshot;
  const open = openItems(snapshot).filter(({ item }) => !onlyBlocked || item.state === 'blocked');
  const hasLines = owed.length + open.length > 0;
  const sections = [
    headline(summaryOf(snapshot), local.length, paused),
    owed.length > 0 && owedTable(owed),
    open.length > 0 && table(['ID', 'WORK', 'WHERE', 'INSTANCE', 'STATE', 'AGE', 'DETAIL'], open.map(openRow)),
    ...local.map(formatLocal),
    hasLines && 'For the whole story and the next step: unmoor status ID',
  ];
  return sections.filter(Boolean).join('\n\n');
}

function headline(summary: Summary, onDisk: number, paused: Pause[]): string {
  const owed = OWED_KINDS.filter((kind) => summary[kind] > 0).map((kind) => `${summary[kind]} ${OWED_NAMES[kind]}`);
  const open = STATES.filter((state) => summary[state] > 0).map((state) => `${summary[state]} ${state}`);
  if (onDisk > 0) open.push(`${onDisk} known only to this host`);
  const lines = [
    owed.length > 0 && `Needs a person: ${owed.join(', ')}.`,
    open.length > 0 ? `Open: ${open.join(', ')}.` : 'Nothing is running or blocked.',
    ...paused.map(describePause),
  ];
  return lines.filter(Boolean).join('\n');
}

function owedTable(owed: Owed[]): string {
  const rows = owed.slice(0, MOST_OWED_SHOWN).map((item) => {
    const { subject, kind, host, array, instance = '', since, message } = item;
    const where = host ?? array ?? '';
    return [shortId(subject), kind, workNameOf(item), where, shortId(instance), age(new Date(since)), oneLine(message)];
  });
  const shown = table(['ID', 'NEEDS A PERSON', 'WORK', 'WHERE', 'INSTANCE', 'AGE', 'DETAIL'], rows);
  const hidden = owed.length - rows.length;
  return hidden > 0
    ? `${shown}\n${hidden} more of the ${owed.length} are not shown. Add --json to list them all.`
    : shown;
}

function openRow({ work, item }: OpenItem): string[] {
  const { host, array, instance = '', startedAt, blockedSince, activity } = work;
  const since = (item.state === 'blocked' && blockedSince) || startedAt;
  // An activity that has reported no sentence yet gives only its name.
  const progress = activity.find((text) => text.includes(' '));
  const situation = (item.state === 'waiting' && progress) || explain(item);
  const detail = 'blocker' in item ? `${item.blocker.code}: ${situation}` : situation;
  const where = host ?? array ?? '';
  return [shortId(item.subject), workNameOf(work), where, shortId(instance), item.state, age(since), oneLine(detail)];
}

function oneLine(text: string): string {
  return text.replace(/\s*\n\s*/g, ' ');
}
