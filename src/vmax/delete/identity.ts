// Which volume a device belongs to. Device ids and WWNs are reused, so the identifier is the only evidence.
import { blockers } from '../../contract/array-blockers.ts';
import type { Connection } from '../unisphere/connection.ts';
import { ArrayFault } from '../unisphere/fault.ts';
import { followUp, type Urgency } from '../unisphere/read-slots.ts';
import { type ArrayVolume, listByIdentifier, readVolume } from '../unisphere/resources.ts';

export interface Owner {
  volumeId: string;
  nameId?: string;
}

export interface Target extends Owner {
  array: string;
  device: string;
}

/** `legacy` is the bare uuid, which releases before Pike wrote, and which unmanaging a volume leaves too. */
export function ownership(identifier: string | undefined, owner: Owner): 'ours' | 'legacy' | 'other' | 'unknown' {
  const name = identifier?.trim().toLowerCase() ?? '';
  const ids = [owner.volumeId, owner.nameId ?? owner.volumeId];
  if (ids.some((id) => name === `os-${id}`)) return 'ours';
  if (ids.includes(name)) return 'legacy';
  // A blank, truncated or extended identifier does not prove that the device is another volume's.
  const overlaps = ids.some((id) => `os-${id}`.includes(name) || name.includes(id));
  return overlaps ? 'unknown' : 'other';
}

export type DeviceIdentity =
  { kind: 'present' | 'unidentified'; volume: ArrayVolume } | { kind: 'gone'; message: string };

export async function identifyDevice(
  connection: Connection,
  target: Target,
  urgency: Urgency,
): Promise<DeviceIdentity> {
  const { array, device } = target;
  const volume = await readVolume(connection, device, urgency);
  if (volume) {
    const whose = ownership(volume.identifier, target);
    if (whose !== 'other') return { kind: whose === 'unknown' ? 'unidentified' : 'present', volume };
    return { kind: 'gone', message: `device ${device} now belongs to "${volume.identifier}", and was left alone` };
  }
  // An array that this Unisphere does not manage is a 404 too, but then its volumes can't be listed either.
  const listed = await listByIdentifier(connection, `OS-${target.nameId ?? target.volumeId}`, urgency);
  if (listed.includes(device)) {
    throw new ArrayFault(blockers.badReply(connection.server.name, `device ${device} is listed, but not found`));
  }
  return { kind: 'gone', message: `array ${array} has no device ${device}` };
}

/**
 * The devices that are named for this volume. A migration swaps the names of two volumes, so once there is a
 * `nameId`, a device named for the volume's own id is another volume's.
 */
export async function findByIdentifier(connection: Connection, owner: Owner, urgency: Urgency): Promise<ArrayVolume[]> {
  const id = owner.nameId ?? owner.volumeId;
  for (const identifier of [`OS-${id}`, id]) {
    const devices = await listByIdentifier(connection, identifier, urgency);
    const volumes = await Promise.all(devices.map((device) => readVolume(connection, device, followUp(urgency))));
    if (volumes.includes(undefined)) {
      throw new ArrayFault(blockers.badReply(connection.server.name, `a device of ${id} is listed, but not found`));
    }
    const named = volumes.filter(
      (volume): volume is ArrayVolume => volume?.identifier?.toLowerCase() === identifier.toLowerCase(),
    );
    if (named.length > 0) return named;
  }
  return [];
}
