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

const scopeFields = z.object({
  /** The targets and LUNs that are known to be this volume. */
  exports: z.array(z.string()),
  /** The numbers of the ports that the request's own paths go through. */
  ports: z.array(z.int()),
});
/** Tells a volume's disks from those of another that has been given the same WWID. */
export type Scope = z.infer<typeof scopeFields>;
const scope: z.ZodType<Scope> = scopeFields.loose();

const rival: z.ZodType<{ volume: string; generation: number }> = z.looseObject({
  volume: z.string(),
  generation: z.int(),
});

/** What a request first saw of a volume, and how far it has come. */
const pinFields = z.object({
  /** 2 if `scope` left out a disk, which a reader of format 1 would take. */
  format: z.literal([1, 2]),
  /** Names the volume's record and lock. */
  volume: z.string(),
  generation: z.int(),
  /** Absent when nothing of the volume was found. */
  wwid: z.string().optional(),
  /** The WWID is only that of whatever was at the volume's address. */
  byAddress: z.boolean(),
  /** Absent if the request has no address. Every disk with the WWID is then the volume's. */
  scope: scope.optional(),
  /** The addresses of its paths that the kernel has no name for. */
  nameless: z.array(z.string()).optional(),
  /** The record of the other volume that has its WWID. That connect does not supersede this detach. */
  rival: rival.optional(),
  /** The subjects of the request's other volumes, if something is built on both this one and other disks. */
  companions: z.array(z.string()).optional(),
  hadMap: z.boolean(),
  hadDevices: z.boolean(),
  /** Targets to log out of if their sessions end up empty. They can't be found once the paths have gone. */
  targets: z.array(target),
  /** The target has said that the LUN is gone or is another volume. */
  provenDead: z.boolean().optional(),
  /** The addresses of paths that were set offline for not answering. */
  shut: z.array(z.string()).optional(),
  /** A write-back has failed. The kernel then drops the pages, so the next write-back succeeds. */
  writesLost: z.boolean().optional(),
  quarantine: quarantine.optional(),
  remark: z.string().optional(),
  finished: z.boolean().optional(),
  /** It was reported as finished while its node records were still to be deleted. */
  owesLogout: z.boolean().optional(),
});
export type Pin = z.infer<typeof pinFields>;
export const pin: z.ZodType<Pin> = pinFields.loose();
