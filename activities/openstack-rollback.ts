// The rollback's activities.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { z } from 'zod';
import { messageOf } from '../src/errors.ts';
import type { Logger } from '../src/log.ts';
import { hostName, uuid } from '../src/names.ts';
import { required } from '../src/openstack/cloud.ts';
import { planRollback, type RollbackPlan } from '../src/openstack/rollback-plan.ts';
import { deleteOnTermination, unmap } from '../src/openstack/rollback-steps.ts';
import { type Item, isOpen } from '../src/report.ts';
import { listQueue } from '../src/service/array-queue.ts';
import { describeWork } from '../src/service/work.ts';
import { activity, type StepContext } from './context.ts';
import { type CloudSource, parkable, stepInput } from './openstack.ts';

const ASK_NOVA_EVERY_MS = 10_000;

const planInput = stepInput.extend({ instance: uuid });
const volumeInput = planInput.extend({ volumeId: uuid, lastUse: z.string().optional() });
const unmapInput = volumeInput.extend({ attachmentId: uuid, skippedHost: hostName.optional() });
const queuedInput = stepInput.extend({ volumeId: uuid });
const watchInput = stepInput.extend({
  workflowId: z.string(),
  /** The `mark` of what the rollback saw last. */
  seen: z.string().optional(),
  host: hostName.optional(),
  /** For this long, only an ending is worth reporting. */
  quietMs: z.number().default(0),
});

/** What has become of a detach or delete of one volume. */
export type Sighting = { item: Item; mark: string } | 'host-down';

/** `arrays` are those that this worker can delete from. */
export type Plan = RollbackPlan & { arrays: string[] };

export interface RollbackActivities {
  planRollback(input: z.infer<typeof planInput>): Promise<Plan>;
  unmapVolume(input: z.infer<typeof unmapInput>): ReturnType<typeof unmap>;
  deleteInCinder(input: z.infer<typeof volumeInput>): ReturnType<typeof deleteOnTermination>;
  /** The ids of open deletes of the volume, such as the one that the Cinder hook has just queued. */
  findQueuedDeletes(input: z.infer<typeof queuedInput>): Promise<string[]>;
  /** Returns when the workflow ends, parks or moves on, or when Nova has `host` forced down. */
  watchWork(input: z.infer<typeof watchInput>): Promise<Sighting>;
}

interface Dependencies {
  cloud: CloudSource;
  arrays(): string[];
  client: Client;
  log: Logger;
}

export function rollbackActivities({ cloud, arrays, client, log }: Dependencies): RollbackActivities {
  return {
    planRollback: activity(log, planInput, async ({ instance }) => ({
      ...(await planRollback(cloud(), instance)),
      arrays: arrays(),
    })),
    unmapVolume: parkable(log, unmapInput, (input, context) => unmap(required(cloud()), input, context)),
    deleteInCinder: parkable(log, volumeInput, (input, context) =>
      deleteOnTermination(required(cloud()), input, context),
    ),
    findQueuedDeletes: activity(log, queuedInput, async ({ volumeId }) => {
      return (await listQueue(client, { volumeId })).map(({ workflowId }) => workflowId);
    }),
    watchWork: activity(log, watchInput, (input, context) => watch(client, cloud, input, context)),
  };
}

async function watch(
  client: Client,
  cloud: CloudSource,
  { workflowId, seen, host, quietMs }: z.infer<typeof watchInput>,
  { signal, log, report }: StepContext,
): Promise<Sighting> {
  const quietUntil = Date.now() + quietMs;
  let askedAt = 0;
  for (let pause = 25; ; pause = Math.min(pause * 1.3, 2000)) {
    const { items, activity: doing } = await describeWork(client, workflowId);
    const [item] = items;
    if (!item) throw new Error(`${workflowId} reports no volume`);
    const troubled = item.state === 'blocked' || item.state === 'waiting' || item.state === 'cancelled';
    if (host && (troubled || pause === 2000) && Date.now() - askedAt > ASK_NOVA_EVERY_MS) {
      askedAt = Date.now();
      try {
        if (await required(cloud()).nova.isForcedDown(host)) return 'host-down';
      } catch (error) {
        // The detach needs no Nova, so it is followed while Nova is down.
        log.warn({ host, error: messageOf(error) }, 'cannot tell whether the host is forced down');
      }
    }
    const mark = item.state === 'running' ? 'running' : JSON.stringify(item);
    if (mark !== seen && (!isOpen(item) || Date.now() >= quietUntil)) return { item, mark };
    report({ progress: doing.join(', ') || workflowId });
    await sleep(pause, undefined, { signal });
  }
}
