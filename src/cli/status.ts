import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { loadSettings, type Settings } from '../config/settings.ts';
import { isThisMachine } from '../config/this-machine.ts';
import { explain, type Item, isOpen, overallState, type State } from '../contract/report.ts';
import { type LocalDetach, localDetaches } from '../nova-hook/journal.ts';
import { codeOf, InputError, UnavailableError } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { CALLS_AT_ONCE, withClient } from '../work/connection.ts';
import { controlIsAbsent, NO_CONTROL } from '../work/control-presence.ts';
import { canonicalName, type FoundWork, findWork, isRunning, selectItems, withoutChildren } from '../work/find-work.ts';
import { requireKnownHost } from '../work/known-hosts.ts';
import { describeWork, MOST_LIVE } from '../work/work.ts';
import { age } from './age.ts';
import { exitOf, stateLabel } from './follow.ts';
import type { CommonOptions } from './options.ts';
import { EXIT, type ExitCode, print, table, worstExit } from './output.ts';

const MOST_ENDED_SHOWN = 100;

interface StatusEntry extends Omit<FoundWork, 'selected'> {
  state: State;
  activity: string[];
  /** It waits for a control worker, and none is running. */
  unattended: boolean;
}

export async function run(what: string | undefined, options: CommonOptions): Promise<ExitCode> {
  const name = what === undefined ? undefined : canonicalName(what);
  const settings = loadSettings(options);
  const host = options.host === undefined ? undefined : settings.DEFAULT.host;
  const local = readLocal(loadSettings({ config: options.config }), host, name);
  let error: string | undefined;
  const workflows = await withClient(settings, async (client) => {
    const entries = await readEntries(client, name, host);
    if (host !== undefined && entries.length + local.length === 0) await requireKnownHost(client, host);
    return entries;
  }).catch((cause) => {
    if (!(cause instanceof UnavailableError)) throw cause;
    error = cause.message;
    return [];
  });
  const found = [...formatEntries(workflows), ...local.map(formatLocal)];
  if (name !== undefined && !error && found.length === 0) throw new InputError(`no work matches ${name}`);

  const warning = workflows.some(({ unattended }) => unattended) ? NO_CONTROL : undefined;
  const text = found.join('\n\n') || (error ? '' : 'Nothing is running or blocked.');
  print(options, { workflows, local, warning, error }, text);
  if (error ?? warning) note(`unmoor: ${error ?? warning}`);
  if (error) return EXIT.failed;
  if (name === undefined) return EXIT.done;
  if (workflows.some(isRunning) || local.some(({ kind }) => kind === 'spooled')) return EXIT.waiting;
  const latest = workflows.length > 0 ? decidingExitCode(workflows, name) : local.slice(-1);
  return worstExit(latest.flatMap(({ items }) => items.map(exitOf)));
}

/**
 * Which of this ended work, newest first, the exit code is about: the latest that is not a child of other work. The
 * instance's rollback counts as well, since no later detach or sweep finishes it.
 */
function decidingExitCode(ended: StatusEntry[], name: string): StatusEntry[] {
  const isRollback = ({ workflowType, instance }: StatusEntry): boolean =>
    workflowType === 'rollbackInstance' && instance === name;
  return withoutChildren(ended).filter((work, index) => index === 0 || isRollback(work));
}

/** What this host's worker knows and Temporal doesn't. Only root may read it; other users get the rest of the status. */
function readLocal(own: Settings, host: string | undefined, name: string | undefined): LocalDetach[] {
  if (host !== undefined && !isThisMachine(host, own)) return [];
  try {
    return localDetaches(own)
      .map((detach) => ({ ...detach, items: selectItems(detach, name) }))
      .filter(({ items }) => items.length > 0);
  } catch (error) {
    if (codeOf(error) !== 'EACCES') throw error;
    note("Run this as root to see the detaches that this host's worker has on disk.");
    return [];
  }
}

function formatLocal({ kind, workflowId, flow, requestedAt, items }: LocalDetach): string {
  const how = kind === 'direct' ? 'attempted by the host worker without Temporal' : 'spooled by the Nova hook';
  return `${workflowId}: ${how} (${flow}), ${age(new Date(requestedAt))} ago\n${itemTable(items, '')}`;
}

function rank(work: FoundWork): number {
  if (!isRunning(work)) return 2;
  return overallState(work.selected) === 'blocked' ? 0 : 1;
}

/** Blocked work first, then other open work, then ended work; newest first within each. */
async function readEntries(client: Client, what?: string, host?: string): Promise<StatusEntry[]> {
  const works = (await findWork(client, { what, host })).sort((a, b) => rank(a) - rank(b));
  const described = await pLimit(CALLS_AT_ONCE).map(works.filter(isRunning).slice(0, MOST_LIVE), ({ workflowId }) =>
    describeWork(client, workflowId),
  );
  const waiting = described.find(({ deciding }) => deciding);
  const noControl = waiting !== undefined && (await controlIsAbsent(client, waiting.workflowId));
  return works.map(({ selected, ...work }, index) => {
    const { activity = [], deciding = false } = described[index] ?? {};
    return { ...work, items: selected, state: overallState(selected), activity, unattended: noControl && deciding };
  });
}

function formatEntries(entries: StatusEntry[]): string[] {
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
  const rows = items.map((item) => [item.subject, stateLabel(item), 'blocker' in item ? item.blocker.code : '']);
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
