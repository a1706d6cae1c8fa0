// What a detach is asked to remove.
import { z } from 'zod';
import { ENCRYPTED_LINK, IQN, MAX_PATHS, uuid, wwid } from './names.ts';

const lun = z.int().nonnegative();

const iscsiTarget = z.object({
  /** `host:port` in canonical form, with an IPv6 host in brackets. */
  portal: z.string().regex(/^(\[[0-9a-f:.]+(%[\w.-]+)?\]|[0-9a-z][0-9a-z._-]*):\d{1,5}$/, 'must be a portal'),
  iqn: z.string().regex(IQN, 'must be an iSCSI name'),
});

/** Where a LUN was exported. `lun` is the number that sysfs shows. Addresses get reused, so one is only a hint. */
const address = z.discriminatedUnion('transport', [
  iscsiTarget.extend({ transport: z.literal('iscsi'), lun }),
  z.object({ transport: z.literal('fc'), wwpn: z.string().regex(/^[0-9a-f]{16}$/, 'must be a WWPN'), lun }),
]);

export const volumeRequest = z
  .object({
    volumeId: uuid.optional(),
    wwid: wwid.optional(),
    addresses: z.array(address).max(MAX_PATHS).default([]),
    /** Other instances may keep using it. The detach then only removes this instance from the record. */
    multiattach: z.boolean().optional(),
    /** The record's generation when the request was made, if the requester could read it. */
    generation: z.int().nonnegative().optional(),
    encryptedLink: z.string().regex(ENCRYPTED_LINK).optional(),
  })
  .refine((volume) => volume.volumeId || volume.wwid || volume.addresses.length > 0, 'names no volume');

export type IscsiTarget = z.infer<typeof iscsiTarget>;
export type Address = z.infer<typeof address>;
export type VolumeRequest = z.infer<typeof volumeRequest>;
