// What Unisphere says of volumes, storage groups and SnapVX sessions, in one form for every API version.
import { z } from 'zod';
import type { Connection } from './connection.ts';
import type { Urgency } from './read-slots.ts';

export const boolean = z.union([z.boolean(), z.stringbool()]);
export const names = z.array(z.string()).default([]);
export const device = z.string().regex(/^[0-9A-F]+$/);
/** Before PowerMaxOS 5978.711, the SnapVX routes follow a device's id with a colon and its identifier. */
const labelledDevice = z
  .string()
  .transform((name) => name.replace(/:.*/s, ''))
  .pipe(device);

const volume = z
  .object({
    volumeId: device,
    volume_identifier: z.string().nullish(),
    cap_gb: z.number().default(0),
    allocated_percent: z.number().default(0),
    storageGroupId: names,
    num_of_front_end_paths: z.number().default(0),
    snapvx_source: boolean,
    snapvx_target: boolean,
    rdfGroupId: z.array(z.object({ rdf_group_number: z.number() })).default([]),
  })
  .transform((reply) => ({
    device: reply.volumeId,
    identifier: reply.volume_identifier || undefined,
    gigabytes: reply.cap_gb,
    allocatedPercent: reply.allocated_percent,
    groups: reply.storageGroupId,
    exported: reply.num_of_front_end_paths > 0,
    isSource: reply.snapvx_source,
    isTarget: reply.snapvx_target,
    rdfGroups: reply.rdfGroupId.map((group) => group.rdf_group_number),
  }));

const group = z
  .object({
    storageGroupId: z.string(),
    num_of_masking_views: z.number().default(0),
    maskingview: names,
    snapshot_policies: names,
  })
  .transform((reply) => ({
    masked: reply.num_of_masking_views > 0 || reply.maskingview.length > 0,
    views: reply.maskingview,
    policies: reply.snapshot_policies,
  }));

const link = z.object({
  targetDevice: device,
  state: z.string().default('unknown'),
  copy: boolean.optional(),
  defined: boolean.optional(),
  percentageCopied: z.number().optional(),
});

const snapshot = z.object({
  snapshotName: z.string(),
  generation: z.coerce.number().int(),
  snap_id: z.coerce.number().int().optional(),
  expired: boolean.default(false),
  secured: boolean.default(false),
  linkedDevices: z.array(link).default([]),
});

const sessions = z
  .object({
    deviceName: labelledDevice,
    snapshotSrcs: z.array(snapshot).default([]),
    snapshotLnks: z.array(z.object({ linkSourceName: labelledDevice })).default([]),
  })
  .transform(({ deviceName: source, snapshotSrcs, snapshotLnks }) => ({
    snapshots: snapshotSrcs.map((reply) => ({
      source,
      name: reply.snapshotName,
      snapId: reply.snap_id || undefined,
      generation: reply.generation,
      expired: reply.expired,
      secured: reply.secured,
      links: reply.linkedDevices,
    })),
    /** The device that this one is a target of. A restore links a device to itself, and does not count. */
    linkedFrom: snapshotLnks.map((from) => from.linkSourceName).find((from) => from !== source),
  }));

export type ArrayVolume = z.infer<typeof volume>;
export type Group = z.infer<typeof group>;
export type Link = z.infer<typeof link>;
export type Sessions = z.infer<typeof sessions>;
export type Snapshot = Sessions['snapshots'][number];

export function readVolume(connection: Connection, id: string, urgency: Urgency): Promise<ArrayVolume | undefined> {
  const asked = volume.refine((found) => found.device === id);
  return connection.find(`${connection.provisioning}/volume/${id}`, asked, urgency);
}

export function readGroup(connection: Connection, name: string, urgency: Urgency): Promise<Group> {
  return connection.get(`${connection.provisioning}/storagegroup/${encodeURIComponent(name)}`, group, urgency);
}

/** A device that is gone has no sessions. No write relies on that answer alone. */
export async function readSessions(connection: Connection, id: string, urgency: Urgency): Promise<Sessions> {
  const found = await connection.find(`${connection.replication}/volume/${id}/snapshot`, sessions, urgency);
  return found ?? { snapshots: [], linkedFrom: undefined };
}

/** Some releases match the exact identifier and some any substring, so each hit must still be read. */
export function listByIdentifier(connection: Connection, identifier: string, urgency: Urgency): Promise<string[]> {
  const row = z.object({ volumeId: device }).transform(({ volumeId }) => volumeId);
  const path = `${connection.provisioning}/volume?volume_identifier=${encodeURIComponent(identifier)}`;
  return connection.list(path, row, urgency);
}
