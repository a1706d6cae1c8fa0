// Deleting a volume's record through Cinder, which alone keeps its database and quotas right.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Blocker } from '../contract/report.ts';
import type { Audit } from '../util/log.ts';
import type { Cinder, CinderVolume } from './cinder.ts';
import { isBeingDeleted } from './cinder-check.ts';

const DRIVER_WAIT_MS = 10_000;

/** A step that cannot finish yet. `waiting` means that the cause is expected to pass. */
export interface CinderHeld {
  held: Blocker;
  state: 'waiting' | 'blocked';
}

export interface AuditedCall {
  audit: Audit;
  signal: AbortSignal;
}

function refusal(volumeId: string, reason: string): CinderHeld {
  const next = `Fix that. Retrying automatically. To see the volume: openstack volume show ${volumeId}`;
  return { state: 'blocked', held: { code: 'cinder-refused', message: `Cinder keeps the volume: ${reason}`, next } };
}

const STILL_DELETING: CinderHeld = {
  state: 'waiting',
  held: {
    code: 'cinder-deleting',
    message: 'Cinder is still deleting the volume',
    next: 'If that lasts, check that its cinder-volume is up: openstack volume service list',
  },
};

/** An ordinary delete, followed until Cinder's driver has finished with the volume, one way or the other. */
export async function deleteThroughCinder(
  cinder: Cinder,
  volume: CinderVolume,
  acting: AuditedCall,
): Promise<'forgotten' | 'stuck' | CinderHeld> {
  const end = isBeingDeleted(volume)
    ? await waitWhileDeleting(cinder, volume.id, acting.signal)
    : await requestDelete(cinder, volume, acting);
  if (end === undefined) return 'forgotten';
  if ('held' in end) return end;
  return end.status === 'error_deleting' ? 'stuck' : refusal(volume.id, `its driver put it back to ${end.status}`);
}

/**
 * Has Cinder drop a volume whose device is gone; its driver finds nothing left to do. For a volume that is already
 * `deleting`, the request is repeated only with `resend`, since every request queues up for cinder-volume.
 */
export async function dropRecord(
  cinder: Cinder,
  id: string,
  resend: boolean,
  acting: AuditedCall,
): Promise<'dropped' | CinderHeld> {
  const volume = await cinder.volume(id);
  if (!volume) return 'dropped';
  if (!isBeingDeleted(volume)) {
    return refusal(id, `it was reset to ${volume.status}, but its device is gone; delete it`);
  }
  const end =
    volume.status === 'deleting' && !resend
      ? await waitWhileDeleting(cinder, id, acting.signal)
      : await requestDelete(cinder, volume, acting);
  if (end === undefined) return 'dropped';
  return 'held' in end ? end : refusal(id, `its driver put it back to ${end.status}; see cinder-volume's log`);
}

async function requestDelete(
  cinder: Cinder,
  volume: CinderVolume,
  { audit, signal }: AuditedCall,
): Promise<CinderVolume | CinderHeld | undefined> {
  signal.throwIfAborted();
  audit('delete volume in Cinder', { volumeId: volume.id, status: volume.status });
  const reason = await cinder.deleteVolume(volume.id, isBeingDeleted(volume));
  return reason === undefined ? waitWhileDeleting(cinder, volume.id, signal) : refusal(volume.id, reason);
}

/** The volume once it has left `deleting`, or `undefined` once it is gone. */
async function waitWhileDeleting(
  cinder: Cinder,
  id: string,
  signal: AbortSignal,
): Promise<CinderVolume | CinderHeld | undefined> {
  const deadline = Date.now() + DRIVER_WAIT_MS;
  for (let pause = 50; ; pause = Math.min(pause * 2, 2000)) {
    const volume = await cinder.volume(id);
    if (volume?.status !== 'deleting') return volume;
    if (Date.now() > deadline) return STILL_DELETING;
    await sleep(pause, undefined, { signal });
  }
}
