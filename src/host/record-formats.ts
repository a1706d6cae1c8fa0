// The stored formats of a volume's record and a request's pin. Unknown fields are advisory and are kept on write-back;
// a field that restricts what may be removed raises `format`.
import { z } from 'zod';

const recordFields = z.object({
  format: z.literal(1),
  /** The volume id; or, for a volume that was detached without one, its WWID or a digest of its address. */
  volume: z.string(),
  wwid: z.string().nullable(),
  generation: z.int(),
  connectedAt: z.number(),
  /** `detached` makes it a tombstone. */
  state: z.enum(['connected', 'detached']),
  /** Each instance that uses it, with the generation of its last connect. */
  instances: z.record(z.string(), z.int()),
  /** The last instances to have left it. Nova undefines their domains only after the disconnect. */
  departed: z.array(z.string()).optional(),
});
export type VolumeRecord = z.infer<typeof recordFields>;
export const volumeRecord: z.ZodType<VolumeRecord> = recordFields.loose();

const target: z.ZodType<{ portal: string; iqn: string }> = z.looseObject({ portal: z.string(), iqn: z.string() });
const quarantine: z.ZodType<{ writesLost: boolean; users: string }> = z.looseObject({
  writesLost: z.boolean(),
  users: z.string(),
});

/** What a request first saw of a volume, and how far it has come. */
const pinFields = z.object({
  format: z.literal(1),
  /** Names the volume's record and lock. */
  volume: z.string(),
  generation: z.int(),
  /** Absent when nothing of the volume was found. */
  wwid: z.string().optional(),
  /** The WWID is only that of whatever was at the volume's address. */
  byAddress: z.boolean(),
  hadMap: z.boolean(),
  hadDevices: z.boolean(),
  /** Sessions to log out of if they end up empty. Once the paths have gone, nothing else leads to them. */
  targets: z.array(target),
  /** The target has said that the LUN is gone or is another volume. */
  provenDead: z.boolean().optional(),
  quarantine: quarantine.optional(),
  remark: z.string().optional(),
  finished: z.boolean().optional(),
});
export type Pin = z.infer<typeof pinFields>;
export const pin: z.ZodType<Pin> = pinFields.loose();
