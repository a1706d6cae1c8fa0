// One volume's share of a rollback: detach, unmap, clear what a rescan brought back, delete.
import type { RollbackActivities } from '../../activities/openstack/rollback.ts';
import { deleteRequest } from '../../src/contract/delete-request.ts';
import { detachRequest } from '../../src/contract/detach-request.ts';
import { type Ending, explain } from '../../src/contract/report.ts';
import type { PlannedVolume, Site } from '../../src/openstack/rollback-plan.ts';
import { runUntilDone, settleCinder } from '../shared/openstack-steps.ts';
import { delegate, type Finished } from './children.ts';
import { deletesFromArray, keptBecause, leftoverSites } from './plan.ts';
import type { InCinder, VolumeRollback } from './progress.ts';

/** For this long after the plan, and unless the volume is blocked, its delete-on-termination counts as just read. */
const PLAN_KEEPS_MS = 60_000;

export function stepsFor({ deleteOnTermination }: PlannedVolume): string[] {
  return ['detach', 'unmap', 'clear leftovers', ...(deleteOnTermination ? ['delete in Cinder', 'delete'] : [])];
}

/** Takes the volume from the instance. Gives its ending, or else how Cinder's own delete of it went. */
export async function release(job: VolumeRollback): Promise<Ending | InCinder> {
  const { volume, pinned, progress } = job;
  if (volume.refusal) return { state: 'refused', blocker: volume.refusal };
  if (progress.inCinder) return progress.inCinder;

  for (const { id, site } of volume.attachments) {
    if (!site || progress.detaches[id]) continue;
    const end = await onHost(job, 'detach', site);
    if (end !== 'host-down' && end.state !== 'done') return end;
    progress.detaches[id] = end === 'host-down' ? end : { wwid: end.wwid };
  }

  for (const { id: attachmentId, site } of volume.attachments.slice(progress.unmapped)) {
    const skippedHost = progress.detaches[attachmentId] === 'host-down' ? site?.host : undefined;
    const end = await runUntilDone(job, 'unmap', (steps: RollbackActivities, step) =>
      steps.unmapVolume({ ...step, ...pinned, attachmentId, skippedHost }),
    );
    if (end !== 'unmapped') return { state: 'superseded', message: end.revived };
    progress.unmapped++;
  }

  for (const site of leftoverSites(volume, progress.detaches).slice(progress.cleared)) {
    const end = await onHost(job, 'clear leftovers', site);
    if (end !== 'host-down' && end.state !== 'done') {
      const usedByOthers = volume.multiattach && end.state === 'refused' && end.blocker.code === 'still-exported';
      if (!usedByOthers) return end;
    }
    progress.cleared++;
  }

  if (!volume.deleteOnTermination) return keptBecause(volume);
  const end = await runUntilDone(job, 'delete in Cinder', (steps: RollbackActivities, step) =>
    steps.deleteInCinder({ ...step, ...pinned, planIsFresh: isPlanFresh(job) }),
  );
  if (end === 'attached-elsewhere') return keptBecause(volume);
  if (typeof end === 'object') {
    return 'unmarked' in end ? keptBecause(end.unmarked) : { state: 'superseded', message: end.revived };
  }
  progress.inCinder = end;
  return end;
}

function isPlanFresh({ tracker, subject, plannedAt }: VolumeRollback): boolean {
  if (plannedAt === undefined || tracker.worstWait(subject) === 'blocked') return false;
  return Date.now() - plannedAt < PLAN_KEEPS_MS;
}

async function onHost(
  job: VolumeRollback,
  step: 'detach' | 'clear leftovers',
  site: Site,
): Promise<Finished | 'host-down'> {
  const { instance, ticket, requestedAt, acceptedAt, origin } = job.input;
  const leftoversOnly = step === 'clear leftovers';
  const request = detachRequest({
    format: 1,
    host: site.host,
    instance,
    volumes: [site.volume],
    ticket: `${ticket}-${leftoversOnly ? 'sweep' : 'detach'}`,
    requestedAt,
    acceptedAt,
    leftoversOnly,
    origin,
  });
  const end = site.forcedDown ? 'host-down' : await delegate(job, step, request);
  if (end === 'host-down') job.progress.notes.push(`host ${site.host} was skipped, as Nova has it forced down`);
  else if (end.state === 'done' && (end.writesLost || end.forced)) job.progress.notes.push(explain(end));
  return end;
}

/** Cinder's driver may have queued the delete, given up on it, or lost the device, so the array has the last word. */
export async function erase(job: VolumeRollback, inCinder: InCinder, arrays: string[]): Promise<Ending> {
  const { progress, origin } = job;
  const { volumeId, array, nameId } = job.volume;
  if (deletesFromArray(job.volume, arrays)) {
    if (!progress.queuedDeletes) {
      progress.queuedDeletes = await runUntilDone(job, 'delete', (steps: RollbackActivities, step) =>
        steps.findQueuedDeletes({ ...step, volumeId }),
      );
    }
    const [queued] = progress.queuedDeletes;
    if (!progress.erased) {
      const request = deleteRequest({ format: 1, volumeId, nameId, array, cinderCheck: 'required', origin });
      const end = await delegate(job, 'delete', request, queued);
      if (end !== 'host-down' && end.state !== 'done') return end;
      if (end !== 'host-down' && end.forced) progress.notes.push(explain(end));
      progress.erased = true;
    }
    if (queued && inCinder === 'stuck') await settleCinder(job);
    return { state: 'done', outcome: 'deleted', message: 'it is gone from Cinder and from the array' };
  }
  if (inCinder === 'forgotten') return { state: 'done', outcome: 'deleted', message: 'it is gone from Cinder' };
  const message = 'Cinder failed to delete it, and it is on no array that unmoor is configured for';
  const next = `See cinder-volume's log, then: openstack volume delete --force ${volumeId}`;
  return { state: 'refused', blocker: { code: 'cinder-delete-failed', message, next } };
}
