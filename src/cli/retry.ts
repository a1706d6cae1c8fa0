import { RETRY_SIGNAL } from '../contract/messages.ts';
import { explain } from '../contract/report.ts';
import { RefusedError } from '../util/errors.ts';
import { isRunning } from '../work/find-work.ts';
import { resumable, resume } from '../work/resume.ts';
import { exitOf } from './follow.ts';
import { operator } from './options.ts';
import { EXIT, type ExitCode } from './output.ts';
import { confirmSignals, performAll, type SelectOptions, withSelection } from './selection.ts';

export function run(what: string | undefined, options: SelectOptions): Promise<ExitCode> {
  return withSelection(what, options, async (client, works) => {
    const open = works.filter(isRunning);
    // Someone chose to stop that work, so only its name brings it back.
    const chosen = open.length > 0 || what === undefined ? open : resumable(works);
    const refused = works[0]?.selected.find((item) => exitOf(item) === EXIT.refused);
    if (what !== undefined && chosen.length === 0 && refused) {
      throw new RefusedError(`${works[0]?.workflowId} ended as ${refused.state}, so ask afresh: ${explain(refused)}`);
    }
    const plans = chosen.map((work) => ({
      work,
      workflowId: work.workflowId,
      action: isRunning(work) ? ('retried' as const) : ('resumed' as const),
    }));
    const actions = await performAll(plans, options, ({ work }) =>
      isRunning(work)
        ? client.workflow.getHandle(work.workflowId).signal(RETRY_SIGNAL)
        : resume(client, work, operator()),
    );
    return confirmSignals(client, options, actions, what === undefined ? 'Nothing is open.' : 'That work is done.');
  });
}
