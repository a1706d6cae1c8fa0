import { blockedFirst, explain, type Item } from '../src/report.ts';

/** Temporal keeps 20 kB of details. */
const MOST_ITEMS = 20;

/** Names from hosts and users go in a code span, where Markdown, HTML and links are inert. */
export function literal(text: string): string {
  return `\`${text.replace(/[`\p{Cc}\p{Cf}]/gu, ' ').slice(0, 400)}\``;
}

/** The Web UI's "current details": each volume's state in plain words, those that need a person first. */
export function describeItems(items: Item[]): string {
  const paragraphs = blockedFirst(items)
    .slice(0, MOST_ITEMS)
    .map((item) => {
      const step = 'step' in item && item.state !== 'running' ? ` at ${item.step}` : '';
      const line = `Volume ${literal(item.subject)} is **${item.state}**${step}: ${literal(explain(item))}`;
      return 'blocker' in item ? `${line}\n\nNext: ${literal(item.blocker.next)}` : line;
    });
  if (items.length > MOST_ITEMS) paragraphs.push(`\`unmoor status\` lists the other ${items.length - MOST_ITEMS}.`);
  return paragraphs.join('\n\n');
}
