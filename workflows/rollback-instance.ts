// Finishes a failed build or delete. For each volume: detach, unmap, clear what a rescan brought back, delete.
import { CancellationScope, isCancellation } from '@temporalio/workflow';
import type { Plan, RollbackActivities } from '../activities/openstack-rollback.ts';
import type { PlannedVolume, Site } from '../src/openstack/rollback-plan.ts';
import type { Pinned } from '../src/openstack/rollback-steps.ts';
import type { Ending, Report } from '../src/report.ts';
import { deleteRequest } from './delete-request.ts';
import { detachRequest } from './detach-request.ts';
import { insist, type Place, settleCinder } from './openstack-steps.ts';
import { delegate, type Finished } from './rollback-children.ts';
import { deletesFromArray, keptBecause, nothingToDo } from './rollback-outcomes.ts';
import type { RollbackInput } from './rollback-request.ts';
import { Tracker } from './tracker.ts';

const LEFT_BEHIND = 'what the rollback had not yet unmapped or deleted stays as it is';

/** One volume's share of the rollback. */
interface Job extends Place {
  input: RollbackInput;
  volume: PlannedVolume;
  pinned: Pinned;
  /** What the final message must add, such as a skipped host. */
  notes: string[];
}

export async function rollbackInstance(input: RollbackInput): Promise<Report> {
  const { instance, origin } = input;
  const tracker = new Tracker([{ subject: instance, state: 'running', step: 'plan' }]);
  return tracker.run(async () => {
    const plan = await insist({ tracker, subject: instance, origin }, 'plan', (steps: RollbackActivities, step) =>
      steps.planRollback({ ...step, instance }),
    );
    if (plan.volumes.length === 0) tracker.show(nothingToDo(instance, plan.standing));
    else await rollBackVolumes(tracker, input, plan);
  }, LEFT_BEHIND);
}

/** The volumes go their own ways, unless one turns out to be in use again, which stops them all. */
async function rollBackVolumes(tracker: Tracker, input: RollbackInput, plan: Plan): Promise<void> {
  const { instance, origin } = input;
  const { volumes, arrays, standing } = plan;
  tracker.replace(
    instance,
    volumes.map(({ volumeId }) => ({ subject: volumeId, state: 'running', step: 'detach' })),
  );
  const untilRevived = new CancellationScope();
  let revived: string | undefined;

  async function rollBack(volume: PlannedVolume): Promise<void> {
    const { volumeId: subject } = volume;
    const pinned = { instance, volumeId: subject, lastUse: standing.lastUse };
    const job: Job = { tracker, subject, origin, input, volume, pinned, notes: [] };
    const released = await untilRevived
      .run(() => release(job))
      .catch((error: unknown): Ending => {
        if (revived === undefined || !isCancellation(error)) throw error;
        return { state: 'superseded', message: `${revived}; ${LEFT_BEHIND}` };
      });
    // What Cinder has begun to delete can't be had back, so that is finished whatever happens to the instance.
    const ending = typeof released === 'string' ? await erase(job, released, arrays) : released;
    const noted = ending.state === 'done' ? { ...ending, message: [ending.message, ...job.notes].join('; ') } : ending;
    tracker.show({ ...noted, subject });
    if (ending.state !== 'superseded') return;
    revived ??= `volume ${subject} is in use again`;
    untilRevived.cancel();
  }

  const each = volumes.map(rollBack);
  // On cancellation, every volume must first have stopped its child.
  await Promise.allSettled(each);
  await Promise.all(each);
}

/** Takes the volume from the instance. Gives its ending, or else how Cinder's own delete of it went. */
async function release(job: Job): Promise<Ending | 'forgotten' | 'stuck'> {
  const { volume, pinned } = job;
  if (volume.refusal) return { state: 'refused', blocker: volume.refusal };

  const detached: Site[] = volume.formerSite ? [volume.formerSite] : [];
  const skipped = new Set<string>();
  for (const { site } of volume.attachments) {
    if (!site) continue;
    const end = await onHost(job, 'detach', site);
    if (end === 'host-down') skipped.add(site.host);
    else if (end.state !== 'done') return end;
    else detached.push({ ...site, volume: { ...site.volume, wwid: end.wwid } });
  }

  for (const { id: attachmentId, site } of volume.attachments) {
    const skippedHost = site && skipped.has(site.host) ? site.host : undefined;
    const end = await insist(job, 'unmap', (steps: RollbackActivities, step) =>
      steps.unmapVolume({ ...step, ...pinned, attachmentId, skippedHost }),
    );
    if (end !== 'unmapped') return { state: 'superseded', message: end.revived };
  }

  for (const site of detached) {
    const end = await onHost(job, 'clear leftovers', site);
    if (end === 'host-down' || end.state === 'done') continue;
    const usedByOthers = volume.multiattach && end.state === 'refused' && end.blocker.code === 'still-exported';
    if (!usedByOthers) return end;
  }

  if (!volume.deleteOnTermination) return keptBecause(volume);
  const end = await insist(job, 'delete in Cinder', (steps: RollbackActivities, step) =>
    steps.deleteInCinder({ ...step, ...pinned }),
  );
  if (end === 'attached-elsewhere') return keptBecause(volume);
  return typeof end === 'string' ? end : { state: 'superseded', message: end.revived };
}

async function onHost(job: Job, step: 'detach' | 'clear leftovers', site: Site): Promise<Finished | 'host-down'> {
  const { instance, ticket, requestedAt, origin } = job.input;
  const leftoversOnly = step === 'clear leftovers';
  const request = detachRequest({
    format: 1,
    host: site.host,
    instance,
    volumes: [site.volume],
    ticket: `${ticket}-${leftoversOnly ? 'sweep' : 'detach'}`,
    requestedAt,
    leftoversOnly,
    origin,
  });
  const end = site.forcedDown ? 'host-down' : await delegate(job, step, request);
  if (end === 'host-down') job.notes.push(`host ${site.host} was skipped, as Nova has it forced down`);
  else if (end.state === 'done' && end.writesLost) job.notes.push(end.message);
  return end;
}

/** Cinder's driver may have queued the delete, given up on it, or lost the device, so the array has the last word. */
async function erase(job: Job, inCinder: 'forgotten' | 'stuck', arrays: string[]): Promise<Ending> {
  const { volumeId, array, nameId } = job.volume;
  if (deletesFromArray(job.volume, arrays)) {
    const [queued] = await insist(job, 'delete', (steps: RollbackActivities, step) =>
      steps.findQueuedDeletes({ ...step, volumeId }),
    );
    const request = deleteRequest({ format: 1, volumeId, nameId, array, cinderCheck: 'required', origin: job.origin });
    const end = await delegate(job, 'delete', request, queued);
    if (end !== 'host-down' && end.state !== 'done') return end;
    if (queued && inCinder === 'stuck') await settleCinder(job);
    return { state: 'done', outcome: 'deleted', message: 'it is gone from Cinder and from the array' };
  }
  if (inCinder === 'forgotten') return { state: 'done', outcome: 'deleted', message: 'it is gone from Cinder' };
  const message = 'Cinder failed to delete it, and it is on no array that unmoor is configured for';
  const next = `See cinder-volume's log, then: openstack volume delete --force ${volumeId}`;
  return { state: 'refused', blocker: { code: 'cinder-delete-failed', message, next } };
}
