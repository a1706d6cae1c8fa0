// How a detach runs its steps: each is an activity on the host's own task queue.
import type { Duration } from '@temporalio/common';
import {
  ActivityCancellationType,
  type ActivityOptions,
  ApplicationFailure,
  rootCause,
  scheduleActivity,
} from '@temporalio/workflow';
import type { HostActivities } from '../../activities/host/steps.ts';
import type { Job } from '../../src/contract/job.ts';
import { HEARTBEAT_TIMEOUT, hostQueue } from '../../src/contract/messages.ts';
import type { Blocker, Item } from '../../src/contract/report.ts';
import { rowSummary } from '../shared/details.ts';
import { timedOut } from '../shared/failures.ts';
import { isReplaying01 } from '../shared/replay-0.1.ts';
import type { Tracker } from '../shared/tracker.ts';

export type HostSteps = Omit<HostActivities, 'ping'>;
type Name = keyof HostSteps;

/** A step that meets a blocker still completes, and shows as green. So no label says that anything has been removed. */
const LABELS: Record<Name, string> = {
  findVolumes: "Find the instance's volumes",
  inspect: 'Pin each WWID',
  flush: 'Try to write back, and to remove the map',
  verify: 'Confirm that the map is gone',
  removePaths: 'Try to delete the paths',
  logout: 'Try to log out of empty sessions',
  watch: 'Watch the blocker',
  watchMany: 'Watch the blockers',
  listVolumes: "Find the instance's volumes",
  plan: 'Plan, changing nothing',
};

const WORKER_WITHIN = '5s';
/** A worker that takes every attempt but misses each heartbeat is starved of CPU, and needs longer. */
const OVERLOADED_HEARTBEAT = '1m';

interface Destination {
  host: string;
  acceptedAt?: number;
}

/** While the host has no worker, the volumes say so, and each step waits for one. */
export function hostSteps({ host, acceptedAt }: Destination, tracker: Tracker, mustStop: () => boolean): HostSteps {
  let heartbeatTimeout: Duration = HEARTBEAT_TIMEOUT;
  return stepsThrough(async (name, job) => {
    for (;;) {
      try {
        return await scheduleActivity(name, [{ ...job, acceptedAt }], optionsFor(name, job, host, heartbeatTimeout));
      } catch (error) {
        if (timedOut(error, 'HEARTBEAT') && heartbeatTimeout !== OVERLOADED_HEARTBEAT) {
          heartbeatTimeout = OVERLOADED_HEARTBEAT;
          continue;
        }
        if (!timedOut(error, 'SCHEDULE_TO_START')) throw error;
        // A worker that keeps coming and going would fill the history.
        if (mustStop() && !isReplaying01()) throw error;
      }
      const mine = new Set(job.tasks.map(({ subject }) => subject));
      const before = tracker.items.filter(({ subject }) => mine.size === 0 || mine.has(subject));
      tracker.show(
        ...before.map(
          ({ subject, wwid }): Item => ({ subject, wwid, state: 'blocked', step: name, blocker: noWorker(host) }),
        ),
      );
      await scheduleActivity('ping', [], {
        taskQueue: hostQueue(host),
        startToCloseTimeout: '10s',
        summary: 'Wait for the host worker',
      });
      tracker.show(...before);
    }
  });
}

/** For a dry run: a step that fails, or finds no worker, fails the workflow. */
export function readOnlySteps({ host, acceptedAt }: Destination): Pick<HostSteps, 'listVolumes' | 'plan'> {
  return stepsThrough((name, job) =>
    scheduleActivity(name, [{ ...job, acceptedAt }], optionsFor(name, job, host, OVERLOADED_HEARTBEAT)).catch(
      (error: unknown) => {
        throw ApplicationFailure.nonRetryable(
          timedOut(error, 'SCHEDULE_TO_START') ? noWorker(host).message : rootCause(error),
        );
      },
    ),
  );
}

function stepsThrough(run: (name: Name, job: Job) => Promise<unknown>): HostSteps {
  const names = Object.keys(LABELS) as Name[];
  return Object.fromEntries(names.map((name) => [name, (job: Job) => run(name, job)])) as unknown as HostSteps;
}

function summaryOf(name: Name, job: Job & { blocker?: { message: string }; told?: { message: string }[] }): string {
  const blocker = job.blocker ?? job.told?.[0];
  return blocker ? rowSummary('Blocker', blocker.message) : LABELS[name];
}

function optionsFor(name: Name, job: Job, host: string, heartbeatTimeout: Duration): ActivityOptions {
  const watching = name === 'watch' || name === 'watchMany';
  return {
    taskQueue: hostQueue(host),
    summary: summaryOf(name, job),
    scheduleToStartTimeout: WORKER_WITHIN,
    startToCloseTimeout: watching ? '7h' : '10m',
    heartbeatTimeout,
    retry: { initialInterval: '50ms', maximumAttempts: 3 },
    // A cancelled detach has ended only when no step of it is still removing something.
    cancellationType: watching
      ? ActivityCancellationType.TRY_CANCEL
      : ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
  };
}

function noWorker(host: string): Blocker {
  return {
    code: 'no-worker',
    message: `no unmoor worker is running on host ${host}`,
    next: `Start "unmoor serve host" there. Retrying automatically. If the host is gone for good or misspelt: unmoor cancel --host ${host}`,
  };
}
