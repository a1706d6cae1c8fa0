// The activities that speak to Cinder on behalf of a delete.
import { ApplicationFailure, ApplicationFailureCategory } from '@temporalio/common';
import { type ZodType, z } from 'zod';
import { origin, uuid } from '../../src/contract/names.ts';
import { type CinderVerdict, type CloudSource, cinderVerdict } from '../../src/openstack/cinder-check.ts';
import { type CinderHeld, dropRecord } from '../../src/openstack/cinder-delete.ts';
import { required } from '../../src/openstack/cloud.ts';
import type { Logger } from '../../src/util/log.ts';
import { activity, type StepContext } from '../context.ts';

export const stepInput = z.object({
  format: z.literal(1),
  origin,
  /** The code of the blocker that the workflow is waiting on. */
  parkedOn: z.string().optional(),
});
export type CloudStepInput = z.infer<typeof stepInput>;

const volumeInput = stepInput.extend({ volumeId: uuid });
const checkInput = volumeInput.extend({ array: z.string() });

export interface CinderActivities {
  /** Only a delete that unmoor 0.1 began asks for this. Its writes pass the gate like any other's. */
  checkCinder(input: z.infer<typeof checkInput>): Promise<CinderVerdict>;
  settleCinder(input: z.infer<typeof volumeInput>): Promise<'dropped' | CinderHeld>;
}

/** A step that meets the same blocker again fails, so that Temporal retries it, which adds nothing to the history. */
export function cloudStep<Input extends CloudStepInput, Result extends object | string>(
  log: Logger,
  schema: ZodType<Input>,
  work: (input: Input, context: StepContext) => Promise<Result>,
): (input: Input) => Promise<Result> {
  return activity(log, schema, async (input, context) => {
    const result = await work(input, context);
    const { held }: Partial<CinderHeld> = Object(result);
    if (!held || held.code !== input.parkedOn) return result;
    throw ApplicationFailure.create({ message: held.message, category: ApplicationFailureCategory.BENIGN });
  });
}

export function cinderActivities(cloud: CloudSource, log: Logger): CinderActivities {
  return {
    checkCinder: activity(log, checkInput, (asked) =>
      cinderVerdict(cloud, asked, { cinderCheck: 'required', seen: true, cinderTold: false }),
    ),
    settleCinder: cloudStep(log, volumeInput, ({ volumeId, parkedOn }, context) =>
      dropRecord(required(cloud()).cinder, volumeId, parkedOn !== 'cinder-deleting', context),
    ),
  };
}
