// The rollback's activities, and a detach's one question to Cinder.
import type { Client } from '@temporalio/client';
import { z } from 'zod';
import { hostName, uuid } from '../../src/contract/names.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';
import type { CloudSource } from '../../src/openstack/cinder-check.ts';
import { required } from '../../src/openstack/cloud.ts';
import { attachedOn, planRollback, type RollbackPlan } from '../../src/openstack/rollback-plan.ts';
import { deleteOnTermination, unmap } from '../../src/openstack/rollback-steps.ts';
import type { Logger } from '../../src/util/log.ts';
import { listQueue } from '../../src/work/array-queue.ts';
import { activity, type StepContext } from '../context.ts';
import {
  type ChildStatus,
  type ChildWatchInput,
  childWatchInput,
  type WatchedChild,
  watchChild,
} from './child-watch.ts';
import { cloudStep, stepInput } from './cinder.ts';

const planInput = stepInput.extend({ instance: uuid });
const volumeInput = planInput.extend({ volumeId: uuid, lastUse: z.string().optional() });
const unmapInput = volumeInput.extend({ attachmentId: uuid, skippedHost: hostName.optional() });
const deleteInput = volumeInput.extend({ planIsFresh: z.boolean().optional() });
const attachmentsInput = planInput.extend({ host: hostName });
const queuedInput = stepInput.extend({ volumeId: uuid });

/** `arrays` are those that some control worker can delete from. */
export type ServedRollbackPlan = RollbackPlan & { arrays: string[] };

export interface RollbackActivities {
  planRollback(input: z.infer<typeof planInput>): Promise<ServedRollbackPlan>;
  unmapVolume(input: z.infer<typeof unmapInput>): ReturnType<typeof unmap>;
  deleteInCinder(input: z.infer<typeof deleteInput>): ReturnType<typeof deleteOnTermination>;
  /** The ids of open deletes of the volume, such as the one that the Cinder hook has just queued. */
  findQueuedDeletes(input: z.infer<typeof queuedInput>): Promise<string[]>;
  findAttachments(input: z.infer<typeof attachmentsInput>): Promise<VolumeRequest[]>;
  /** Returns when the workflow ends or its state changes, or when Nova has `host` forced down. */
  watchWork(input: ChildWatchInput): Promise<ChildStatus>;
}

interface Dependencies {
  cloud: CloudSource;
  arrays(): Promise<string[]>;
  client: Client;
  log: Logger;
}

export function rollbackActivities({ cloud, arrays, client, log }: Dependencies): RollbackActivities {
  return {
    planRollback: activity(log, planInput, async ({ instance }) => ({
      ...(await planRollback(cloud(), instance)),
      arrays: await arrays(),
    })),
    unmapVolume: cloudStep(log, unmapInput, (input, context) => unmap(required(cloud()), input, context)),
    deleteInCinder: cloudStep(log, deleteInput, (input, context) =>
      deleteOnTermination(required(cloud()), input, context),
    ),
    findQueuedDeletes: activity(log, queuedInput, async ({ volumeId }) => {
      return (await listQueue(client, { volumeId })).map(({ workflowId }) => workflowId);
    }),
    findAttachments: activity(log, attachmentsInput, ({ instance, host }) =>
      attachedOn(required(cloud()), instance, host),
    ),
    watchWork: activity(log, childWatchInput, (input, context: StepContext<WatchedChild>) =>
      watchChild(client, cloud, input, context),
    ),
  };
}
