// Finishes a failed build or delete. Each of the instance's volumes follows the runbook in volume.ts.
import { CancellationScope, condition, isCancellation, sleep } from '@temporalio/workflow';
import type { RollbackActivities, ServedRollbackPlan } from '../../activities/openstack/rollback.ts';
import { type Ending, isOpen, type Report } from '../../src/contract/report.ts';
import type { RollbackInput } from '../../src/contract/rollback-request.ts';
import type { PlannedVolume } from '../../src/openstack/rollback-plan.ts';
import { requireKnownFormat } from '../shared/failures.ts';
import { continueAsNewWithStatus, isHistoryOver, LONGEST_HISTORY } from '../shared/history.ts';
import { runUntilDone } from '../shared/openstack-steps.ts';
import { isReplaying01 } from '../shared/replay-0.1.ts';
import { timed } from '../shared/request-time.ts';
import { ownMemo } from '../shared/status.ts';
import { Tracker } from '../shared/tracker.ts';
import { nothingToDo } from './plan.ts';
import { noProgress, type RollbackProgress, type VolumeRollback } from './progress.ts';
import { erase, release, stepsFor } from './volume.ts';

const LEFT_BEHIND = 'what the rollback had not yet unmapped or deleted stays as it is';

/** Each run takes up every volume's watch again, so a larger rollback needs room for that. */
const EVENTS_PER_VOLUME = 20;

/** What a run that continued as new hands on, besides its memo. The plan has only the volumes that are still open. */
interface CarriedRollback {
  plan: ServedRollbackPlan;
  progress: Record<string, RollbackProgress>;
}

export async function rollbackInstance(request: RollbackInput, carried?: CarriedRollback): Promise<Report> {
  requireKnownFormat(request);
  const input = timed(request);
  const { instance, origin } = input;
  const unforceable = `a rollback takes none. To force its detach or delete: unmoor force VOLUME --reason "why"`;
  const items = carried && ownMemo().report?.items;
  const tracker = new Tracker(items ?? [{ subject: instance, state: 'running', step: 'plan' }], {}, unforceable);
  return tracker.run(async () => {
    if (carried) return rollBackVolumes(tracker, input, carried);
    const plan = await runUntilDone({ tracker, subject: instance, origin }, 'plan', (steps: RollbackActivities, step) =>
      steps.planRollback({ ...step, instance }),
    );
    if (plan.volumes.length === 0) return tracker.show(nothingToDo(instance, plan.standing));
    tracker.replace(
      instance,
      plan.volumes.map(({ volumeId }) => ({ subject: volumeId, state: 'running', step: 'detach' })),
    );
    await rollBackVolumes(tracker, input, { plan, progress: {} }, Date.now());
  }, LEFT_BEHIND);
}

/** The volumes proceed independently, unless one turns out to be in use again, which stops them all. */
async function rollBackVolumes(
  tracker: Tracker,
  input: RollbackInput,
  { plan, progress }: CarriedRollback,
  plannedAt?: number,
): Promise<void> {
  const { instance, origin } = input;
  const untilRevived = new CancellationScope();
  const releasing = new Set<VolumeRollback>();
  let revived: string | undefined;

  function jobOf(volume: PlannedVolume): VolumeRollback {
    const { volumeId: subject } = volume;
    const pinned = { instance, volumeId: subject, lastUse: plan.standing.lastUse };
    return { tracker, subject, origin, input, volume, pinned, plannedAt, progress: progress[subject] ?? noProgress() };
  }

  async function rollBack(job: VolumeRollback): Promise<void> {
    const { subject } = job;
    releasing.add(job);
    const released = await untilRevived
      .run(() => release(job))
      .catch((error: unknown): Ending => {
        if (revived === undefined || !isCancellation(error)) throw error;
        return { state: 'superseded', message: `${revived}; ${LEFT_BEHIND}` };
      });
    releasing.delete(job);
    // What Cinder has begun to delete can't be restored, so that is finished whatever happens to the instance.
    const ending = typeof released === 'string' ? await erase(job, released, plan.arrays) : released;
    const { notes } = job.progress;
    const noted = ending.state === 'done' ? { ...ending, message: [ending.message, ...notes].join('; ') } : ending;
    tracker.show({ ...noted, subject });
    if (ending.state !== 'superseded') return;
    if (revived === undefined) revived = `volume ${subject} is in use again`;
    untilRevived.cancel();
  }

  const jobs = plan.volumes.map(jobOf);
  for (const { subject, volume } of jobs) tracker.note([subject], { runbook: stepsFor(volume) });
  const each = jobs.map(rollBack);
  const rollbackScope = CancellationScope.current();
  const isStopping = (): boolean => rollbackScope.consideredCancelled || (revived !== undefined && releasing.size > 0);
  // On cancellation, every volume must first have stopped its child.
  const end = await Promise.race([Promise.allSettled(each), untilHistoryIsFull(jobs.length, isStopping)]);
  if (end === 'history-full') await continueWith(tracker, input, plan, jobs);
  await Promise.all(each);
}

/** A rollback that is stopping its children finishes that in this run. */
function untilHistoryIsFull(volumes: number, isStopping: () => boolean): Promise<'history-full'> {
  const isDue = (): boolean =>
    !isStopping() && isHistoryOver(LONGEST_HISTORY + EVENTS_PER_VOLUME * volumes) && !isReplaying01();
  return CancellationScope.nonCancellable(async () => {
    do {
      await condition(isDue);
      // The volumes first take in whatever has just filled the history, such as a `retry`.
      await sleep(100);
    } while (!isDue());
    return 'history-full' as const;
  });
}

/** The children go on meanwhile, and a step of the rollback's own that is in flight runs again. */
function continueWith(
  tracker: Tracker,
  input: RollbackInput,
  plan: ServedRollbackPlan,
  jobs: VolumeRollback[],
): Promise<never> {
  const open = new Set(tracker.items.filter(isOpen).map(({ subject }) => subject));
  const unfinished = jobs.filter(({ subject }) => open.has(subject));
  tracker.flush();
  return continueAsNewWithStatus<typeof rollbackInstance>(input, {
    plan: { ...plan, volumes: unfinished.map(({ volume }) => volume) },
    progress: Object.fromEntries(unfinished.map(({ subject, progress }) => [subject, progress])),
  });
}
