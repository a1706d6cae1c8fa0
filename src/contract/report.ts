// How every workflow describes itself, to the Web UI, the command line and the hooks alike.
import type { BlockerCode } from './blocker-codes.ts';

/** Why work can't continue. `next` is what to do about it. */
export interface Blocker {
  code: BlockerCode;
  message: string;
  next: string;
}

export type Progress =
  | { state: 'running'; step: string }
  /** The blocker is expected to clear without help. */
  | { state: 'waiting'; step: string; blocker: Blocker }
  /** The blocker probably needs an operator. The work resumes automatically once it has cleared. */
  | { state: 'blocked'; step: string; blocker: Blocker };

export type Ending =
  | { state: 'done'; outcome: string; message: string; writesLost?: boolean }
  | { state: 'refused'; blocker: Blocker }
  | { state: 'superseded'; message: string }
  | { state: 'cancelled'; message: string };

/**
 * One volume's share of a workflow. `subject` is its volume id, or failing that its WWID or address. `forced` is set
 * from when a force is given for it, whether or not that has had an effect yet.
 */
export type Item = { subject: string; wwid?: string; forced?: Force } & (Progress | Ending);
export type State = Item['state'];

/** A workflow's result. */
export interface Report {
  items: Item[];
}

/** A workflow's `report` memo. */
export interface Status extends Report {
  /** Why the latest `force` signal had no effect. */
  notice?: string;
}

/** Who asked, for the audit line. */
export interface Origin {
  by: string;
  requestId?: string;
}

/** Consent to give up a safeguard. */
export interface Force {
  reason: string;
  by: string;
  /** It is the Nova hook's policy, and no person's decision. */
  automatic?: boolean;
}

const BY_URGENCY: State[] = ['blocked', 'waiting', 'running', 'cancelled', 'refused', 'superseded'];

export function overallState(items: Item[]): State {
  return BY_URGENCY.find((state) => items.some((item) => item.state === state)) ?? 'done';
}

export function isOpen(item: Item): item is Item & Progress {
  return 'step' in item;
}

/** The item's situation, without what to do next. */
export function explain(item: Item): string {
  const { forced } = item;
  return forced ? `${situationOf(item)} (${forceNote(item, forced)})` : situationOf(item);
}

export function situationOf(item: Item): string {
  if ('blocker' in item) return item.blocker.message;
  return item.state === 'running' ? item.step : item.message;
}

export function forceNote(item: Item, { by, reason }: Force): string {
  if (isOpen(item)) return `a force is pending, from ${by}: ${reason}`;
  return item.state === 'done' ? `forced by ${by}: ${reason}` : `a force was given, by ${by}: ${reason}`;
}

/** Its state, or for a done item how it ended, such as `detached` or `already-gone`. */
export function outcomeOf(item: Item): string {
  return item.state === 'done' ? item.outcome : item.state;
}

export function lostWrites(item: Item): boolean {
  return item.state === 'done' && item.writesLost === true;
}

/** Stands among the volume names of work that has lost writes, so that a query can find it. */
export const WRITES_LOST = 'writes-lost';

export function blockedFirst(items: Item[]): Item[] {
  return items.toSorted((a, b) => Number(b.state === 'blocked') - Number(a.state === 'blocked'));
}

/** Temporal allows a search attribute 2,048 bytes, its encoding included. */
const NAMES_BYTES = 1900;

/** The names to search a workflow by: as many as fit in a search attribute. */
export function volumeNames(items: Item[]): string[] {
  const names = blockedFirst(items).flatMap(({ subject, wwid }) => (wwid ? [subject, wwid] : [subject]));
  if (items.some(lostWrites)) names.unshift(WRITES_LOST);
  const encoder = new TextEncoder();
  const fitting: string[] = [];
  let bytes = 0;
  for (const name of new Set(names)) {
    bytes += encoder.encode(`${JSON.stringify(name)},`).length;
    if (bytes > NAMES_BYTES) break;
    fitting.push(name);
  }
  return fitting;
}

/** `2026-01-31 18:00:00`, in UTC. */
export function clockTime(time: Date | number): string {
  return new Date(time).toISOString().slice(0, 19).replace('T', ' ');
}
