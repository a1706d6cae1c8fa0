import { literal } from '../../src/contract/markdown.ts';
import { blockedFirst, forceNote, type Item, type Status, situationOf } from '../../src/contract/report.ts';

/** Temporal keeps 20 kB of details. */
const MOST_ITEMS = 15;

/** The Web UI's "current details": each volume's state in plain words, those that need a person first. */
export function describeStatus({ items, notice }: Status): string {
  const paragraphs = blockedFirst(items).slice(0, MOST_ITEMS).flatMap(describeItem);
  if (notice) paragraphs.unshift(`**Notice:** ${literal(notice)}`);
  if (items.length > MOST_ITEMS) paragraphs.push(`\`unmoor status\` lists the other ${items.length - MOST_ITEMS}.`);
  return paragraphs.join('\n\n');
}

function describeItem(item: Item): string[] {
  const step = 'step' in item && item.state !== 'running' ? ` at ${item.step}` : '';
  const paragraphs = [`Volume ${literal(item.subject)} is **${item.state}**${step}: ${literal(situationOf(item))}`];
  if (item.forced) paragraphs.push(`**Force:** ${literal(forceNote(item, item.forced))}`);
  if ('blocker' in item) paragraphs.push(`Next: ${literal(item.blocker.next)}`);
  return paragraphs;
}
