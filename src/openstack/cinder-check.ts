// Whether Cinder has given a volume up. A detached, healthy volume passes every check that the array can make.

import type { Blocker } from '../contract/report.ts';
import { messageOf, UnavailableError } from '../util/errors.ts';
import type { CinderVolume } from './cinder.ts';
import { cinderBlockers as blockers } from './cinder-blockers.ts';
import type { Cloud } from './cloud.ts';

/** Asked at every step, so that changed credentials need no restart. Throws an UnavailableError if they are unusable. */
export type CloudSource = () => Cloud | undefined;

/** What a delete has to go on, besides Cinder's answer. */
export interface DeleteEvidence {
  /** `hook`: Cinder itself ordered the delete. `skipped`: an operator vouches for a volume that Cinder does not know. */
  cinderCheck: 'required' | 'skipped' | 'hook';
  /** A rollback or an earlier answer showed that the volume is this cloud's. */
  seen: boolean;
  /** The hook has confirmed that Cinder took the volume as deleted. */
  cinderTold: boolean;
  /** A temporary volume's status when Cinder called the hook. */
  hookStatus?: string;
}

export interface Asked {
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
  /** The volume lives, so its delete is over. */
  | { verdict: 'offered'; blocker: Blocker }
  | { verdict: 'refused'; blocker: Blocker }
  /** Nothing shows that a device of this name would be this cloud's. */
  | { verdict: 'unproven'; blocker: Blocker; arrays: string[] }
  /** Asking again later may give another answer. */
  | { verdict: 'pending'; blocker: Blocker };

/** What Cinder says, at one moment. */
interface Account {
  volume?: CinderVolume;
  /** The other volumes whose device has the same name as this one's. */
  namesakes: CinderVolume[];
  /** The arrays that it has pools on. Unset if the credentials are not an admin's, so that a 404 proves nothing. */
  arrays?: string[];
}

export interface StuckVolume {
  volumeId: string;
  array: string;
  nameId?: string;
}

export function isBeingDeleted({ status }: CinderVolume): boolean {
  return status === 'deleting' || status === 'error_deleting';
}

export async function cinderVerdict(
  source: CloudSource,
  asked: Asked,
  evidence: DeleteEvidence,
): Promise<CinderVerdict> {
  try {
    const cloud = source();
    return judge(cloud ? await readAccount(cloud, asked) : { namesakes: [] }, asked, evidence);
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
    return { verdict: 'pending', blocker: blockers.unavailable(messageOf(error)) };
  }
}

/** The volume is read last: its status is what can change from one moment to the next. */
async function readAccount(cloud: Cloud, asked: Asked): Promise<Account> {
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
  if (volume?.nameId && volume.nameId !== nameId) return readAccount(cloud, { ...asked, nameId: volume.nameId });
  const others = original ? [...migrated, original] : migrated;
  const namesakes = others.filter((other) => other.id !== volumeId && (other.nameId ?? other.id) === name);
  return { volume, namesakes, arrays };
}

function judge({ volume, namesakes, arrays }: Account, asked: Asked, evidence: DeleteEvidence): CinderVerdict {
  if (volume && !isBeingDeleted(volume)) {
    return volume.status === evidence.hookStatus
      ? { verdict: 'pending', blocker: blockers.stillTemporary(volume) }
      : { verdict: 'offered', blocker: blockers.offered(volume) };
  }
  const heir = namesakes.find((other) => !isBeingDeleted(other) && mayBeOn(other, asked.array ?? volume?.array));
  if (heir) return { verdict: 'offered', blocker: blockers.migratedOnto(heir) };
  if (!arrays) return withNoWayToAsk(asked, evidence);
  return volume ? beingDeleted(volume, asked, evidence) : forgotten(arrays, asked, evidence);
}

/** A volume that was migrated to other storage can keep the name that its old device has. */
function mayBeOn({ pool, array }: CinderVolume, serial: string | undefined): boolean {
  if (array) return serial === undefined || array === serial;
  return !pool?.includes('#');
}

function beingDeleted(volume: CinderVolume, asked: Asked, { cinderCheck, cinderTold }: DeleteEvidence): CinderVerdict {
  const refused = (blocker: Blocker): CinderVerdict => ({ verdict: 'refused', blocker });
  // A hook that lost its answer has gone on to Cinder's own code, which would erase whoever has the device id next.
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

/** Any other cloud would deny knowing the volume too. */
function forgotten(arrays: string[], { volumeId, array }: Asked, evidence: DeleteEvidence): CinderVerdict {
  const { cinderCheck, seen, cinderTold } = evidence;
  const released: Released = { verdict: 'released', recorded: false, arrays };
  if (seen || cinderTold || cinderCheck === 'skipped') return released;
  if (cinderCheck === 'required') return { verdict: 'unproven', blocker: blockers.unknown(volumeId), arrays };
  // The hook saw it in its own cloud, and the worker's credentials could be another's.
  return array && !arrays.includes(array)
    ? { verdict: 'pending', blocker: blockers.noPool(volumeId, array) }
    : released;
}

function withNoWayToAsk({ volumeId }: Asked, { cinderCheck, cinderTold }: DeleteEvidence): CinderVerdict {
  if (cinderCheck === 'required') return { verdict: 'refused', blocker: blockers.noCloud(volumeId) };
  if (cinderCheck === 'hook' && !cinderTold) return { verdict: 'pending', blocker: blockers.unconfirmed(volumeId) };
  return { verdict: 'released', recorded: false, arrays: [] };
}

/** Every project's volumes in `error_deleting` on these arrays. */
export async function stuckVolumes({ cinder }: Cloud, arrays: string[]): Promise<StuckVolume[]> {
  // Without admin rights, other projects' volumes would be silently missing.
  const [volumes] = await Promise.all([cinder.volumes({ status: 'error_deleting' }), cinder.arrays()]);
  return volumes.flatMap(({ id, array, nameId }) =>
    array && arrays.includes(array) ? [{ volumeId: id, array, nameId }] : [],
  );
}
