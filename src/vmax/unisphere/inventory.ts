// Every device of an array, from the one listing that has whole records. The public one gives only device ids.
import { z } from 'zod';
import { blockers } from '../../contract/array-blockers.ts';
import { wwid } from '../../contract/names.ts';
import type { Connection } from './connection.ts';
import { ArrayFault } from './fault.ts';
import { boolean, device, names } from './resources.ts';

const snapshot = z
  .object({
    snapshotHeader: z.object({
      snapshotName: z.string(),
      generation: z.coerce.number().int(),
      snapid: z.coerce.number().int().optional(),
      timestamp: z.coerce.number().optional().catch(undefined),
      expired: boolean.default(false),
      secured: boolean.default(false),
    }),
    lnkSnapshotGenInfo: z.array(z.unknown()).default([]),
  })
  .transform(({ snapshotHeader: header, lnkSnapshotGenInfo: links }) => ({
    name: header.snapshotName,
    generation: header.generation,
    snapId: header.snapid || undefined,
    /** In milliseconds since the epoch, by the array's clock. */
    takenAt: header.timestamp || undefined,
    expired: header.expired,
    secured: header.secured,
    linked: links.length > 0,
  }));

const row = z
  .object({
    volumeHeader: z.object({
      volumeId: device,
      userDefinedIdentifier: z.string().nullish(),
      /** The identifier's field before API 91. */
      nameModifier: z.string().nullish(),
      capGB: z.number(),
      storageGroup: names,
      numSymDevMaskingViews: z.number(),
      wwn: z.string().optional(),
      effectiveWWN: z.string().optional(),
    }),
    rdfInfo: z.object({ RDF: boolean.default(false) }).optional(),
    timeFinderInfo: z
      .object({ snapVXSession: z.array(z.object({ srcSnapshotGenInfo: z.array(snapshot).default([]) })).default([]) })
      .optional(),
  })
  .transform(({ volumeHeader: header, rdfInfo, timeFinderInfo }) => ({
    device: header.volumeId,
    identifier: [header.userDefinedIdentifier, header.nameModifier].find((name) => name && name !== 'N/A') ?? undefined,
    gigabytes: header.capGB,
    groups: header.storageGroup,
    views: header.numSymDevMaskingViews,
    /** As a host sees it. The two halves of a Metro pair have the same. */
    wwid: wwid.safeParse(header.effectiveWWN).data ?? wwid.safeParse(header.wwn).data,
    replicated: rdfInfo?.RDF ?? false,
    snapshots: timeFinderInfo?.snapVXSession.flatMap((session) => session.srcSnapshotGenInfo) ?? [],
  }));

export type ListedDevice = z.infer<typeof row>;
export type ListedSnapshot = z.infer<typeof snapshot>;

/** The route is not in Dell's description, so a listing that lacks names or WWNs is a fault, not an empty array. */
export async function listDevices(connection: Connection): Promise<ListedDevice[]> {
  const devices = await connection.list(`/private${connection.provisioning}/volume`, row, 'listing');
  const named = devices.filter(({ identifier }) => identifier?.startsWith('OS-'));
  const lacks = (field: string): ArrayFault =>
    new ArrayFault(blockers.badReply(connection.server.name, `its list of devices lacks their ${field}`));
  if (named.some((each) => !each.wwid)) throw lacks('WWNs');
  const publiclyNamed = `${connection.provisioning}/volume?volume_identifier=${encodeURIComponent('<like>OS-')}`;
  if (devices.some(({ identifier }) => identifier)) return devices;
  if ((await connection.list(publiclyNamed, z.unknown(), 'listing')).length > 0) throw lacks('identifiers');
  return devices;
}

const wwns = z.object({ wwn: z.string(), effective_wwn: z.string().optional() });

/** The names under which a host can have the device. */
export async function readWwids(connection: Connection, id: string): Promise<string[]> {
  const reply = await connection.get(`${connection.provisioning}/volume/${id}`, wwns, 'inspection');
  const wwids = [reply.wwn, reply.effective_wwn || reply.wwn].map((name) => wwid.safeParse(name).data);
  if (wwids.every((name) => name !== undefined)) return wwids;
  throw new ArrayFault(blockers.badReply(connection.server.name, `device ${id} has no usable WWN`));
}

/** One device's snapshots as the listing has them, which alone says when each was taken in a form that can be read. */
export async function listSnapshots(connection: Connection, id: string): Promise<ListedSnapshot[]> {
  const { wwn } = await connection.get(`${connection.provisioning}/volume/${id}`, wwns, 'inspection');
  const path = `/private${connection.provisioning}/volume?wwn=${encodeURIComponent(wwn)}`;
  return (await connection.list(path, row, 'inspection')).find((each) => each.device === id)?.snapshots ?? [];
}
