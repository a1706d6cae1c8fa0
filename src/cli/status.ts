import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { loadSettings } from '../config/settings.ts';
import { InputError } from '../errors.ts';
import { explain, type Item, isOpen, overallState, type State } from '../report.ts';
import { withClient } from '../service/connection.ts';
import { canonicalName, type FoundWork, findWork, isRunning } from '../service/find-work.ts';
import { describeWork } from '../service/work.ts';
import { age } from './age.ts';
import { exitOf } from './follow.ts';
import type { CommonOptions } from './options.ts';
import { EXIT, type ExitCode, note, print, table, worstExit } from './output.ts';

/** Live progress costs a call for each workflow. */
const MOST_LIVE = 200;

interface Entry extends Omit<FoundWork, 'selected'> {
  state: State;
  activity: string[];
  unattended: boolean;
}

export async function run(what: string | undefined, options: CommonOptions): Promise<ExitCode> {
  const name = what === undefined ? undefined : canonicalName(what);
  const settings = loadSettings(options);
  const workflows = await withClient(settings, (client) => readEntries(client, name, options.host));
  if (name !== undefined && workflows.length === 0) throw new InputError(`no work matches ${name}`);

  const warning = workflows.some(({ unattended }) => unattended)
    ? 'No control worker is running, so nothing moves. Start one with "unmoor serve control".'
    : undefined;
  print(options, { workflows, warning }, workflows.map(formatEntry).join('\n\n') || 'Nothing is running or blocked.');
  if (warning) note(warning);
  if (name === undefined) return EXIT.done;
  return workflows.some(isRunning) ? EXIT.waiting : worstExit(workflows[0]?.items.map(exitOf) ?? []);
}

/** Blocked work first, then other open work, then ended work; newest first within each. */
async function readEntries(client: Client, what?: string, host?: string): Promise<Entry[]> {
  const rank = (work: FoundWork): number => (isRunning(work) ? Number(overallState(work.selected) !== 'blocked') : 2);
  const works = (await findWork(client, { what, host })).sort((a, b) => rank(a) - rank(b));
  return pLimit(16).map(works, async ({ selected, ...work }, index): Promise<Entry> => {
    const live = isRunning(work) && index < MOST_LIVE ? await describeWork(client, work.workflowId) : undefined;
    const { activity = [], unattended = false } = live ?? {};
    return { ...work, items: selected, state: overallState(selected), activity, unattended };
  });
}

function formatEntry({ workflowId, state, items, activity, startedAt, blockedSince, requestId }: Entry): string {
  const since = state === 'blocked' && blockedSince ? ` for ${age(blockedSince)}` : `, started ${age(startedAt)} ago`;
  const heading = `${workflowId}: ${state}${since}${requestId ? ` (${requestId})` : ''}`;
  return `${heading}\n${itemTable(items, activity.join(', ')).replace(/^/gm, '  ')}`;
}

/** A report isn't rewritten for each step or percent, so the activities in flight say where moving work is. */
function itemTable(items: Item[], activity: string): string {
  const rows = items.map((item) => {
    const now = isOpen(item) && item.state !== 'blocked' && activity;
    const lines = 'blocker' in item ? [`${explain(item)} [${item.blocker.code}]`] : [now || explain(item)];
    if ('blocker' in item) lines.push(...(now ? [`Now: ${now}`] : []), `Next: ${item.blocker.next}`);
    return [item.subject, item.state === 'done' ? item.outcome : item.state, lines.join('\n')];
  });
  return table(['VOLUME', 'STATE', 'DETAIL'], rows);
}
