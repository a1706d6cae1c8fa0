// What is a host's own: its task queue, and the workflows whose ids have its name.
import { z } from 'zod';
import { hostQueue } from '../contract/messages.ts';
import { quoted, Refusal } from './refusal.ts';

/** How the ids of the workflows that a host may start begin, by type. The host's name comes next. */
export const ID_KINDS = {
  detachInstance: ['detach', 'sweep'],
  planDetach: ['plan', 'doctor'],
  finishNovaOperation: ['finish'],
};

const ALL_KINDS = Object.values(ID_KINDS).flat();
/** The longest `by` that a step accepts. */
const MOST_BY = 300;

export const shortText = z.string().max(1000).optional();

export const execution = z.object({ workflowId: z.string(), runId: shortText });

/** A host's name has no colon, so compute-1 never matches compute-10. */
export function isOwnWorkflow(host: string, workflowId: string, kinds: string[] = ALL_KINDS): boolean {
  return kinds.some((kind) => workflowId.startsWith(`${kind}:${host}:`));
}

export function requireOwnWorkflow(host: string, workflowId: string, kinds?: string[]): void {
  if (isOwnWorkflow(host, workflowId, kinds)) return;
  throw new Refusal(`${quoted(workflowId)} is not one of that host's own detaches. Run this on a controller.`);
}

export function requireOwnQueue(host: string, queue: string): void {
  if (queue === hostQueue(host)) return;
  throw new Refusal(
    `the task queue ${quoted(queue)} is not that host's own. A host's certificate must have its name in Nova.`,
  );
}

/** A host can claim to speak for anyone, so what it claims always ends with the name in its certificate. */
export function vouched(host: string, claimed = ''): string {
  const suffix = ` [from ${host}]`;
  const claim = claimed.endsWith(suffix) ? claimed.slice(0, -suffix.length) : claimed;
  return (claim.slice(0, MOST_BY - suffix.length) + suffix).trimStart();
}
