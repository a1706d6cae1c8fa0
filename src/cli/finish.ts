import { FORCE_SIGNAL, type ForceSignal } from '../contract/messages.ts';
import { explain, isOpen } from '../contract/report.ts';
import { RefusedError } from '../util/errors.ts';
import { type FoundWork, isFinish, isRunning } from '../work/find-work.ts';
import { follow } from './follow.ts';
import { consentOf, type WorkOptions, waitLimitOf } from './options.ts';
import type { ExitCode } from './output.ts';
import { performAll, printActions, type WorkAction, withSelection } from './selection.ts';

/** An operator's word lifts these. */
const NEED_CONSENT = ['instance-changed', 'repeat-failed', 'detach-unfinished'];

export function run(what: string, options: WorkOptions & { reason?: string }): Promise<ExitCode> {
  const consent = consentOf(options.reason ?? 'unmoor finish');
  const waitLimit = waitLimitOf(options);
  return withSelection(what, options, async (client, works) => {
    const open = works.filter((work) => isFinish(work) && isRunning(work));
    if (open.length === 0) throw new RefusedError(`no operation of Nova's on ${what} is waiting to be repeated`);
    const plans = open.flatMap(planFor);
    if (plans.length === 0) throw new RefusedError(open.flatMap(whyNot).join('\n'));
    const actions = await performAll(plans, options, ({ workflowId }) =>
      client.workflow.getHandle(workflowId).signal<[ForceSignal]>(FORCE_SIGNAL, consent),
    );
    if (options.dryRun) return printActions(options, actions, '');
    const workflowIds = actions.map(({ workflowId }) => workflowId);
    return follow(client, workflowIds, { ...options, waitLimit });
  });
}

function planFor({ workflowId, items }: FoundWork): WorkAction[] {
  return items
    .filter((item) => item.state === 'blocked' && NEED_CONSENT.includes(item.blocker.code))
    .map((item) => ({ workflowId, action: 'repeated', note: `In spite of this: ${explain(item)}` }));
}

function whyNot({ items }: FoundWork): string[] {
  return items
    .filter(isOpen)
    .map((item) =>
      item.state === 'running' ? 'it is being repeated now' : `${explain(item)}. Next: ${item.blocker.next}`,
    );
}
