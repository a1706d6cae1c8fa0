import { FORCE_SIGNAL, type ForceSignal } from '../contract/messages.ts';
import { force } from '../contract/names.ts';
import { isOpen } from '../contract/report.ts';
import { InputError, RefusedError, validate } from '../util/errors.ts';
import { isRunning } from '../work/find-work.ts';
import { operator } from './options.ts';
import type { ExitCode } from './output.ts';
import { asPending, confirmSignals, performAll, type SelectOptions, withSelection } from './selection.ts';

/** A rollback has nothing of its own to force: its detaches and deletes are found under the same names. */
const CONSEQUENCE: Record<string, string> = {
  detachInstance: 'Whatever still has it open gets I/O errors, and writes that cannot be flushed are lost.',
  deleteVmaxVolume: 'Its own copy is abandoned. A link that another volume needs is still waited for.',
};

export function run(what: string, options: SelectOptions & { reason: string }): Promise<ExitCode> {
  const consent = validate(force, { reason: options.reason, by: operator().by }, '--reason');
  return withSelection(what, options, async (client, works) => {
    const plans = works.filter(isRunning).flatMap(({ workflowId, workflowType, host, selected }) => {
      const consequence = CONSEQUENCE[workflowType];
      const held = consequence ? selected.filter(isOpen).filter(({ state }) => state !== 'running') : [];
      return held.map((item) => {
        const { subject } = item;
        const plan = { workflowId, host, subject, action: 'forced' as const, note: `${subject}: ${consequence}` };
        if (options.dryRun || !('blocker' in item) || item.blocker.code !== 'no-worker') return plan;
        return asPending({ ...plan, note: `${plan.note}\nIt takes effect only once a host worker runs on ${host}.` });
      });
    });
    if (plans.length === 0) throw new RefusedError(`no detach or delete of ${what} is blocked or waiting`);
    if (new Set(plans.map(({ host }) => host)).size > 1) {
      const ids = [...new Set(plans.map(({ workflowId }) => workflowId))];
      throw new InputError(`${what} is held up in more than one place. Name one: ${ids.join(', ')}`);
    }
    // One signal a volume: consent covers what is held up now, not a volume that blocks later.
    const actions = await performAll(plans, options, ({ workflowId, subject }) =>
      client.workflow.getHandle(workflowId).signal<[ForceSignal]>(FORCE_SIGNAL, { ...consent, volume: subject }),
    );
    return confirmSignals(client, options, actions, '');
  });
}
