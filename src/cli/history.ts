import { z } from 'zod';
import { loadSettings } from '../config/settings.ts';
import { duration } from '../config/values.ts';
import { clockTime } from '../contract/report.ts';
import { InputError } from '../util/errors.ts';
import { withClient } from '../work/connection.ts';
import { canonicalName } from '../work/find-work.ts';
import { type HistoryEntry, readHistory } from '../work/history.ts';
import { requireKnownHost } from '../work/known-hosts.ts';
import { fullName } from '../work/short-ids.ts';
import type { CommonOptions } from './options.ts';
import { EXIT, type ExitCode, print, table } from './output.ts';

const HEAD = ['TIME (UTC)', 'WORK', 'VOLUME', 'DEVICE', 'GB', 'WHERE', 'OUTCOME', 'ASKED BY', 'NOTE'];
const instant = z.union([z.iso.date(), z.iso.datetime({ offset: true, local: true })]);

export async function run(what: string | undefined, options: CommonOptions & { since?: string }): Promise<ExitCode> {
  if (what !== undefined) canonicalName(what);
  // One volume's history is short, so all of it is shown.
  const since = options.since === undefined && what !== undefined ? new Date(0) : sinceOf(options.since ?? '1d');
  const settings = loadSettings(options);
  const host = options.host === undefined ? undefined : settings.DEFAULT.host;
  const entries = await withClient(settings, async (client) => {
    const name = what === undefined ? undefined : await fullName(client, what, host);
    const found = await readHistory(client, { since, host, name });
    if (host !== undefined && found.length === 0) await requireKnownHost(client, host);
    return found;
  });
  const erased = entries.filter(({ work, outcome }) => work === 'delete' && outcome === 'deleted');
  const gigabytes = Math.round(100 * erased.reduce((sum, entry) => sum + (entry.gigabytes ?? 0), 0)) / 100;
  const period = since.getTime() > 0 ? `since ${clockTime(since)} UTC` : 'that Temporal still keeps';
  const total = `Erased ${period}: ${erased.length} ${erased.length === 1 ? 'volume' : 'volumes'}, ${gigabytes} GB.`;
  const text = entries.length > 0 ? `${table(HEAD, entries.map(rowOf))}\n${total}` : `There is no work ${period}.`;
  print(options, { since, entries, erased: { volumes: erased.length, gigabytes } }, text);
  return EXIT.done;
}

/** A time without a zone is UTC, like those in the table. */
function sinceOf(text: string): Date {
  const time = text.trim().replace(/^(\d{4}-\d\d-\d\d) /, '$1T');
  if (instant.safeParse(time).success) return new Date(/T[\d:.]+$/.test(time) ? `${time}Z` : time);
  // A bare number would be seconds, which nobody means here.
  const ago = /[a-z]/i.test(text) ? duration.safeParse(text).data : undefined;
  if (ago !== undefined) return new Date(Math.max(0, Date.now() - ago));
  throw new InputError(
    '--since must be an age such as 90min, 12h or 7d, or a time such as 2026-01-31 or 2026-01-31T18:00',
  );
}

function rowOf(entry: HistoryEntry): string[] {
  const { time, work, subject, device, gigabytes, host, array, outcome, by } = entry;
  const cells = [clockTime(time), work, subject, device, gigabytes, host ?? array, outcome, by, noteOf(entry)];
  return cells.map((cell) => `${cell ?? ''}`.replace(/\s+/g, ' '));
}

function noteOf({ writesLost, forced, stopped, reason, outcome, work, message }: HistoryEntry): string {
  const notes = [
    writesLost && 'WRITES LOST',
    forced && `forced by ${forced.by}: ${forced.reason}`,
    stopped && [`stopped by ${stopped.by}`, stopped.reason].filter(Boolean).join(': '),
    reason,
    outcome === 'refused' && work !== 'dismiss' && message,
  ];
  return notes.filter(Boolean).join('; ');
}
