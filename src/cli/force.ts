import { FORCE_SIGNAL, type ForceSignal } from '../contract/messages.ts';
import { isOpen } from '../contract/report.ts';
import { InputError, RefusedError } from '../util/errors.ts';
import { type FoundWork, isRunning } from '../work/find-work.ts';
import { consentOf } from './options.ts';
import type { ExitCode } from './output.ts';
import {
  asPending,
  confirmSignals,
  performAll,
  type SelectOptions,
  type WorkAction,
  withSelection,
} from './selection.ts';

/** A rollback has nothing of its own to force: its detaches and deletes are found under the same names. */
const CONSEQUENCE: Record<string, string> = {
  detachInstance: 'Whatever still has it open gets I/O errors, and writes that cannot be flushed are lost.',
  deleteVmaxVolume: 'Its own copy is abandoned. A link that another volume needs is still waited for.',
};

interface ForcePlan extends WorkAction {
  host?: string;
  subject: string;
}

export function run(what: string, options: SelectOptions & { reason: string }): Promise<ExitCode> {
  const consent = consentOf(options.reason);
  return withSelection(what, options, async (client, works) => {
    const plans = works.filter(isRunning).flatMap((work) => plansFor(work, options));
    if (plans.length === 0) throw new RefusedError(`no detach or delete of ${what} is blocked or waiting`);
    if (new Set(plans.map(({ host }) => host)).size > 1) {
      const ids = [...new Set(plans.map(({ workflowId }) => workflowId))];
      throw new InputError(`${what} is blocked or waiting in more than one place. Name one: ${ids.join(', ')}`);
    }
    // One signal a volume: consent covers what is blocked or waiting now, not a volume that blocks later.
    const actions = await performAll(plans, options, ({ workflowId, subject }) =>
      client.workflow.getHandle(workflowId).signal<[ForceSignal]>(FORCE_SIGNAL, { ...consent, volume: subject }),
    );
    return confirmSignals(client, options, actions, '');
  }).catch(async (error: unknown) => {
    const { blockedOnDisk, forceHere } = await import('./force-here.ts');
    return forceHere(error, options, () => blockedOnDisk(what, options, consent));
  });
}

/** One plan for each selected volume that is blocked or waiting. */
function plansFor({ workflowId, workflowType, host, selected }: FoundWork, { dryRun }: SelectOptions): ForcePlan[] {
  const consequence = CONSEQUENCE[workflowType];
  if (!consequence) return [];
  const forceable = selected.filter(isOpen).filter((item) => item.state !== 'running');
  return forceable.map(({ subject, blocker }) => {
    const plan: ForcePlan = { workflowId, host, subject, action: 'forced', note: `${subject}: ${consequence}` };
    if (dryRun || blocker.code !== 'no-worker') return plan;
    return asPending({ ...plan, note: `${plan.note}\nIt takes effect only once a host worker runs on ${host}.` });
  });
}
