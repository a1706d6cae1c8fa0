// Which volumes `unmoor detach INSTANCE` means: those that the host knows as the instance's, and else Cinder's.
import { proxyActivities } from '@temporalio/workflow';
import type { HostActivities } from '../../activities/host/steps.ts';
import type { RollbackActivities } from '../../activities/openstack/rollback.ts';
import type { DetachInput } from '../../src/contract/detach-request.ts';
import type { Blocker, Ending } from '../../src/contract/report.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';
import { failedStep } from '../shared/failures.ts';
import { jobOf } from './jobs.ts';

/** A detach must not wait long for a Cinder that is down. */
const { findAttachments } = proxyActivities<RollbackActivities>({
  summary: "Ask Cinder for the instance's attachments",
  scheduleToCloseTimeout: '15s',
  retry: { initialInterval: '200ms', maximumAttempts: 3 },
});

export type VolumeSearch = { kind: 'found'; volumes: VolumeRequest[] } | { kind: 'none'; ending: Ending };

export async function searchVolumes(input: DetachInput, onHost: HostActivities['findVolumes']): Promise<VolumeSearch> {
  const { host, instance = '', origin } = input;
  const answer = await onHost({ ...jobOf(input, []), listUnowned: true });
  // A history of unmoor 0.1 has the volumes alone.
  const { volumes, unowned } = Array.isArray(answer) ? { volumes: answer, unowned: [] } : answer;
  if (unowned.length === 0) {
    const message = `${host} has no SAN volume of this instance`;
    return foundOr(volumes, { state: 'done', outcome: 'already-gone', message });
  }
  try {
    const attached = await findAttachments({ format: 1, origin, instance, host });
    const more = attached.filter(({ volumeId }) => !volumes.some((known) => known.volumeId === volumeId));
    return foundOr([...volumes, ...more], volumesUnknown(input, unowned, 'Cinder has no attachment of it there'));
  } catch (error) {
    return foundOr(volumes, volumesUnknown(input, unowned, `Cinder could not be asked (${failedStep(error).message})`));
  }
}

function foundOr(volumes: VolumeRequest[], ending: Ending): VolumeSearch {
  return volumes.length > 0 ? { kind: 'found', volumes } : { kind: 'none', ending };
}

function volumesUnknown({ host, instance }: DetachInput, unowned: string[], cinder: string): Ending {
  const listed = unowned.slice(0, 4).join(', ') + (unowned.length > 4 ? ` and ${unowned.length - 4} more` : '');
  const blocker: Blocker = {
    code: 'volumes-unknown',
    message: `this instance's volumes are unknown: no record or libvirt domain on ${host} names one, and ${cinder}. The host has SAN volumes with no known owner: ${listed}`,
    next: `Run "unmoor scan" on ${host}. For a volume that is this instance's: unmoor detach ${instance} --host ${host} --wwid WWID`,
  };
  return { state: 'refused', blocker };
}
