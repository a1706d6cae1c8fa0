// Whether Cinder has given a volume up. A detached, healthy volume passes every check that the array can make.
import type { Blocker } from '../report.ts';
import type { Cinder, Volume } from './cinder.ts';
import { type Cloud, HOW_TO_CONFIGURE } from './cloud.ts';

export type CinderVerdict =
  /** `nameId`, if set, is the only id that the volume's device can be named for. */
  { verdict: 'released'; nameId?: string } | { verdict: 'refused'; blocker: Blocker };

export interface StuckVolume {
  volumeId: string;
  array: string;
  nameId?: string;
}

const OR_SKIP = 'If you are sure that no cloud uses the volume, pass --skip-cinder-check.';

const refused = (code: string, message: string, next: string): CinderVerdict => ({
  verdict: 'refused',
  blocker: { code, message, next },
});

export function isBeingDeleted({ status }: Volume): boolean {
  return status === 'deleting' || status === 'error_deleting';
}

export async function cinderVerdict(cloud: Cloud | undefined, volumeId: string, array: string): Promise<CinderVerdict> {
  if (!cloud) {
    const message = 'no OpenStack cloud is configured, so Cinder cannot be asked whether it still offers the volume';
    return refused('no-cloud', message, `${HOW_TO_CONFIGURE}, for the control worker too. ${OR_SKIP}`);
  }
  const { cinder } = cloud;
  const volume = await cinder.volume(volumeId);
  if (volume && !isBeingDeleted(volume)) {
    const message = `Cinder still offers the volume: it is ${volume.status}`;
    return refused('cinder-offers-volume', message, `Delete it through Cinder: openstack volume delete ${volumeId}`);
  }
  if (volume?.array && volume.array !== array) {
    const message = `Cinder has the volume on array ${volume.array}, not ${array}`;
    return refused('cinder-other-array', message, `unmoor delete ${volumeId} --array ${volume.array}`);
  }
  // Any other cloud would deny knowing the volume too.
  if (!volume && !(await cinder.arrays()).includes(array)) {
    const message = `this Cinder does not know the volume, but it has no pool on array ${array} either`;
    const next = `Check OS_CLOUD and the region, and that the array's cinder-volume is up. ${OR_SKIP}`;
    return refused('cinder-other-cloud', message, next);
  }
  const heir = await migratedOnto(cinder, volumeId, volume?.nameId);
  if (heir) {
    const message = `its device holds the data of volume ${heir.id}, which was migrated onto it`;
    return refused(
      'cinder-offers-volume',
      message,
      `Leave it, or delete that volume: openstack volume delete ${heir.id}`,
    );
  }
  return { verdict: 'released', nameId: volume?.nameId };
}

/** A migration leaves a live volume on a device that is named for a temporary one, which Cinder then forgets. */
async function migratedOnto(cinder: Cinder, volumeId: string, nameId: string | undefined): Promise<Volume | undefined> {
  const name = nameId ?? volumeId;
  const namesakes = await cinder.volumes({ _name_id: name });
  const original = nameId && (await cinder.volume(nameId));
  return [...namesakes, ...(original ? [original] : [])].find(
    (other) => other.id !== volumeId && (other.nameId ?? other.id) === name && !isBeingDeleted(other),
  );
}

/** Every project's volumes in `error_deleting` on these arrays. */
export async function stuckVolumes({ cinder }: Cloud, arrays: string[]): Promise<StuckVolume[]> {
  // Without admin rights, other projects' volumes would be silently missing.
  const [volumes] = await Promise.all([cinder.volumes({ status: 'error_deleting' }), cinder.arrays()]);
  return volumes.flatMap(({ id, array, nameId }) =>
    array && arrays.includes(array) ? [{ volumeId: id, array, nameId }] : [],
  );
}
