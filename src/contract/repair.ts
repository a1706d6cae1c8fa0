// What `unmoor repair` asks for, and why it may be refused.
import { z } from 'zod';
import { arraySerial, deviceId } from './array-names.ts';
import { hostName, origin, uuid } from './names.ts';
import type { Blocker } from './report.ts';

const common = z.object({ format: z.literal(1), origin, volumeId: uuid, dryRun: z.boolean().optional() });
const onDevice = common.extend({ array: arraySerial, device: deviceId });

/** A time that the audit read from Cinder or the array, and that is compared only with that same source's. */
const asOf = z.iso.datetime('must be a time as the audit prints it, such as 2026-01-05T09:30:00.000Z');

export const REPAIRS = {
  'stale-export': onDevice.extend({
    kind: z.literal('stale-export'),
    host: hostName,
    skipCinderCheck: z.boolean().optional(),
  }),
  'stale-snapshot': onDevice.extend({ kind: z.literal('stale-snapshot'), asOf: asOf.optional() }),
  'stuck-volume': common.extend({ kind: z.literal('stuck-volume'), asOf }),
  'missing-device': common.extend({ kind: z.literal('missing-device'), array: arraySerial }),
};

export type RepairKind = keyof typeof REPAIRS;
export type RepairInput<Kind extends RepairKind = RepairKind> = z.infer<(typeof REPAIRS)[Kind]>;

export const repairBlockers = {
  outdated: (change: string): Blocker => ({
    code: 'finding-outdated',
    message: change,
    next: 'Run unmoor audit again.',
  }),
  unknown: (): Blocker => ({
    code: 'cinder-other-cloud',
    message: "the control worker's Cinder does not know the volume, so it may be another cloud's",
    next: 'If you are sure that no cloud uses the volume, add --skip-cinder-check.',
  }),
  attached: (volumeId: string, attachmentId: string): Blocker => ({
    code: 'volume-attached',
    message: `volume ${volumeId} has attachment ${attachmentId}`,
    next: 'Detach it through Nova, then run unmoor audit again.',
  }),
  hostHasIt: (host: string, wwid: string): Blocker => ({
    code: 'host-has-volume',
    message: `${host} still has devices of ${wwid}`,
    next: `unmoor detach --wwid ${wwid} --host ${host}`,
  }),
  hostSilent: (host: string, reason: string): Blocker => ({
    code: 'host-unconfirmed',
    message: `${host} cannot say whether it still has the volume: ${reason}`,
    next: `Check it with: unmoor hosts ${host}`,
  }),
  otherInitiators: (host: string, views: string[]): Blocker => ({
    code: 'host-unconfirmed',
    message: `the initiators of masking view ${views.join(', ')} are not all ${host}'s`,
    next: 'Look the initiators up in Unisphere, and give their host as --host.',
  }),
};
