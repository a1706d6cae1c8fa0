// Finds a volume and reads all that its delete depends on. Nothing here writes.

import { blockers } from '../../contract/array-blockers.ts';
import type { VmaxArray } from '../array.ts';
import type { Connection } from '../unisphere/connection.ts';
import { ArrayFault } from '../unisphere/fault.ts';
import { followUp, type Urgency } from '../unisphere/read-slots.ts';
import type { ArrayVolume, Sessions, Snapshot } from '../unisphere/resources.ts';
import { findByIdentifier, identifyDevice, type Owner, ownership } from './identity.ts';
import { type DeleteDecision, type DeleteTerms, type DeviceSurvey, decide, refusal } from './plan.ts';
import { findLink, isSafeToUnlink } from './snapvx.ts';

export interface DeviceQuestion extends Owner, Pick<DeleteTerms, 'policies'> {
  /** Unset, the backend decides. */
  symforce?: boolean;
  device?: string;
  /** `device` was typed by a person, and may be wrong. */
  doubtDevice?: boolean;
}

export interface DevicePlace {
  array: string;
  device: string;
  gigabytes: number;
}

/** `bareName` says that the device is named by the uuid alone: it is from before Pike, or has been unmanaged. */
export type ArrayFinding =
  (DeleteDecision & { place?: DevicePlace; bareName?: boolean }) | { kind: 'gone'; message: string };

/** Looks on each of `arrays`. With `device` there must be just one. */
export async function inspect(arrays: VmaxArray[], question: DeviceQuestion, urgency: Urgency): Promise<ArrayFinding> {
  const startedAt = Date.now();
  const [only] = arrays;
  const { device } = question;
  const found =
    device && only && arrays.length === 1
      ? await checkNamedDevice(only, device, question, urgency)
      : await searchArrays(arrays, question, urgency);
  if ('kind' in found) return found;
  const { array, volume } = found;
  const survey = await array.failover.through((connection) =>
    surveyDevice(array, connection, volume, followUp(urgency), startedAt),
  );
  return {
    ...decide(survey, { ...question, symforce: question.symforce ?? array.symforce }),
    place: { array: array.serial, device: volume.device, gigabytes: volume.gigabytes },
    bareName: ownership(volume.identifier, question) === 'legacy',
  };
}

type FoundDevice = { array: VmaxArray; volume: ArrayVolume };

function checkNamedDevice(
  array: VmaxArray,
  device: string,
  question: DeviceQuestion,
  urgency: Urgency,
): Promise<FoundDevice | ArrayFinding> {
  return array.failover.through(async (connection) => {
    const seen = await identifyDevice(connection, { ...question, array: array.serial, device }, urgency);
    // Cinder named this device. If it has no identifier now, its id has been reused for a device that is not Cinder's.
    const recycled = seen.kind === 'unidentified' && !seen.volume.identifier && !question.doubtDevice;
    if (seen.kind !== 'gone' && !recycled) {
      const { volume } = seen;
      // Unless Cinder named the device, one that is named for a migrated volume's own id is the migration's other half.
      const swapped =
        question.doubtDevice &&
        question.nameId &&
        ownership(volume.identifier, { volumeId: question.nameId }) === 'other';
      if (seen.kind === 'present' && !swapped) return { array, volume };
      return { kind: 'refused', blocker: blockers.unidentified(device, volume.identifier) };
    }
    const others = question.doubtDevice || recycled ? await findByIdentifier(connection, question, urgency) : [];
    if (others.length === 0) {
      if (seen.kind === 'gone') return seen;
      return { kind: 'gone', message: `no device has its identifier; device ${device} has none, and was left alone` };
    }
    const otherDevices = others.map((other) => other.device);
    return { kind: 'refused', blocker: blockers.elsewhere(device, otherDevices) };
  });
}

async function searchArrays(
  arrays: VmaxArray[],
  question: DeviceQuestion,
  urgency: Urgency,
): Promise<FoundDevice | ArrayFinding> {
  const searches = arrays.map(async (array) => {
    const volumes = await array.failover.through((connection) => findByIdentifier(connection, question, urgency));
    return volumes.map((volume) => ({ array, volume }));
  });
  const named = (await Promise.all(searches)).flat();
  const { device } = question;
  const hits = named.filter(({ volume }) => !device || volume.device === device);
  const places = (some: FoundDevice[]): string[] =>
    some.map(({ array, volume }) => `${volume.device} on ${array.serial}`);
  const [hit] = hits;
  if (hits.length > 1) return { kind: 'refused', blocker: blockers.ambiguous(places(hits)) };
  if (hit) {
    const unmanaged = !device && ownership(hit.volume.identifier, question) === 'legacy';
    if (unmanaged) return { kind: 'refused', blocker: blockers.unmanaged(hit.volume.device) };
    return hit;
  }
  if (device && named.length > 0) return { kind: 'refused', blocker: blockers.elsewhere(device, places(named)) };
  return {
    kind: 'gone',
    message: `no device of array ${arrays.map(({ serial }) => serial).join(' or ')} has its identifier`,
  };
}

async function surveyDevice(
  array: VmaxArray,
  connection: Connection,
  volume: ArrayVolume,
  urgency: Urgency,
  notBefore: number,
): Promise<DeviceSurvey> {
  const { device } = volume;
  const sessionsOf = (id: string): Promise<Sessions> => array.sessions(connection, id, urgency, notBefore);
  const [groups, own] = await Promise.all([
    Promise.all(volume.groups.map((name) => array.group(connection, name, urgency, notBefore))),
    volume.isSource || volume.isTarget ? sessionsOf(device) : undefined,
  ]);
  const { snapshots = [], linkedFrom } = own ?? {};
  const survey = { volume, groups, snapshots, cascading: [], freesFirst: connection.dialect.freesFirst };
  if (refusal(survey)) return survey;

  const origin = linkedFrom === undefined ? undefined : findLink((await sessionsOf(linkedFrom)).snapshots, device);
  if (own && !origin && (linkedFrom || snapshots.length === 0)) {
    const detail = `device ${device} is said to be in a SnapVX session, but none is listed`;
    throw new ArrayFault(blockers.badReply(connection.server.name, detail));
  }
  return { ...survey, origin, cascading: await cascadingTargets(device, snapshots, sessionsOf) };
}

/** The nocopy targets that have snapshots of their own. They are read only once every link has finished. */
async function cascadingTargets(
  source: string,
  snapshots: Snapshot[],
  sessionsOf: (device: string) => Promise<Sessions>,
): Promise<string[]> {
  const links = snapshots.flatMap((snapshot) => snapshot.links);
  if (!links.every(isSafeToUnlink)) return [];
  const targets = links.filter((link) => !link.copy && link.targetDevice !== source).map((link) => link.targetDevice);
  const sessions = await Promise.all(targets.map((target) => sessionsOf(target)));
  return targets.filter((_, index) => sessions[index]?.snapshots.length);
}
