// A host's listings show only its own detaches.
import { z } from 'zod';
import { ATTRIBUTES } from '../contract/messages.ts';
import { validate } from '../util/errors.ts';
import { ID_KINDS, isOwnWorkflow } from './own-work.ts';
import { bytes } from './payloads.ts';
import { Refusal } from './refusal.ts';
import type { Rule } from './rules.ts';

/** No backslash, so Temporal's parser and this one agree on where a string ends. */
const STRING = /'[ -&(-[\]-~]*'/g;
/** Outside strings, nothing that could start a comment or another kind of quote. */
const PLAIN = /^[\w ,=!<>()]*$/;

/** `unmoor queue` asks this, and would report an empty answer as an empty queue. */
const FOR_DELETES = /^\(*WorkflowType = 'deleteVmaxVolume'/;

/** It may also see, but not change, the markers of what it owes. */
const LISTED_KINDS = [...Object.values(ID_KINDS).flat(), 'owed', 'dismissal'];

const listing = z.object({
  query: z.string().max(4000).default(''),
  pageSize: z.int().optional(),
  // It is only a place in the order of the results.
  nextPageToken: bytes.optional(),
});

export const ownListing: Rule = {
  spends: 'listings',
  request(fields, { name }) {
    const asked = validate(listing, fields, 'the request');
    if (FOR_DELETES.test(asked.query)) throw new Refusal('a host may not list deletes. Run this on a controller.');
    return { ...asked, query: narrowedTo(name, asked.query) };
  },
  reply(reply: { executions: { execution?: { workflowId?: string } }[] }, { name }) {
    reply.executions = reply.executions.filter(({ execution }) =>
      isOwnWorkflow(name, execution?.workflowId ?? '', LISTED_KINDS),
    );
  },
};

export function narrowedTo(host: string, query: string): string {
  const onHost = `${ATTRIBUTES.host.name} = '${host}'`;
  if (!query.trim()) return onHost;
  const outsideStrings = query.replace(STRING, ' ');
  if (!PLAIN.test(outsideStrings) || !isBalanced(outsideStrings)) {
    throw new Refusal("a host's query may have only names, comparisons, 'plain strings' and matching brackets");
  }
  return `${onHost} AND (${query})`;
}

/** Otherwise `a) OR (b` would step out of the brackets that are put around it. */
function isBalanced(text: string): boolean {
  let depth = 0;
  for (const character of text) {
    if (character === '(') depth++;
    if (character === ')') depth--;
    if (depth < 0) return false;
  }
  return depth === 0;
}
