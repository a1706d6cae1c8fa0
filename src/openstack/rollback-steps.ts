// The rollback's two changes to Cinder. Each looks at the instance again just before it acts.
import { type Acting, deleteThroughCinder, type Held } from './cinder-delete.ts';
import type { Cloud } from './cloud.ts';
import { readStanding } from './standing.ts';

export interface Pinned {
  instance: string;
  lastUse?: string;
  volumeId: string;
}

/** The instance or its host has come back to life, so what was done on the host may have been undone. */
export interface Revived {
  revived: string;
}

async function revival({ nova }: Cloud, { instance, lastUse }: Pinned): Promise<Revived | undefined> {
  const { standing } = await readStanding(nova, instance);
  if ('blocker' in standing) return { revived: standing.blocker.message };
  const used = standing.lastUse !== undefined && standing.lastUse !== lastUse;
  return used ? { revived: `instance ${instance} was used again (${standing.lastUse})` } : undefined;
}

export async function unmap(
  cloud: Cloud,
  pinned: Pinned & { attachmentId: string; skippedHost?: string },
  { audit, signal }: Acting,
): Promise<'unmapped' | Revived | Held> {
  const { instance, volumeId, attachmentId, skippedHost } = pinned;
  if (skippedHost && !(await cloud.nova.isForcedDown(skippedHost))) {
    return { revived: `host ${skippedHost} was skipped, but is no longer forced down` };
  }
  const revived = await revival(cloud, pinned);
  if (revived) return revived;
  signal.throwIfAborted();
  audit('delete attachment', { instance, volumeId, attachmentId, skippedHost });
  if ((await cloud.cinder.deleteAttachment(attachmentId)) === 'deleted') return 'unmapped';
  return {
    state: 'blocked',
    held: {
      code: 'service-token-needed',
      message: `Nova still lists attachment ${attachmentId}, so Cinder lets only a service delete it`,
      next: "Give unmoor's OpenStack user the service role, or set [openstack] service_cloud to a user that has it",
    },
  };
}

export async function deleteOnTermination(
  cloud: Cloud,
  pinned: Pinned,
  acting: Acting,
): Promise<'forgotten' | 'stuck' | 'attached-elsewhere' | Revived | Held> {
  const { cinder } = cloud;
  const volume = await cinder.volume(pinned.volumeId);
  if (!volume) return 'forgotten';
  const others = await cinder.attachments({ volume_id: volume.id });
  const revived = await revival(cloud, pinned);
  if (revived) return revived;
  return others.length > 0 ? 'attached-elsewhere' : deleteThroughCinder(cinder, volume, acting);
}
