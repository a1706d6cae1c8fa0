// How a rollback hands work to a detach or a delete, and shows their troubles as its own.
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
import type { RollbackActivities, Sighting } from '../activities/openstack-rollback.ts';
import type { Blocker, Ending, Item } from '../src/report.ts';
import { RETRY_SIGNAL } from './messages.ts';
import { type Place, UNTIL_IT_PASSES } from './openstack-steps.ts';
import { startOptions, type WorkRequest } from './request.ts';

const { watchWork } = proxyActivities<RollbackActivities>({ ...UNTIL_IT_PASSES, startToCloseTimeout: '1d' });

interface Followed {
  workflowId: string;
  /** The rollback started it, rather than joined it. */
  ours: boolean;
}

export type Finished = Item & Exclude<Ending, { state: 'cancelled' }>;

/**
 * Starts the work, or joins it if it is open as `joining` or under its own id, and follows it to its end.
 * Work on a host ends early once Nova has that host forced down.
 */
export async function delegate(
  { tracker, subject, origin }: Place,
  step: string,
  request: WorkRequest,
  joining?: string,
): Promise<Finished | 'host-down'> {
  tracker.show({ subject, state: 'running', step });
  let work = joining ? { workflowId: joining, ours: false } : await start(request);
  let seen: string | undefined = 'running';
  let retried = false;
  const watch = (): Promise<Sighting> =>
    watchWork({ format: 1, origin, workflowId: work.workflowId, seen, host: request.host, quietMs: quietMs() });
  for (;;) {
    const sighting = await tracker.park(watch).catch(async (error: unknown) => {
      // Temporal drops a child's cancellation if the parent closes first, so it is waited for.
      if (work.ours && isCancellation(error)) await tell(work, (handle) => handle.cancel());
      throw error;
    });
    if (sighting === 'host-down') return sighting;
    if (sighting === undefined) {
      await tell(work, (handle) => handle.signal(RETRY_SIGNAL));
      [seen, retried] = [undefined, true];
      continue;
    }
    const { item } = sighting;
    seen = sighting.mark;
    if (item.state === 'cancelled' && retried) {
      tracker.show({ subject, state: 'running', step });
      [work, seen] = [await start(request), 'running'];
    } else if (item.state === 'cancelled') {
      tracker.show({ subject, state: 'blocked', step, blocker: stopped(work.workflowId, request.host) });
    } else if ('step' in item) {
      tracker.show({ ...item, subject, step });
    } else {
      tracker.show({ subject, state: 'running', step });
      return item;
    }
    retried = false;
  }
}

/** The child outlives a reset or termination of the rollback, whose next run joins it. */
async function start(request: WorkRequest): Promise<Followed> {
  const { workflowType, workflowId } = request;
  if (CancellationScope.current().consideredCancelled) throw new CancelledFailure('the rollback was cancelled');
  const options = { ...startOptions(request), parentClosePolicy: ParentClosePolicy.ABANDON };
  try {
    await CancellationScope.nonCancellable(() => startChild(workflowType, options));
    return { workflowId, ours: true };
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return { workflowId, ours: false };
    throw error;
  }
}

/** A failure means that the workflow has ended, which the next look shows. */
function tell({ workflowId }: Followed, send: (handle: ExternalWorkflowHandle) => Promise<void>): Promise<void> {
  return CancellationScope.nonCancellable(() => send(getExternalWorkflowHandle(workflowId))).catch(() => undefined);
}

/** A child that changes its story for days must not fill the rollback's history, which has a hard limit. */
function quietMs(): number {
  return workflowInfo().historyLength > 10_000 ? 6 * 3_600_000 : 0;
}

function stopped(workflowId: string, host: string | undefined): Blocker {
  const skip = host ? ` If the host is dead for good: openstack compute service set --down ${host} nova-compute` : '';
  return {
    code: 'step-cancelled',
    message: `${workflowId} was stopped before it finished`,
    next: `To start it again: unmoor retry ${workflowInfo().workflowId}.${skip}`,
  };
}
