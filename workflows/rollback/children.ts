// How a rollback hands work to a detach or a delete, and shows their blockers as its own.
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  CancellationScope,
  CancelledFailure,
  type ExternalWorkflowHandle,
  getExternalWorkflowHandle,
  isCancellation,
  ParentClosePolicy,
  proxyActivities,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import type { ChildStatus } from '../../activities/openstack/child-watch.ts';
import type { RollbackActivities } from '../../activities/openstack/rollback.ts';
import { RETRY_SIGNAL } from '../../src/contract/messages.ts';
import type { Blocker, Ending, Item } from '../../src/contract/report.ts';
import { startOptions, type WorkRequest } from '../../src/contract/request.ts';
import { type StepScope, UNTIL_IT_PASSES } from '../shared/openstack-steps.ts';

const { watchWork } = proxyActivities<RollbackActivities>({
  ...UNTIL_IT_PASSES,
  startToCloseTimeout: '1d',
  summary: 'Follow the detach or delete',
});

interface ChildWork {
  workflowId: string;
  /** The rollback started it, rather than joined it. */
  ours: boolean;
}

/** Where a volume's current detach or delete stands. It outlasts a continue-as-new. */
export interface Delegation {
  starting?: boolean;
  work?: ChildWork;
  /** An operator has sent `retry` since the work's status was last read. */
  retried?: boolean;
}

type Delegator = StepScope & { progress: { delegation: Delegation } };

export type Finished = Item & Exclude<Ending, { state: 'cancelled' }>;

/**
 * Starts the work, or joins it if it is open as `joining` or under its own id, and follows it to its end.
 * Work on a host ends early once Nova has that host forced down.
 */
export async function delegate(
  { tracker, subject, origin, progress }: Delegator,
  step: string,
  request: WorkRequest,
  joining?: string,
): Promise<Finished | 'host-down'> {
  const { delegation } = progress;
  let seen = delegation.work ? undefined : 'running';
  if (!delegation.work) {
    tracker.show({ subject, state: 'running', step });
    delegation.work = joining ? { workflowId: joining, ours: false } : await start(request, delegation);
  }
  for (;;) {
    const work: ChildWork = delegation.work;
    const watch = (): Promise<ChildStatus> =>
      watchWork({ format: 1, origin, workflowId: work.workflowId, seen, host: request.host });
    const status = await tracker.waitOnBlocker({ subjects: [subject], watch }).catch(async (error: unknown) => {
      // Temporal drops a child's cancellation if the parent closes first, so it is waited for.
      if (work.ours && isCancellation(error)) await tell(work, (handle) => handle.cancel());
      throw error;
    });
    if (status === 'host-down') {
      progress.delegation = {};
      return status;
    }
    if (status === undefined) {
      seen = undefined;
      delegation.retried = true;
      await tell(work, (handle) => handle.signal(RETRY_SIGNAL));
      continue;
    }
    const { item } = status;
    seen = status.mark;
    if (item.state === 'cancelled' && delegation.retried) {
      tracker.show({ subject, state: 'running', step });
      delegation.work = await start(request, delegation);
      seen = 'running';
    } else if (item.state === 'cancelled') {
      tracker.show({ subject, state: 'blocked', step, blocker: stopped(work.workflowId, request.host) });
    } else if ('step' in item) {
      tracker.show({ ...item, subject, step });
    } else {
      tracker.show({ subject, state: 'running', step });
      progress.delegation = {};
      return item;
    }
    delegation.retried = false;
  }
}

/** The child outlives a reset or termination of the rollback, whose next run joins it. */
async function start(request: WorkRequest, delegation: Delegation): Promise<ChildWork> {
  const { workflowType, workflowId } = request;
  if (CancellationScope.current().consideredCancelled) throw new CancelledFailure('the rollback was cancelled');
  const options = { ...startOptions(request), parentClosePolicy: ParentClosePolicy.ABANDON };
  const startedByLastRun = delegation.starting === true;
  delegation.starting = true;
  try {
    await CancellationScope.nonCancellable(() => startChild(workflowType, options));
    return { workflowId, ours: true };
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return { workflowId, ours: startedByLastRun };
    throw error;
  } finally {
    delegation.starting = false;
  }
}

/** A failure means that the workflow has ended, which the next look shows. */
function tell({ workflowId }: ChildWork, send: (handle: ExternalWorkflowHandle) => Promise<void>): Promise<void> {
  return CancellationScope.nonCancellable(() => send(getExternalWorkflowHandle(workflowId))).catch(() => undefined);
}

function stopped(workflowId: string, host: string | undefined): Blocker {
  const skip = host ? ` If the host is dead for good: openstack compute service set --down ${host} nova-compute` : '';
  return {
    code: 'step-cancelled',
    message: `${workflowId} was stopped before it finished`,
    next: `To start it again: unmoor retry ${workflowInfo().workflowId}.${skip}`,
  };
}
