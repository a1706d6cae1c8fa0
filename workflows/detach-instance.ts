// detachInstance: the detach runbook, with each step an activity on the host's own task queue.
import type { Duration, TimeoutType } from '@temporalio/common';
import {
  ActivityCancellationType,
  ActivityFailure,
  type ActivityOptions,
  ApplicationFailure,
  rootCause,
  scheduleActivity,
  sleep,
  TimeoutFailure,
  workflowInfo,
} from '@temporalio/workflow';
import type { DetachSteps } from '../src/host/detach-steps.ts';
import type { Job } from '../src/host/job.ts';
import type { VolumePlan } from '../src/host/steps/plan.ts';
import type { VolumeRequest } from '../src/host/volume.ts';
import { type Blocker, type Force, type Item, isOpen, type Report } from '../src/report.ts';
import { detachVolumes, jobOf, tasksOf } from './detach-procedure.ts';
import { type DetachInput, subjectOf } from './detach-request.ts';
import { HEARTBEAT_TIMEOUT, hostQueue } from './messages.ts';
import { continueAsNewWithStatus, failedStep, Tracker } from './tracker.ts';

const LABELS = {
  findVolumes: "Find the instance's volumes",
  inspect: 'Pin each WWID',
  flush: 'Write back, and remove the map',
  verify: 'Confirm that the map is gone',
  removePaths: 'Delete the paths',
  logout: 'Log out of empty sessions',
  watch: 'Watch the blocker',
  listVolumes: "Find the instance's volumes",
  plan: 'Plan, changing nothing',
};

const WORKER_WITHIN = '5s';
/** A worker that misses its heartbeat attempt after attempt is not dead but starved of CPU. */
const OVERLOADED_HEARTBEAT = '1m';
const LONGEST_HISTORY = 1000;
/** Each run watches every volume that is held up, so a large request needs room for that. */
const EVENTS_PER_VOLUME = 30;

/** What a run that continued as new hands on. */
interface Carried {
  items: Item[];
  forces: Record<string, Force>;
}

export async function detachInstance(input: DetachInput, carried?: Carried): Promise<Report> {
  const { host, instance = '' } = input;
  const starting = (subject: string): Item => ({ subject, state: 'running', step: 'inspect' });
  const subjects = input.volumes.length > 0 ? input.volumes.map(subjectOf) : [instance];
  const tracker = new Tracker(carried?.items ?? subjects.map(starting), carried?.forces);

  let heartbeatTimeout: Duration = HEARTBEAT_TIMEOUT;

  /** While the host has no worker, the volumes say so, and the step waits for one. */
  const onHost =
    <Result>(name: keyof typeof LABELS) =>
    async (job: Job): Promise<Result> => {
      for (;;) {
        try {
          return await scheduleActivity<Result>(name, [job], optionsFor(name, host, heartbeatTimeout));
        } catch (error) {
          if (timedOut(error, 'HEARTBEAT') && heartbeatTimeout !== OVERLOADED_HEARTBEAT) {
            heartbeatTimeout = OVERLOADED_HEARTBEAT;
            continue;
          }
          if (!timedOut(error, 'SCHEDULE_TO_START')) throw error;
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
    };
  const steps: DetachSteps = {
    findVolumes: onHost('findVolumes'),
    inspect: onHost('inspect'),
    flush: onHost('flush'),
    verify: onHost('verify'),
    removePaths: onHost('removePaths'),
    logout: onHost('logout'),
    watch: onHost('watch'),
  };

  async function findVolumes(): Promise<VolumeRequest[]> {
    for (let failures = 1; ; failures++) {
      try {
        const found = await steps.findVolumes(jobOf(input, []));
        const message = `${host} has no SAN volume of this instance`;
        if (found.length > 0) tracker.replace(instance, found.map(subjectOf).map(starting));
        else tracker.show({ subject: instance, state: 'done', outcome: 'already-gone', message });
        return found;
      } catch (error) {
        tracker.show({ subject: instance, state: 'blocked', step: 'findVolumes', blocker: failedStep(error) });
        await tracker.backOff(failures);
      }
    }
  }

  return tracker.run(async () => {
    const volumes = input.volumes.length > 0 ? input.volumes : await findVolumes();
    const open = new Set(tracker.items.filter(isOpen).map(({ subject }) => subject));
    await detachVolumes({ ...input, volumes: volumes.filter((volume) => open.has(subjectOf(volume))) }, steps, {
      show: (...items) => tracker.show(...items),
      forceOn: (subject) => tracker.forceOn(subject),
      park: (watch, wake) => tracker.park(watch, wake),
      sleep,
      explain: failedStep,
      mustYield: () => workflowInfo().historyLength > LONGEST_HISTORY + EVENTS_PER_VOLUME * open.size,
    });
    if (tracker.items.some(isOpen)) {
      await continueAsNewWithStatus<typeof detachInstance>(
        { ...input, volumes },
        { items: tracker.items, forces: tracker.forces },
      );
    }
  }, 'the detach was cancelled; what it had not yet removed stays on the host');
}

/** `unmoor detach --dry-run`. */
export async function planDetach(input: DetachInput): Promise<VolumePlan[]> {
  const ask = <Result>(name: keyof typeof LABELS, job: Job): Promise<Result> =>
    scheduleActivity<Result>(name, [job], optionsFor(name, input.host, OVERLOADED_HEARTBEAT)).catch(
      (error: unknown) => {
        throw ApplicationFailure.nonRetryable(
          timedOut(error, 'SCHEDULE_TO_START') ? noWorker(input.host).message : rootCause(error),
        );
      },
    );
  const volumes =
    input.volumes.length > 0 ? input.volumes : await ask<VolumeRequest[]>('listVolumes', jobOf(input, []));
  return ask('plan', jobOf(input, tasksOf(volumes, input.force)));
}

function optionsFor(name: keyof typeof LABELS, host: string, heartbeatTimeout: Duration): ActivityOptions {
  const watching = name === 'watch';
  return {
    taskQueue: hostQueue(host),
    summary: LABELS[name],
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

function timedOut(error: unknown, type: TimeoutType): boolean {
  const cause = error instanceof ActivityFailure ? error.cause : undefined;
  return cause instanceof TimeoutFailure && cause.timeoutType === type;
}

function noWorker(host: string): Blocker {
  return {
    code: 'no-worker',
    message: `no unmoor worker is running on host ${host}`,
    next: `Start "unmoor serve host" there; the detach goes on by itself. If the host is gone for good or misspelt: unmoor cancel --host ${host}`,
  };
}
