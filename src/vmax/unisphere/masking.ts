// What Unisphere says of the storage groups, masking views and initiators through which a device is exported.
import { z } from 'zod';
import type { Connection } from './connection.ts';
import { names } from './resources.ts';

const group = z
  .object({
    num_of_vols: z.number(),
    maskingview: names,
    slo: z.string().optional(),
    srp: z.string().optional(),
    workload: z.string().optional(),
  })
  .transform(({ num_of_vols, maskingview, slo, srp, workload }) => ({
    /** A parent counts its children's. */
    devices: num_of_vols,
    /** A child has its parent's. */
    views: maskingview,
    serviceLevel: slo === 'NONE' ? undefined : slo,
    srp,
    workload,
  }));

/** A view of a host group has no `hostId`. Cinder makes none of those. */
const view = z.object({ storageGroupId: z.string(), hostId: z.string().optional() });

export type MaskingGroup = z.infer<typeof group>;

export function pathOf(
  { provisioning }: Connection,
  kind: 'storagegroup' | 'maskingview' | 'host',
  name: string,
): string {
  return `${provisioning}/${kind}/${encodeURIComponent(name)}`;
}

export function findMaskingGroup(connection: Connection, name: string): Promise<MaskingGroup | undefined> {
  return connection.find(pathOf(connection, 'storagegroup', name), group, 'check');
}

export function readMaskingGroup(connection: Connection, name: string): Promise<MaskingGroup> {
  return connection.get(pathOf(connection, 'storagegroup', name), group, 'check');
}

/** The group that the view exports, and the initiators that it exports it to, in lower case. */
export async function readView(connection: Connection, name: string): Promise<{ group: string; initiators: string[] }> {
  const { storageGroupId, hostId } = await connection.get(pathOf(connection, 'maskingview', name), view, 'check');
  const host =
    hostId && (await connection.get(pathOf(connection, 'host', hostId), z.object({ initiator: names }), 'check'));
  return { group: storageGroupId, initiators: host ? host.initiator.map((each) => each.toLowerCase()) : [] };
}
