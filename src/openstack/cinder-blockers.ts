// Why Cinder's answer does not let a volume be erased, with what to do about it.
import type { Blocker } from '../contract/report.ts';
import type { CinderVolume, Replication } from './cinder.ts';
import { HOW_TO_CONFIGURE } from './cloud.ts';

const NO_CREDENTIALS = 'the control worker has no admin credentials for Cinder';

const orSkip = (volumeId: string): string =>
  `If you are sure that no cloud uses the volume: unmoor delete ${volumeId} --skip-cinder-check`;

export const cinderBlockers = {
  noCloud: (volumeId: string): Blocker => ({
    code: 'no-cloud',
    message: `${NO_CREDENTIALS}, so it cannot ask whether Cinder still offers the volume`,
    next: `${HOW_TO_CONFIGURE}, for the control worker too. ${orSkip(volumeId)}`,
  }),
  unconfirmed: (volumeId: string): Blocker => ({
    code: 'no-cloud',
    message: `the hook has not confirmed that Cinder was told the volume is deleted, and ${NO_CREDENTIALS}`,
    next: `${HOW_TO_CONFIGURE}, for the control worker. ${orSkip(volumeId)}`,
  }),
  unavailable: (cause: string): Blocker => ({
    code: 'cinder-unavailable',
    message: `Cinder cannot be asked whether it still offers the volume: ${cause}`,
    next: 'Check Cinder, Keystone and the credentials with "unmoor doctor". Retrying automatically.',
  }),
  offered: ({ id, status }: CinderVolume): Blocker => ({
    code: 'cinder-offers-volume',
    message: `Cinder offers the volume: it is ${status}`,
    next: `To delete it, use Cinder: openstack volume delete ${id}`,
  }),
  migratedOnto: ({ id }: CinderVolume): Blocker => ({
    code: 'cinder-offers-volume',
    message: `its device holds the data of volume ${id}, which was migrated onto it`,
    next: `Leave it, or delete that volume: openstack volume delete ${id}`,
  }),
  stillTemporary: ({ id, status }: CinderVolume): Blocker => ({
    code: 'cinder-keeps-record',
    message: `Cinder ordered this temporary volume deleted, but still has it as ${status}`,
    next: `Cinder usually drops it within seconds. If it does not: openstack volume delete --force ${id}`,
  }),
  deletingItself: ({ id }: CinderVolume): Blocker => ({
    code: 'cinder-keeps-record',
    message: "the hook has not confirmed this delete, so Cinder's own code may be deleting the volume",
    next: `The delete continues when Cinder has finished or failed. If cinder-volume is not working on it: unmoor delete ${id}`,
  }),
  unknown: (volumeId: string): Blocker => ({
    code: 'cinder-other-cloud',
    message: "the control worker's Cinder does not know the volume, so it may be another cloud's",
    next: `Delete it in the cloud that has it. ${orSkip(volumeId)}`,
  }),
  noPool: (volumeId: string, array: string): Blocker => ({
    code: 'cinder-other-cloud',
    message: `the control worker's Cinder does not know the volume, but it has no pool on array ${array} either`,
    next: `Check the worker's cloud and region, and that the array's cinder-volume is enabled. ${orSkip(volumeId)}`,
  }),
  otherArray: ({ id, array }: CinderVolume, asked: string): Blocker => ({
    code: 'cinder-other-array',
    message: `Cinder has the volume on array ${array}, not ${asked}`,
    next: `unmoor delete ${id} --array ${array}`,
  }),
  otherBackend: ({ id, pool }: CinderVolume): Blocker => ({
    code: 'cinder-other-backend',
    message: `Cinder has the volume on ${pool ?? 'no backend'}, not on a VMAX or PowerMax`,
    next: `Leave it to that backend's driver: openstack volume delete --force ${id}`,
  }),
  groupMember: ({ groupId }: CinderVolume): Blocker => ({
    code: 'cinder-group-member',
    message: `the volume is in group ${groupId}, and Cinder deletes a member only with its group`,
    next: `openstack --os-volume-api-version 3.13 volume group delete --force ${groupId}`,
  }),
  replicated: ({ remoteDevice, remoteArray, group }: Replication): Blocker => {
    const device = remoteDevice ? `device ${remoteDevice}` : 'the device of the same name';
    const r2 = `${device} on array ${remoteArray ?? 'at the remote site'}`;
    const srdfGroup = group ? `SRDF group ${group}` : 'its SRDF group';
    return {
      code: 'volume-replicated',
      message: `it is an SRDF volume. A delete that Cinder left half done leaves its R2, ${r2}, and can leave ${srdfGroup} suspended`,
      next: 'In Unisphere, resume that SRDF group if it is suspended. If the pair has ended, delete both devices there. Then delete the volume through Cinder.',
    };
  },
};
