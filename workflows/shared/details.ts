// What the Web UI shows of a workflow, in plain words.
import { literal } from '../../src/contract/markdown.ts';
import {
  blockedFirst,
  clockTime,
  forceNote,
  type Item,
  isOpen,
  type Status,
  situationOf,
} from '../../src/contract/report.ts';

/** Temporal keeps 20 kB of details. */
const MOST_ITEMS = 15;
/** Temporal refuses a row's summary of over 400 bytes. */
const MOST_ROW_CHARACTERS = 250;

/** What only the details say of a volume, so that a change of it costs no history. */
export interface Aside {
  /** When its blocker was last met. */
  triedAt?: number;
  /** How far the array has got. */
  progress?: string;
  /** Its steps, in order. */
  runbook?: string[];
}

/** The "current details": each volume's state, those that need a person first. */
export function describeStatus({ items, notice }: Status, asides: Map<string, Aside>, blockedSince?: number): string {
  const shown = blockedFirst(items).slice(0, MOST_ITEMS);
  const paragraphs = shown.flatMap((item) => describeItem(item, asides.get(item.subject) ?? {}));
  if (blockedSince) paragraphs.unshift(`Blocked since ${clockTime(blockedSince)} UTC.`);
  if (notice) paragraphs.unshift(`**Notice:** ${literal(notice)}`);
  if (items.length > MOST_ITEMS) paragraphs.push(`\`unmoor status\` lists the other ${items.length - MOST_ITEMS}.`);
  return paragraphs.join('\n\n');
}

function describeItem(item: Item, { triedAt, progress, runbook = [] }: Aside): string[] {
  const step = 'step' in item && item.state !== 'running' ? ` at ${item.step}` : '';
  const paragraphs = [`Volume ${literal(item.subject)} is **${item.state}**${step}: ${literal(situationOf(item))}`];
  if (isOpen(item) && progress) paragraphs.push(`**Progress:** ${literal(progress)}`);
  if (item.forced) paragraphs.push(`**Force:** ${literal(forceNote(item, item.forced))}`);
  if ('blocker' in item) paragraphs.push(`Next: ${literal(item.blocker.next)}`);
  if (item.state === 'blocked' && triedAt) paragraphs.push(`Last tried ${clockTime(triedAt)} UTC.`);
  const at = isOpen(item) ? runbook.indexOf(item.step) : -1;
  const listed = (steps: string[]): string => steps.join(', ') || 'none';
  if (at >= 0)
    paragraphs.push(`Steps done: ${listed(runbook.slice(0, at))}. To come: ${listed(runbook.slice(at + 1))}.`);
  return paragraphs;
}

/** A row of the timeline, which is the first screen. */
export function rowSummary(label: string, text: string): string {
  const plain = text.replace(/[^ -~]|`/g, '?');
  return `${label}: ${literal(plain.length > MOST_ROW_CHARACTERS ? `${plain.slice(0, MOST_ROW_CHARACTERS)}...` : plain)}`;
}
