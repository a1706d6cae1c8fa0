// What travels over the Cinder hook's socket. A hook of 0.1.0 sends only the first two actions.
import { z } from 'zod';
import { arraySerial } from '../contract/array-names.ts';
import { requestId, uuid } from '../contract/names.ts';

const message = z.object({ format: z.literal(1) });
const workflowId = z.string().max(1000);

const aboutDevice = message.extend({
  array: arraySerial,
  providerLocation: z.string().max(4096).nullish(),
  /** These two only label the work, so an odd one is dropped. */
  requestId: requestId.optional().catch(undefined),
  user: z.string().max(200).optional().catch(undefined),
  waitedSeconds: z.number().nonnegative().default(0),
  /** Set once a `pending` answer has named it. */
  workflowId: workflowId.nullish(),
});

const deleteVolume = aboutDevice.extend({
  action: z.literal('delete-volume'),
  volumeId: uuid,
  nameId: uuid.nullish(),
  status: z.string().nullish(),
  /** Cinder made it for a backup, a revert or a migration. */
  temporary: z.boolean().optional(),
  /** When the hook stops waiting for the answer, in milliseconds since the epoch. It shares this machine's clock. */
  expiresAt: z.number().optional(),
});

const releaseSnapshot = aboutDevice.extend({
  action: z.literal('release-snapshot'),
  /** Its volume or its group snapshot is being deleted with it. */
  cascade: z.boolean().default(false),
});

/** The hook has the answer to a delete, and returns success to Cinder. */
const confirmDone = message.extend({ action: z.literal('confirm-done'), workflowId });

export const hookReport = z.object({
  backend: z.string().max(255),
  array: z.string().max(255),
  /** Cinder's version. */
  cinder: z.string().max(255),
  /** The fingerprint of the hook's files. Version 0.1.0 sends none. */
  hook: z.string().max(255).optional(),
  misfits: z.array(z.string().max(1000)).max(100),
});
const report = message.extend({ action: z.literal('report'), ...hookReport.shape });

/** `unmoor doctor` asks which hooks are running, and names the backends that it expects. */
const rollCall = message.extend({ action: z.literal('roll-call'), backends: z.array(z.string()) });

export const cinderHookRequest = z.discriminatedUnion('action', [
  deleteVolume,
  releaseSnapshot,
  confirmDone,
  report,
  rollCall,
]);

export type CinderHookRequest = z.infer<typeof cinderHookRequest>;
export type DeleteVolume = z.infer<typeof deleteVolume>;
export type ReleaseSnapshot = z.infer<typeof releaseSnapshot>;
export type HookReport = z.infer<typeof hookReport>;

export interface HookReply {
  /** `stock` leaves it to Cinder's own code, `busy` keeps it, and `pending` means "ask again". */
  outcome: 'done' | 'stock' | 'busy' | 'pending';
  message: string;
  workflowId?: string;
}
