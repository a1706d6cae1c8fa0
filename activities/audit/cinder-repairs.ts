// The repairs that change only Cinder's records.
import { repairBlockers as blockers, REPAIRS, type RepairInput } from '../../src/contract/repair.ts';
import type { Ending } from '../../src/contract/report.ts';
import { deleteThroughCinder } from '../../src/openstack/cinder-delete.ts';
import { required } from '../../src/openstack/cloud.ts';
import { stillStuck, unattachedOwners } from '../../src/openstack/repair-checks.ts';
import { restingStatus, transitionOf } from '../../src/openstack/transitions.ts';
import type { Logger } from '../../src/util/log.ts';
import { findByIdentifier } from '../../src/vmax/delete/identity.ts';
import type { ArrayAccess } from '../array/access.ts';
import { activity } from '../context.ts';
import { done, refused } from './endings.ts';

export interface CinderRepairs {
  resetStuckVolume(input: RepairInput<'stuck-volume'>): Promise<Ending>;
  dropMissingVolume(input: RepairInput<'missing-device'>): Promise<Ending>;
}

export function cinderRepairs(log: Logger, access: ArrayAccess): CinderRepairs {
  return {
    resetStuckVolume: activity(log, REPAIRS['stuck-volume'], async ({ volumeId, asOf, dryRun }, { audit, signal }) => {
      const cloud = required(access.cloud());
      const volume = await stillStuck(cloud, volumeId, asOf);
      if ('code' in volume) return refused(volume);
      const status = restingStatus(volume);
      if (dryRun) return done('would-reset', `from ${volume.status} to ${status}`);
      signal.throwIfAborted();
      audit('reset volume status in Cinder', { volumeId, from: volume.status, to: status });
      await cloud.cinder.resetStatus(volumeId, status);
      return done('reset', `from ${volume.status} to ${status}`);
    }),

    dropMissingVolume: activity(log, REPAIRS['missing-device'], async ({ volumeId, array, dryRun }, context) => {
      const cloud = required(access.cloud());
      const volume = await cloud.cinder.volume(volumeId);
      if (!volume) {
        // This throws unless the 404 was an admin's.
        await cloud.cinder.arrays();
        return done('already-gone', 'Cinder does not have the volume');
      }
      if (volume.array !== array || volume.failedOver || transitionOf(volume)) {
        return refused(blockers.outdated(`Cinder has the volume as ${volume.status} on ${volume.pool}`));
      }
      // This is another listing than the audit's, and so a second witness.
      const owner = { volumeId, nameId: volume.nameId };
      const [device] = await (await access.open(array)).failover.through((connection) =>
        findByIdentifier(connection, owner, 'inspection'),
      );
      if (device) return refused(blockers.outdated(`the volume has device ${device.device} of array ${array}`));
      const owners = await unattachedOwners(cloud, { volumeId, name: volume.nameId ?? volumeId });
      if ('code' in owners) return refused(owners);
      if (dryRun) return done('would-delete', "Cinder's record of the volume");

      const end = await deleteThroughCinder(cloud.cinder, volume, context);
      if (end === 'forgotten') return done('deleted', "Cinder's record of the volume is gone");
      const message = end === 'stuck' ? 'Cinder has put the volume in error_deleting' : end.held.message;
      return refused({
        code: 'cinder-refused',
        message,
        next: "See cinder-volume's log, then run unmoor audit again.",
      });
    }),
  };
}
