// Which volumes an operator has forced. Anyone can type the signal's input into the Web UI, so it is checked here.
import { patched, workflowInfo } from '@temporalio/workflow';
import type { ForceSignal } from '../../src/contract/messages.ts';
import { type Force, type Item, isOpen } from '../../src/contract/report.ts';

/** What a `force` signal asks for, or why it is ignored. */
export type ForceReading =
  { kind: 'accepted'; force: Force; subjects: string[] } | { kind: 'ignored'; because: string };

const KEYS: string[] = ['reason', 'by', 'volume', 'automatic'] satisfies (keyof ForceSignal)[];

export const FORCE_INPUT = '{"reason": "why", "by": "your name", "volume": "volume id or WWID"}';

const ignored = (because: string): ForceReading => ({ kind: 'ignored', because });

function fieldsOf(input: unknown): Partial<Record<keyof ForceSignal, unknown>> {
  return typeof input === 'string' ? { reason: input } : Object(input);
}

function named(items: Item[], volume: unknown): Item[] {
  return items.filter(({ subject, wwid }) => volume === undefined || volume === subject || volume === wwid);
}

/** How unmoor 0.1 read the signal, which its histories need. */
export function readUnchecked(input: unknown, items: Item[]): ForceReading {
  const { reason, by, volume, automatic } = fieldsOf(input);
  if (typeof reason !== 'string' || !reason.trim()) return ignored(`it gives no reason. Send ${FORCE_INPUT}`);
  const force: Force = { reason: reason.slice(0, 1000), by: String(by ?? 'a force signal').slice(0, 300) };
  if (automatic === true) force.automatic = true;
  return { kind: 'accepted', force, subjects: named(items, volume).map(({ subject }) => subject) };
}

/** An input without `volume` forces every volume, so one that may hold a mistyped `volume` is ignored. */
export function readForce([input, ...more]: unknown[], items: Item[]): ForceReading {
  const fields = fieldsOf(input);
  const { volume } = fields;
  if (more.length > 0) return ignored(`it has more than one input. Send ${FORCE_INPUT}`);
  if (typeof input === 'string' && /^\s*[{[]/.test(input)) {
    return ignored(`its input is JSON inside a string. Send ${FORCE_INPUT}`);
  }
  const unknownKey = Object.keys(fields).find((key) => !KEYS.includes(key));
  if (unknownKey !== undefined && volume === undefined) {
    return ignored(`it has the unknown key "${unknownKey.slice(0, 40)}". Send ${FORCE_INPUT}`);
  }
  const reading = readUnchecked(input, items.filter(isOpen));
  return reading.kind === 'accepted' && reading.subjects.length === 0 ? ignored(mismatch(items, volume)) : reading;
}

function mismatch(items: Item[], volume: unknown): string {
  if (named(items, volume).length > 0) return 'what it names has already ended';
  const name = String(volume).slice(0, 100);
  const meant = name.trim().toLowerCase();
  const hint = named(items, meant).length > 0 ? `Write it as ${meant}` : 'Name one as it is listed here';
  return `this workflow has no volume "${name}". ${hint}`;
}

/** True from the first workflow task after a reset. The patch's marker records which task that was. */
export function wasReset(): boolean {
  const { runId, originalExecutionRunId } = workflowInfo();
  return runId !== originalExecutionRunId && patched('reset-drops-force');
}
