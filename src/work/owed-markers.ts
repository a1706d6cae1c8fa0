// Stores that an item is owed, for longer than Temporal keeps a history, and that it has been dismissed.
import type { Client } from '@temporalio/client';
import type { SearchAttributePair } from '@temporalio/common';
import pLimit from 'p-limit';
import { literal } from '../contract/markdown.ts';
import { ATTRIBUTES } from '../contract/messages.ts';
import type { Force } from '../contract/report.ts';
import { CALLS_AT_ONCE } from './connection.ts';
import { endMarker, startMarker } from './markers.ts';
import { type Owed, readOwed } from './owed.ts';

const markerOf = ({ key }: Owed): string => `owed:${key}`;

/** Gives a marker to each item that has been owed for `afterMs`, and ends the markers of those that no longer are. */
export async function keepOwed(client: Client, afterMs: number): Promise<void> {
  const { owed, kept } = await readOwed(client);
  const [owedKeys, keptKeys] = [owed, kept].map((items) => new Set(items.map(({ key }) => key)));
  const isDue = ({ key, open, since }: Owed): boolean => !open && !keptKeys?.has(key) && Date.now() - since >= afterMs;
  const limit = pLimit(CALLS_AT_ONCE);
  await limit.map(owed.filter(isDue), (item) =>
    startMarker(client, 'owedItem', {
      workflowId: markerOf(item),
      staticSummary: `${item.kind}: ${literal(item.subject)} needs a person. See \`unmoor status\``,
      memo: { item },
      typedSearchAttributes: attributesOf(item),
    }),
  );
  const settled = kept.filter(({ key }) => !owedKeys?.has(key));
  await limit.map(settled, (item) => endMarker(client, markerOf(item), 'settled'));
}

/** The dismissal ends after the item's own workflow, so Temporal keeps it for longer. */
export async function dismiss(client: Client, item: Owed, { by, reason }: Force): Promise<void> {
  const workflowId = `dismissal:${item.key}`;
  const why = `dismissed by ${by}: ${reason}`;
  await startMarker(client, 'dismissal', {
    workflowId,
    staticSummary: `${item.kind}: ${literal(item.subject)} was dismissed`,
    memo: { item, by, reason },
    typedSearchAttributes: attributesOf(item),
  });
  await endMarker(client, item.open && item.kind === 'operation' ? item.workflowId : markerOf(item), why);
  await endMarker(client, workflowId, why);
}

function attributesOf({ host }: Owed): SearchAttributePair[] {
  return host ? [{ key: ATTRIBUTES.host, value: host }] : [];
}
