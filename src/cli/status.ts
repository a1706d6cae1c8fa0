import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { loadSettings, type Settings } from '../config/settings.ts';
import { isThisMachine } from '../config/this-machine.ts';
import { overallState } from '../contract/report.ts';
import { type LocalDetach, localDetaches } from '../nova-hook/journal.ts';
import { codeOf, InputError, UnavailableError } from '../util/errors.ts';
import { note, printable } from '../util/terminal.ts';
import { listPauses } from '../work/array-pause.ts';
import { CALLS_AT_ONCE, withClient } from '../work/connection.ts';
import { controlIsAbsent, NO_CONTROL } from '../work/control-presence.ts';
import {
  canonicalName,
  type FoundWork,
  findWork,
  isFinish,
  isRunning,
  type Selection,
  selectItems,
  withoutChildren,
} from '../work/find-work.ts';
import { requireKnownHost } from '../work/known-hosts.ts';
import { isOwedBy, readOwed } from '../work/owed.ts';
import { fullName } from '../work/short-ids.ts';
import { describeWork, MOST_LIVE } from '../work/work.ts';
import { exitOf } from './follow.ts';
import type { CommonOptions } from './options.ts';
import { EXIT, type ExitCode, print, worstExit } from './output.ts';
import { formatEntries, formatLocal, formatOwed, type Snapshot, type StatusEntry } from './status-details.ts';
import { formatOverview, summaryOf } from './status-overview.ts';

const WATCH_EVERY_MS = 2000;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

interface StatusOptions extends CommonOptions {
  blocked?: boolean;
  watch?: boolean;
}

export async function run(what: string | undefined, options: StatusOptions): Promise<ExitCode> {
  if (options.watch && options.json) throw new InputError('--watch prints many times, so it cannot go with --json');
  if (options.blocked && what !== undefined) throw new InputError('--blocked goes with no WHAT');
  if (options.watch) return watch(what, options);
  const snapshot = await readSnapshot(what, options);
  const { name, owed, paused, local, error } = snapshot;
  const workflows = snapshot.workflows.filter(({ state }) => !options.blocked || state === 'blocked');
  const warning = warningOf(snapshot);
  const document = { summary: summaryOf(snapshot), owed, workflows, local, paused, warning, error };
  print(options, document, options.json ? '' : format(snapshot, options));
  if (error ?? warning) note(`unmoor: ${error ?? warning}`);
  if (error) return EXIT.failed;
  return name === undefined ? EXIT.done : exitFor(name, snapshot);
}

/** Goes on through an outage of Temporal, until Ctrl-C. */
async function watch(what: string | undefined, options: StatusOptions): Promise<never> {
  process.once('SIGINT', () => process.exit(EXIT.done));
  let [name, shown] = [what, ''];
  for (;;) {
    const snapshot = await readSnapshot(name, options);
    // A short id stands for nothing once its work has ended.
    name = snapshot.name;
    const problem = snapshot.error ?? warningOf(snapshot);
    const text = printable([problem && `unmoor: ${problem}`, format(snapshot, options)].filter(Boolean).join('\n\n'));
    if (process.stdout.isTTY) process.stdout.write(CLEAR_SCREEN + text.split('\n', process.stdout.rows - 1).join('\n'));
    else if (text !== shown) process.stdout.write(`${text}\n\n`);
    shown = text;
    await sleep(WATCH_EVERY_MS);
  }
}

async function readSnapshot(what: string | undefined, options: StatusOptions): Promise<Snapshot> {
  let name = what === undefined ? undefined : canonicalName(what);
  const settings = loadSettings(options);
  const host = options.host === undefined ? undefined : settings.DEFAULT.host;
  const onDisk = (): LocalDetach[] => readLocal(loadSettings({ config: options.config }), host, name);
  return withClient(settings, async (client): Promise<Snapshot> => {
    if (name !== undefined) name = await fullName(client, name, host);
    const [workflows, all, paused] = await Promise.all([
      readEntries(client, { what: name, host, openOnly: name === undefined && !options.json }),
      readOwed(client, host),
      name === undefined && host === undefined ? listPauses(client) : [],
    ]);
    const owed = all.owed.filter((item) => name === undefined || isOwedBy(item, name));
    const local = onDisk();
    if (workflows.length + owed.length + local.length === 0) {
      if (host !== undefined) await requireKnownHost(client, host);
      if (name !== undefined) throw new InputError(`no work matches ${name}`);
    }
    return { name, workflows, owed, paused, local };
  }).catch((cause: unknown) => {
    if (!(cause instanceof UnavailableError)) throw cause;
    return { name, workflows: [], owed: [], paused: [], local: onDisk(), error: cause.message };
  });
}

function warningOf({ workflows }: Snapshot): string | undefined {
  return workflows.some(({ unattended }) => unattended) ? NO_CONTROL : undefined;
}

function format(snapshot: Snapshot, { blocked = false }: StatusOptions): string {
  const { name, workflows, owed, local, error } = snapshot;
  if (name === undefined && !error) return formatOverview(snapshot, blocked);
  return [...owed.map(formatOwed), ...formatEntries(workflows), ...local.map(formatLocal)].join('\n\n');
}

function exitFor(name: string, { workflows: all, owed, local }: Snapshot): ExitCode {
  if (owed.some(({ kind }) => kind === 'writes-lost')) return EXIT.writesLost;
  // A script may wait for the detach to end and then repeat Nova's operation itself.
  const onDevices = all.filter((work) => !isFinish(work));
  const workflows = onDevices.length > 0 ? onDevices : all;
  if (workflows.some(isRunning) || local.some(({ kind }) => kind === 'spooled')) return EXIT.waiting;
  const latest = workflows.length > 0 ? decidingExitCode(workflows, name) : local.slice(-1);
  if (latest.length === 0) return worstExit(owed.map(({ kind }) => (kind === 'refused' ? EXIT.refused : EXIT.failed)));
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

function rank(work: FoundWork): number {
  if (!isRunning(work)) return 2;
  return overallState(work.selected) === 'blocked' ? 0 : 1;
}

/** Blocked work first, then other open work, then ended work; newest first within each. */
async function readEntries(client: Client, selection: Selection): Promise<StatusEntry[]> {
  const works = (await findWork(client, selection)).sort((a, b) => rank(a) - rank(b));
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
