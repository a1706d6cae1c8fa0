import type { Client } from '@temporalio/client';
import { isOpen } from '../report.ts';
import { type FoundWork, isRunning } from '../service/find-work.ts';
import { describeWork } from '../service/work.ts';
import { EXIT, type ExitCode } from './output.ts';
import { type Action, performAll, printActions, type SelectOptions, withSelection } from './selection.ts';

const CLOSE_WITHIN_MS = 15_000;

const LEFT_BEHIND: Record<string, string> = {
  detachInstance: 'What it had not yet removed stays on the host',
  deleteVmaxVolume: 'The device stays behind on the array and keeps its space, even if Cinder has forgotten it',
  rollbackInstance: 'What it had not yet unmapped or deleted stays as it is',
};

export function run(what: string | undefined, options: SelectOptions): Promise<ExitCode> {
  return withSelection(what, options, async (client, works) => {
    // A dead host's detaches are ended so that its rollbacks can go on without it.
    const meant = ({ workflowType }: FoundWork): boolean =>
      what !== undefined || options.all === true || workflowType === 'detachInstance';
    const plans = works.filter((work) => isRunning(work) && meant(work)).map(plan);
    const requested = await performAll(plans, options, ({ workflowId }) =>
      client.workflow.getHandle(workflowId).cancel(),
    );
    const actions = options.dryRun ? requested : await Promise.all(requested.map((each) => confirm(client, each)));
    printActions(options, actions, 'Nothing is open.');
    return actions.some(({ action }) => action === 'cancelling') ? EXIT.waiting : EXIT.done;
  });
}

function plan({ workflowId, workflowType, items }: FoundWork): Action {
  const volumes = items.filter(isOpen).map(({ subject }) => subject);
  const note = `${LEFT_BEHIND[workflowType]}: ${volumes.join(', ')}. To resume: unmoor retry ${workflowId}`;
  return { workflowId, action: 'cancelled', note };
}

/** A cancellation is only a request, which a control worker carries out. */
async function confirm(client: Client, requested: Action): Promise<Action> {
  const { workflowId } = requested;
  const ending = client.withDeadline(Date.now() + CLOSE_WITHIN_MS, () =>
    client.workflow.getHandle(workflowId).result(),
  );
  await ending.catch(() => undefined);
  const { status, unattended } = await describeWork(client, workflowId);
  if (status === 'COMPLETED') return { workflowId, action: 'ended', note: 'It finished first.' };
  if (status !== 'RUNNING') return requested;
  const until = unattended ? 'a control worker runs' : 'its step in flight ends';
  return { workflowId, action: 'cancelling', note: `It stops once ${until}. ${requested.note}` };
}
