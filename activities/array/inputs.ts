// The inputs of the array activities. They name devices; addresses and credentials are the worker's own.
import { z } from 'zod';
import { arraySerial, deviceId } from '../../src/contract/array-names.ts';
import { origin, uuid } from '../../src/contract/names.ts';

export const name = z.string().regex(/^(?!\.+$)[^\p{Cc}]{1,128}$/u, 'must be a name on the array');

/** What the workflow knows that bears on Cinder's answer. */
const grounds = z.object({
  cinderCheck: z.enum(['required', 'skipped', 'hook']),
  seen: z.boolean(),
  cinderTold: z.boolean(),
  hookStatus: z.string().optional(),
  /** Its device has been seen named `OS-<id>`. */
  hadFullName: z.boolean(),
});

/** An activity that unmoor 0.1 scheduled has no `grounds`. It writes nothing, and the workflow inspects again. */
export const base = z.object({ format: z.literal(1), origin, grounds: grounds.optional() });

const owner = z.object({ volumeId: uuid, nameId: uuid.optional() });

export const target = owner.extend({ array: arraySerial, device: deviceId });

export const question = owner.extend({
  array: arraySerial.optional(),
  device: deviceId.optional(),
  doubtDevice: z.boolean().optional(),
  symforce: z.boolean().optional(),
  /** This is not the delete's first look at the volume. */
  hasWaited: z.boolean().optional(),
  policies: z.array(name),
});

export const snapshot = z.object({ source: deviceId, name, snapId: z.int().optional() });

export const link = snapshot.extend({ target: deviceId });

export const step = base.extend({ target, groups: z.array(name) });

export type Grounds = z.infer<typeof grounds>;
export type Question = z.infer<typeof question>;
export type ArrayStepInput = z.infer<typeof step>;
