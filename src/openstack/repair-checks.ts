// What Nova and Cinder must say before a repair changes anything. Nothing here is cached.
import { repairBlockers as blockers } from '../contract/repair.ts';
import type { Blocker } from '../contract/report.ts';
import type { CinderVolume } from './cinder.ts';
import { isBeingDeleted, readCinder } from './cinder-check.ts';
import type { Cloud } from './cloud.ts';
import { isActing } from './nova.ts';
import { isCindersOwn, transitionOf } from './transitions.ts';

interface DeviceClaim {
  volumeId: string;
  /** The id that the device is named for. */
  name: string;
  skipCinderCheck?: boolean;
}

/** The volumes whose data is on the device, provided that Cinder is working on none of them. */
export async function idleOwners(cloud: Cloud, claim: DeviceClaim): Promise<CinderVolume[] | Blocker> {
  const { volumeId, name, skipCinderCheck } = claim;
  // Only an admin's 404 means that there is no such volume.
  const { volume, sharingName } = await readCinder({ ...cloud, borrowed: false }, { volumeId, nameId: name });
  if (volume && (volume.nameId ?? volume.id) !== name) return blockers.outdated('the volume has been migrated');
  const owners = volume ? [volume, ...sharingName] : sharingName;
  if (owners.length === 0 && !skipCinderCheck) return blockers.unknown();
  const busy = owners.find((owner) => isCindersOwn(owner) || (transitionOf(owner) && !isBeingDeleted(owner)));
  return busy ? blockers.outdated(`Cinder is working on volume ${busy.id}, which is ${busy.status}`) : owners;
}

/** Like `idleOwners`, but an attachment of any status, to any host, objects too. */
export async function unattachedOwners(cloud: Cloud, claim: DeviceClaim): Promise<CinderVolume[] | Blocker> {
  const owners = await idleOwners(cloud, claim);
  if ('code' in owners) return owners;
  for (const { id } of owners) {
    const [attachment] = await cloud.cinder.attachments({ volume_id: id });
    if (attachment) return blockers.attached(id, attachment.id);
  }
  return owners;
}

/** The volume, if it is exactly as the audit saw it and Nova has not begun anything with it since. */
export async function stillStuck({ cinder, nova }: Cloud, id: string, asOf: string): Promise<CinderVolume | Blocker> {
  const attachments = await cinder.attachments({ volume_id: id });
  for (const { instance } of attachments) {
    const server = instance ? await nova.server(instance) : undefined;
    if (server && isActing(server)) return blockers.outdated(`Nova is working on instance ${instance}`);
  }
  const volume = await cinder.volume(id);
  if (!volume) return blockers.outdated('Cinder does not have the volume');
  if (!transitionOf(volume) || isBeingDeleted(volume) || isCindersOwn(volume)) {
    return blockers.outdated(`the volume is ${volume.status}, which this repair does not reset`);
  }
  if (volume.changedAt !== Date.parse(asOf)) return blockers.outdated('the volume has changed since that time');
  const unfinished = attachments.find((attachment) => !volume.hosts.has(attachment.id));
  return unfinished ? blockers.attached(id, unfinished.id) : volume;
}
