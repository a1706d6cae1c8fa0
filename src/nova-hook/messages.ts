// What the Nova hook sends, and the detach that it stands for.
import { z } from 'zod';
import type { DetachInput } from '../contract/detach-request.ts';
import { MAX_VOLUMES, requestId, uuid, wwid } from '../contract/names.ts';
import { isOperation, OPERATIONS } from '../contract/nova-operations.ts';
import type { VolumeRequest } from '../contract/volume.ts';
import { parseConnectionInfo } from '../openstack/connection-info.ts';
import { InputError } from '../util/errors.ts';
import { FLOWS, type Flow } from './flows.ts';

const format = z.literal(1, 'must be 1: the hook and the worker are of different versions');

const hookVolume = z.object({
  /** The id that the host's record is under, which after a Cinder migration is not the one in `connectionInfo`. */
  volumeId: uuid,
  generation: z.int().nonnegative(),
  wwid: wwid.nullish(),
  connectionInfo: z.looseObject({ multiattach: z.boolean().optional() }),
});

export const detachMessage = z.object({
  format,
  op: z.enum(['detach', 'plan']),
  flow: z.enum(Object.keys(FLOWS) as Flow[]),
  instance: uuid,
  requestId: requestId.optional().catch(undefined),
  ticket: uuid,
  requestedAt: z.int().positive(),
  waitMs: z.int().positive(),
  volumes: z.array(hookVolume).min(1).max(MAX_VOLUMES),
});
export type DetachMessage = z.infer<typeof detachMessage>;

export const hookMessage = z.discriminatedUnion('op', [
  detachMessage,
  z.object({ format, op: z.enum(['release', 'restore']), wwid }),
]);

/** Only addresses and identities are taken from `connectionInfo`, so no secret in it goes further. */
export function toDetachInput(host: string, message: DetachMessage): DetachInput {
  const { flow, instance, ticket, requestedAt } = message;
  const policy = FLOWS[flow];
  const volumes = message.volumes.map(toVolumeRequest);
  const by = `nova-hook (${flow})`;
  return {
    format: 1,
    host,
    instance,
    volumes,
    ticket,
    requestedAt,
    force: policy.quarantine ? { reason: policy.quarantine, by, automatic: true } : undefined,
    thenRepeat: isOperation(flow) ? OPERATIONS[flow].command(instance, volumes[0]?.volumeId ?? '') : undefined,
    origin: { by, requestId: message.requestId },
  };
}

function toVolumeRequest({ volumeId, generation, wwid, connectionInfo }: z.infer<typeof hookVolume>): VolumeRequest {
  const known = { volumeId, generation, multiattach: connectionInfo.multiattach || undefined };
  try {
    const parsed = parseConnectionInfo(connectionInfo, `connection_info of volume ${volumeId}`);
    return { ...parsed, ...known, wwid: wwid ?? parsed.wwid };
  } catch (error) {
    // A volume is found by its WWID, so invalid addresses need not stop its detach.
    if (error instanceof InputError && wwid) return { addresses: [], ...known, wwid };
    throw error;
  }
}
