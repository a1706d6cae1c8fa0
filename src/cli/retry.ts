import { RETRY_SIGNAL } from '../contract/messages.ts';
import { explain } from '../contract/report.ts';
import { RefusedError } from '../util/errors.ts';
import { type FoundWork, isFinish, isRunning } from '../work/find-work.ts';
import { resumable, resume } from '../work/resume.ts';
import { exitOf } from './follow.ts';
import { operator } from './options.ts';
import { EXIT, type ExitCode } from './output.ts';
import { confirmSignals, performAll, type SelectOptions, withSelection } from './selection.ts';

export function run(what: string | undefined, options: SelectOptions): Promise<ExitCode> {
  return withSelection(what, options, async (client, works) => {
    // Nova's operation stays open beside its detach, and must not keep that from being resumed.
    const groups = [works.filter((work) => !isFinish(work)), works.filter(isFinish)];
    const chosen = groups.flatMap((group) => choose(group, what !== undefined));
    const [latest] = groups.flat();
    if (what !== undefined && chosen.length === 0 && latest) rejectIfRefused(latest);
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

/** Stopped work is resumed only by name, never by --host or --all: someone chose to stop it. */
function choose(works: FoundWork[], isNamed: boolean): FoundWork[] {
  const open = works.filter(isRunning);
  return isNamed && open.length === 0 ? resumable(works) : open;
}

/** Work that was refused or superseded has ended for good, and must not be reported as done. */
function rejectIfRefused({ workflowId, selected }: FoundWork): void {
  const item = selected.find((each) => exitOf(each) === EXIT.refused);
  if (item) throw new RefusedError(`${workflowId} ended as ${item.state}, so it needs a new request: ${explain(item)}`);
}
