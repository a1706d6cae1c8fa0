import { RETRY_SIGNAL } from '../contract/messages.ts';
import { explain } from '../contract/report.ts';
import { RefusedError } from '../util/errors.ts';
import { type FoundWork, isRunning } from '../work/find-work.ts';
import { resumable, resume } from '../work/resume.ts';
import { exitOf } from './follow.ts';
import { operator } from './options.ts';
import { EXIT, type ExitCode } from './output.ts';
import { confirmSignals, performAll, type SelectOptions, withSelection } from './selection.ts';

export function run(what: string | undefined, options: SelectOptions): Promise<ExitCode> {
  return withSelection(what, options, async (client, works) => {
    const open = works.filter(isRunning);
    // Stopped work is resumed only by name, never by --host or --all: someone chose to stop it.
    const resuming = what !== undefined && open.length === 0;
    const chosen = resuming ? resumable(works) : open;
    const [latest] = works;
    if (resuming && chosen.length === 0 && latest) rejectIfRefused(latest);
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

/** Work that was refused or superseded has ended for good, and must not be reported as done. */
function rejectIfRefused({ workflowId, selected }: FoundWork): void {
  const item = selected.find((each) => exitOf(each) === EXIT.refused);
  if (item) throw new RefusedError(`${workflowId} ended as ${item.state}, so it needs a new request: ${explain(item)}`);
}
