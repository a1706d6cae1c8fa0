import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { explain, type Item, isOpen } from '../contract/report.ts';
import { controlIsAbsent, NO_CONTROL } from '../work/control-presence.ts';
import { type FoundWork, isRunning } from '../work/find-work.ts';
import { cancelWork, describeWork } from '../work/work.ts';
import { consentOf } from './options.ts';
import type { ExitCode } from './output.ts';
import { performAll, printActions, type SelectOptions, type WorkAction, withSelection } from './selection.ts';

const CLOSE_WITHIN_MS = 15_000;

export function run(what: string | undefined, options: SelectOptions & { reason?: string }): Promise<ExitCode> {
  const reason = options.reason === undefined ? undefined : consentOf(options.reason).reason;
  return withSelection(what, options, async (client, works) => {
    // --host alone cancels only detaches, so that rollbacks can continue without a dead host.
    const isChosen = ({ workflowType }: FoundWork): boolean =>
      what !== undefined || options.all === true || workflowType === 'detachInstance';
    const plans = works.filter((work) => isRunning(work) && isChosen(work)).map(plan);
    const requested = await performAll(plans, options, ({ workflowId }) => cancelWork(client, workflowId, reason));
    const last = requested.at(-1);
    if (options.dryRun || !last) return printActions(options, requested, 'Nothing is open.');

    // A cancellation is only a request, which a control worker carries out.
    const noControl = await controlIsAbsent(client, last.workflowId);
    const deadline = noControl ? undefined : Date.now() + CLOSE_WITHIN_MS;
    const actions = await pLimit(16).map(requested, ({ workflowId }) => outcome(client, workflowId, deadline));
    return printActions(options, actions, '', noControl ? NO_CONTROL : undefined);
  });
}

/** What is left behind is known only once the workflow has stopped and reported it. */
function plan({ workflowId, items }: FoundWork): WorkAction {
  const volumes = items.filter(isOpen).map(({ subject }) => subject);
  return { workflowId, action: 'cancelled', note: `Unfinished: ${volumes.join(', ')}. What is done is not undone.` };
}

async function outcome(client: Client, workflowId: string, deadline: number | undefined): Promise<WorkAction> {
  if (deadline !== undefined && Date.now() < deadline) {
    await client.withDeadline(deadline, () => client.workflow.getHandle(workflowId).result()).catch(() => undefined);
  }
  const { status, items } = await describeWork(client, workflowId);
  if (status === 'RUNNING') {
    const until = deadline === undefined ? 'a control worker runs' : 'its current step ends';
    const note = `It stops once ${until}. To see what it leaves behind: unmoor status ${workflowId}`;
    return { workflowId, action: 'cancelling', note };
  }
  const lines = sentences(items);
  if (status === 'COMPLETED') return { workflowId, action: 'ended', note: ['It finished first.', ...lines].join('\n') };
  if (items.some(({ state }) => state === 'cancelled')) lines.push(`To resume: unmoor retry ${workflowId}`);
  return { workflowId, action: 'cancelled', note: lines.join('\n') };
}

/** Each of the workflow's messages once, with the volumes that it is about. */
function sentences(items: Item[]): string[] {
  const subjectsByMessage = new Map<string, string[]>();
  for (const item of items) {
    const message = explain(item);
    const subjects = subjectsByMessage.get(message) ?? [];
    subjectsByMessage.set(message, [...subjects, item.subject]);
  }
  return [...subjectsByMessage].map(([message, subjects]) => `${capitalized(message)} (${subjects.join(', ')})`);
}

function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
