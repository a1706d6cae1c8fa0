// Whether Cinder has given a volume up. A detached, healthy volume passes every check that the array can make.

import type { Blocker } from '../contract/report.ts';
import { messageOf, UnavailableError } from '../util/errors.ts';
import type { CinderVolume } from './cinder.ts';
import { cinderBlockers as blockers } from './cinder-blockers.ts';
import type { Cloud } from './cloud.ts';

/** Asked at every step, so that changed credentials need no restart. Throws an UnavailableError if they are unusable. */
export type CloudSource = () => Cloud | undefined;

/** What a delete can rely on, besides Cinder's answer. */
export interface DeleteEvidence {
  /** `hook`: Cinder itself ordered the delete. `skipped`: an operator vouches for a volume that Cinder does not know. */
  cinderCheck: 'required' | 'skipped' | 'hook';
  /** A rollback or an earlier answer showed that the volume is this cloud's. */
  seen: boolean;
  /** The hook has confirmed that Cinder was told the volume is deleted. */
  cinderTold: boolean;
  /** A temporary volume's status when Cinder called the hook. */
  hookStatus?: string;
}

interface AskedVolume {
  volumeId: string;
  nameId?: string;
  array?: string;
}

export interface Released {
  verdict: 'released';
  /** Cinder has the volume, and calls it `deleting` or `error_deleting`. */
  recorded: boolean;
  /** If set, the only id that the volume's device can be named for. */
  nameId?: string;
  /** Where its device can be, as far as Cinder says. */
  arrays: string[];
}

export type CinderVerdict =
  | Released
  /** Cinder still offers the volume, so the delete must end. */
  | { verdict: 'offered'; blocker: Blocker }
  | { verdict: 'refused'; blocker: Blocker }
  /** Nothing shows that a device of this name would be this cloud's. */
  | { verdict: 'unproven'; blocker: Blocker; arrays: string[] }
  /** Asking again later may give another answer. */
  | { verdict: 'pending'; blocker: Blocker };

/** What Cinder says, at one moment. */
interface CinderView {
  volume?: CinderVolume;
  /** The other volumes whose device has the same name as this one's. */
  sharingName: CinderVolume[];
  /** The arrays that it has pools on. Unset if the credentials are not an admin's, so that a 404 proves nothing. */
  arrays?: string[];
}

export interface StuckVolume extends Pick<CinderVolume, 'gigabytes' | 'project' | 'changedAt'> {
  volumeId: string;
  array: string;
  nameId?: string;
}

export function isBeingDeleted({ status }: CinderVolume): boolean {
  return status === 'deleting' || status === 'error_deleting';
}

export async function cinderVerdict(
  source: CloudSource,
  asked: AskedVolume,
  evidence: DeleteEvidence,
): Promise<CinderVerdict> {
  try {
    const cloud = source();
    const view = cloud ? await readCinder(cloud, asked) : { sharingName: [] };
    return judge(view, asked, evidence);
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
    return { verdict: 'pending', blocker: blockers.unavailable(messageOf(error)) };
  }
}

/** The volume is read last: its status is what can change from one moment to the next. */
export async function readCinder(cloud: Cloud, asked: AskedVolume): Promise<CinderView> {
  const { cinder, borrowed } = cloud;
  const { volumeId, nameId } = asked;
  const name = nameId ?? volumeId;
  // A migration leaves a live volume on a device that is named for a temporary one, which Cinder then forgets.
  const [arrays, migrated, original] = await Promise.all([
    borrowed ? cinder.arraysIfAdmin() : cinder.arrays(),
    cinder.volumes({ _name_id: name }),
    name === volumeId ? undefined : cinder.volume(name),
  ]);
  const volume = await cinder.volume(volumeId);
  if (volume?.nameId && volume.nameId !== nameId) return readCinder(cloud, { ...asked, nameId: volume.nameId });
  const others = original ? [...migrated, original] : migrated;
  const sharingName = others.filter((other) => other.id !== volumeId && (other.nameId ?? other.id) === name);
  return { volume, sharingName, arrays };
}

function judge(
  { volume, sharingName, arrays }: CinderView,
  asked: AskedVolume,
  evidence: DeleteEvidence,
): CinderVerdict {
  if (volume && !isBeingDeleted(volume)) {
    return volume.status === evidence.hookStatus
      ? { verdict: 'pending', blocker: blockers.stillTemporary(volume) }
      : { verdict: 'offered', blocker: blockers.offered(volume) };
  }
  const liveOwner = sharingName.find((other) => !isBeingDeleted(other) && mayBeOn(other, asked.array ?? volume?.array));
  if (liveOwner) return { verdict: 'offered', blocker: blockers.migratedOnto(liveOwner) };
  if (!arrays) return judgeWithoutCinder(asked, evidence);
  return volume ? judgeBeingDeleted(volume, asked, evidence) : judgeAbsent(arrays, asked, evidence);
}

/** A volume that was migrated to other storage can keep the name that its old device has. */
function mayBeOn({ pool, array }: CinderVolume, serial: string | undefined): boolean {
  if (array) return serial === undefined || array === serial;
  return !pool?.includes('#');
}

function judgeBeingDeleted(
  volume: CinderVolume,
  asked: AskedVolume,
  { cinderCheck, cinderTold }: DeleteEvidence,
): CinderVerdict {
  const refused = (blocker: Blocker): CinderVerdict => ({ verdict: 'refused', blocker });
  // If the hook never got our answer, Cinder's own code is deleting the device by its id. Were unmoor to delete it
  // first, the id could be reused, and Cinder would erase another volume.
  if (cinderCheck === 'hook' && volume.status === 'deleting' && !cinderTold) {
    return { verdict: 'pending', blocker: blockers.deletingItself(volume) };
  }
  if (volume.replication) return refused(blockers.replicated(volume.replication));
  // Such a delete ends by having Cinder drop the record, which is wrong unless the device was looked for where it is.
  if (cinderCheck === 'required') {
    if (!volume.array) return refused(blockers.otherBackend(volume));
    if (asked.array && asked.array !== volume.array) return refused(blockers.otherArray(volume, asked.array));
    if (volume.groupId) return refused(blockers.groupMember(volume));
  }
  return { verdict: 'released', recorded: true, nameId: volume.nameId, arrays: volume.array ? [volume.array] : [] };
}

/** Cinder has no such volume. That alone proves nothing: any other cloud's Cinder would say the same. */
function judgeAbsent(arrays: string[], { volumeId, array }: AskedVolume, evidence: DeleteEvidence): CinderVerdict {
  const { cinderCheck, seen, cinderTold } = evidence;
  const released: Released = { verdict: 'released', recorded: false, arrays };
  if (seen || cinderTold || cinderCheck === 'skipped') return released;
  if (cinderCheck === 'required') return { verdict: 'unproven', blocker: blockers.unknown(volumeId), arrays };
  // The hook saw it in its own cloud, and the worker's credentials could be another's.
  return array && !arrays.includes(array)
    ? { verdict: 'pending', blocker: blockers.noPool(volumeId, array) }
    : released;
}

function judgeWithoutCinder({ volumeId }: AskedVolume, { cinderCheck, cinderTold }: DeleteEvidence): CinderVerdict {
  if (cinderCheck === 'required') return { verdict: 'refused', blocker: blockers.noCloud(volumeId) };
  if (cinderCheck === 'hook' && !cinderTold) return { verdict: 'pending', blocker: blockers.unconfirmed(volumeId) };
  return { verdict: 'released', recorded: false, arrays: [] };
}

/** Every project's volumes in `error_deleting` on these arrays. */
export async function stuckVolumes({ cinder }: Cloud, arrays: string[]): Promise<StuckVolume[]> {
  // `arrays()` throws without admin rights, when other projects' volumes would be silently missing.
  const [volumes] = await Promise.all([cinder.volumes({ status: 'error_deleting' }), cinder.arrays()]);
  const stuck: StuckVolume[] = [];
  for (const { id, array, nameId, gigabytes, project, changedAt } of volumes) {
    if (array && arrays.includes(array)) stuck.push({ volumeId: id, array, nameId, gigabytes, project, changedAt });
  }
  return stuck;
}
