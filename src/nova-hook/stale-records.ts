// Corrects the host's records for what a nova-compute without the hook may have done.
import type { VolumeRequest } from '../contract/volume.ts';
import { lockWithin } from '../host/detach/fence.ts';
import type { Host } from '../host/host.ts';
import type { VolumeRecord } from '../host/state/record-formats.ts';

const LOCK_MS = 500;

/** False if a step or a connect has the lock. `change` gives undefined to leave the record as it is. */
async function edit(
  host: Host,
  volume: string,
  change: (record: VolumeRecord | undefined) => VolumeRecord | undefined,
): Promise<boolean> {
  const hold = await lockWithin(host, host.records.lockFiles(volume), LOCK_MS);
  if (!hold) return false;
  try {
    const changed = change(host.records.byVolume(volume));
    if (changed) await host.records.save(changed);
    return true;
  } finally {
    await hold.release();
  }
}

/** Raises the generation past the request's, as a connect would have. */
export function supersede(host: Host, { volumeId = '', generation = 0, wwid }: VolumeRequest): Promise<boolean> {
  const unrecorded = { format: 1, volume: volumeId, wwid: wwid ?? null, state: 'connected', instances: {} } as const;
  return edit(host, volumeId, (record) => {
    if (record && record.generation > generation) return undefined;
    return { ...(record ?? unrecorded), generation: generation + 1, connectedAt: Date.now() };
  });
}

/**
 * An instance that stock Nova detached is still on the record, and would block every later detach. Once Nova has
 * restarted, an instance that really has the volume also has a domain, which protects it just as well.
 */
export async function forgetEarlierUsers(
  host: Host,
  volume: string,
  instance: string | undefined,
  hookLoadedAt: () => number,
): Promise<void> {
  const isStale = ({ instances, connectedAt }: VolumeRecord): boolean =>
    Object.keys(instances).some((user) => user !== instance) && connectedAt < hookLoadedAt();
  const seen = host.records.byVolume(volume);
  if (!seen || !isStale(seen)) return;
  await edit(host, volume, (record) => {
    if (!record || !isStale(record)) return undefined;
    return {
      ...record,
      instances: Object.fromEntries(Object.entries(record.instances).filter(([id]) => id === instance)),
    };
  });
}
