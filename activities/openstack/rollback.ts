// The rollback's activities, and a detach's one question to Cinder.
import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure } from '@temporalio/activity';
import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import { z } from 'zod';
import { hostName, uuid } from '../../src/contract/names.ts';
import type { Item } from '../../src/contract/report.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';
import type { CloudSource } from '../../src/openstack/cinder-check.ts';
import { required } from '../../src/openstack/cloud.ts';
import { attachedOn, planRollback, type RollbackPlan } from '../../src/openstack/rollback-plan.ts';
import { deleteOnTermination, unmap } from '../../src/openstack/rollback-steps.ts';
import { messageOf } from '../../src/util/errors.ts';
import type { Logger } from '../../src/util/log.ts';
import { listQueue } from '../../src/work/array-queue.ts';
import { describeWork } from '../../src/work/work.ts';
import { activity, type StepContext } from '../context.ts';
import { parkable, stepInput } from './cinder.ts';

const ASK_NOVA_EVERY_MS = 10_000;
const LONGEST_PAUSE_MS = 2000;
/** Watches beyond this many give up their worker's slot between looks, so that they starve no other step. */
const MOST_RESIDENT = 32;
/** They come back in turn, this far apart, so that hundreds of them do not swamp Temporal. */
const TURN_MS = 50;

const planInput = stepInput.extend({ instance: uuid });
const volumeInput = planInput.extend({ volumeId: uuid, lastUse: z.string().optional() });
const unmapInput = volumeInput.extend({ attachmentId: uuid, skippedHost: hostName.optional() });
const deleteInput = volumeInput.extend({ planIsFresh: z.boolean().optional() });
const attachmentsInput = planInput.extend({ host: hostName });
const queuedInput = stepInput.extend({ volumeId: uuid });
const watchInput = stepInput.extend({
  workflowId: z.string(),
  /** The `mark` of what the rollback saw last. */
  seen: z.string().optional(),
  host: hostName.optional(),
});

/** What has become of a detach or delete of one volume. */
export type ChildStatus = { item: Item; mark: string } | 'host-down';

/** `arrays` are those that some control worker can delete from. */
export type ServedRollbackPlan = RollbackPlan & { arrays: string[] };

export interface RollbackActivities {
  planRollback(input: z.infer<typeof planInput>): Promise<ServedRollbackPlan>;
  unmapVolume(input: z.infer<typeof unmapInput>): ReturnType<typeof unmap>;
  deleteInCinder(input: z.infer<typeof deleteInput>): ReturnType<typeof deleteOnTermination>;
  /** The ids of open deletes of the volume, such as the one that the Cinder hook has just queued. */
  findQueuedDeletes(input: z.infer<typeof queuedInput>): Promise<string[]>;
  findAttachments(input: z.infer<typeof attachmentsInput>): Promise<VolumeRequest[]>;
  /** Returns when the workflow ends, parks or moves on, or when Nova has `host` forced down. */
  watchWork(input: z.infer<typeof watchInput>): Promise<ChildStatus>;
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
    unmapVolume: parkable(log, unmapInput, (input, context) => unmap(required(cloud()), input, context)),
    deleteInCinder: parkable(log, deleteInput, (input, context) =>
      deleteOnTermination(required(cloud()), input, context),
    ),
    findQueuedDeletes: activity(log, queuedInput, async ({ volumeId }) => {
      return (await listQueue(client, { volumeId })).map(({ workflowId }) => workflowId);
    }),
    findAttachments: activity(log, attachmentsInput, ({ instance, host }) =>
      attachedOn(required(cloud()), instance, host),
    ),
    watchWork: activity(log, watchInput, (input, context: StepContext<WatchedChild>) =>
      watch(client, cloud, input, context),
    ),
  };
}

/** The heartbeat, from which the next attempt goes on. */
interface WatchedChild {
  progress: string;
  askedNovaAt: number;
}

let resident = 0;
let lastTurn = 0;

async function watch(
  client: Client,
  cloud: CloudSource,
  { workflowId, seen, host }: z.infer<typeof watchInput>,
  { signal, log, report, resumed }: StepContext<WatchedChild>,
): Promise<ChildStatus> {
  let askedNovaAt = resumed?.askedNovaAt ?? 0;
  for (let pause = resumed ? LONGEST_PAUSE_MS : 25; ; pause = Math.min(pause * 1.3, LONGEST_PAUSE_MS)) {
    const { item, progress } = await lookAt(client, workflowId);
    const troubled = item.state === 'blocked' || item.state === 'waiting' || item.state === 'cancelled';
    if (host && (troubled || pause === LONGEST_PAUSE_MS) && Math.abs(Date.now() - askedNovaAt) > ASK_NOVA_EVERY_MS) {
      askedNovaAt = Date.now();
      try {
        if (await required(cloud()).nova.isForcedDown(host)) return 'host-down';
      } catch (error) {
        // The detach needs no Nova, so it is followed while Nova is down.
        log.warn({ host, error: messageOf(error) }, 'cannot tell whether the host is forced down');
      }
    }
    const mark = item.state === 'running' ? 'running' : JSON.stringify(item);
    if (mark !== seen) return { item, mark };
    report({ progress, askedNovaAt });
    if (resident >= MOST_RESIDENT) {
      lastTurn = Math.max(lastTurn + TURN_MS, performance.now() + LONGEST_PAUSE_MS);
      const nextRetryDelay = Math.ceil(lastTurn - performance.now());
      throw ApplicationFailure.create({ type: 'StillWaiting', message: progress, category: 'BENIGN', nextRetryDelay });
    }
    resident++;
    await sleep(pause, undefined, { signal }).finally(() => resident--);
  }
}

/** Work whose history has passed retention counts as stopped. Starting it again is harmless however it had ended. */
async function lookAt(client: Client, workflowId: string): Promise<{ item: Item; progress: string }> {
  try {
    const { items, activity: doing } = await describeWork(client, workflowId);
    const [item] = items;
    if (!item) throw new Error(`${workflowId} reports no volume`);
    return { item, progress: doing.join(', ') || workflowId };
  } catch (error) {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
    const message = 'Temporal no longer has its history';
    return { item: { subject: workflowId, state: 'cancelled', message }, progress: workflowId };
  }
}
