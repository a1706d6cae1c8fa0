// The rollback's two changes to Cinder. Each looks at the instance again just before it acts.
import { isBeingDeleted } from './cinder-check.ts';
import { type AuditedCall, type CinderHeld, deleteThroughCinder } from './cinder-delete.ts';
import type { Cloud } from './cloud.ts';
import { readStanding, type Standing } from './standing.ts';

export interface Pinned {
  instance: string;
  lastUse?: string;
  volumeId: string;
}

/** The instance or its host is in use again, so what was done on the host may have been undone. */
export interface Revived {
  revived: string;
}

/** Nova does not say that the volume is to be deleted. `deleteOnTermination` is unset if it no longer says either way. */
export interface Unmarked {
  unmarked: { deleteOnTermination?: false; inCinder: boolean };
}

function usedAgain(standing: Standing, { instance, lastUse }: Pinned): Revived | undefined {
  if ('blocker' in standing) return { revived: standing.blocker.message };
  const used = standing.lastUse !== undefined && standing.lastUse !== lastUse;
  return used ? { revived: `instance ${instance} was used again (${standing.lastUse})` } : undefined;
}

/** Cinder can answer a delete with success and keep the attachment (LP 1935057). */
function attachmentRemains(attachmentId: string, { instance }: Pinned): CinderHeld {
  return {
    state: 'blocked',
    held: {
      code: 'attachment-remains',
      message: `Cinder still has attachment ${attachmentId} of instance ${instance} after the unmap`,
      next: `See cinder-volume's log, then: openstack volume attachment delete ${attachmentId}`,
    },
  };
}

export async function unmap(
  cloud: Cloud,
  pinned: Pinned & { attachmentId: string; skippedHost?: string },
  { audit, signal }: AuditedCall,
): Promise<'unmapped' | Revived | CinderHeld> {
  const { instance, volumeId, attachmentId, skippedHost } = pinned;
  if (skippedHost && !(await cloud.nova.isForcedDown(skippedHost))) {
    return { revived: `host ${skippedHost} was skipped, but is no longer forced down` };
  }
  const revived = usedAgain((await readStanding(cloud.nova, instance)).standing, pinned);
  if (revived) return revived;
  signal.throwIfAborted();
  audit('delete attachment', { instance, volumeId, attachmentId, skippedHost });
  if ((await cloud.cinder.deleteAttachment(attachmentId)) === 'deleted') {
    const left = await cloud.cinder.attachments({ volume_id: volumeId });
    return left.some(({ id }) => id === attachmentId) ? attachmentRemains(attachmentId, pinned) : 'unmapped';
  }
  return {
    state: 'blocked',
    held: {
      code: 'service-token-needed',
      message: `Nova still lists attachment ${attachmentId}, so Cinder lets only a service delete it`,
      next: "Give unmoor's OpenStack user the service role, or set [openstack] service_cloud to a user that has it",
    },
  };
}

/**
 * The tenant can clear delete-on-termination at any time, so Nova is asked last of all. Once Nova has forgotten the
 * instance, the flag in the plan counts only if the plan is fresh, or if Cinder is already deleting the volume.
 */
export async function deleteOnTermination(
  { cinder, nova }: Cloud,
  pinned: Pinned & { planIsFresh?: boolean },
  acting: AuditedCall,
): Promise<'forgotten' | 'stuck' | 'attached-elsewhere' | Unmarked | Revived | CinderHeld> {
  const { instance, volumeId, planIsFresh } = pinned;
  const volume = await cinder.volume(volumeId);
  const attachments = volume ? await cinder.attachments({ volume_id: volumeId }) : [];
  const { standing, server } = await readStanding(nova, instance);
  const revived = usedAgain(standing, pinned);
  if (revived) return revived;

  const inCinder = volume !== undefined;
  if (standing.kind === 'gone') {
    const planHolds = planIsFresh || (inCinder && isBeingDeleted(volume));
    if (!planHolds) return { unmarked: { inCinder } };
  } else {
    const marked = server?.deleteOnTermination.get(volumeId);
    if (!marked) return { unmarked: { deleteOnTermination: marked, inCinder } };
  }
  if (!volume) return 'forgotten';
  const own = attachments.find((attachment) => attachment.instance === instance);
  if (own) return attachmentRemains(own.id, pinned);
  return attachments.length > 0 ? 'attached-elsewhere' : deleteThroughCinder(cinder, volume, acting);
}
