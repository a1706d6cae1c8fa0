// Follows a detach or a delete on behalf of a rollback.
import type { Client } from '@temporalio/client';
import { z } from 'zod';
import { hostName } from '../../src/contract/names.ts';
import type { Item } from '../../src/contract/report.ts';
import type { CloudSource } from '../../src/openstack/cinder-check.ts';
import { required } from '../../src/openstack/cloud.ts';
import { messageOf } from '../../src/util/errors.ts';
import type { Logger } from '../../src/util/log.ts';
import { describeWork, unlessNotFound } from '../../src/work/work.ts';
import type { StepContext } from '../context.ts';
import { stillWaiting, WatchSlots } from '../watch-slots.ts';
import { stepInput } from './cinder.ts';

const ASK_NOVA_EVERY_MS = 10_000;
const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 2000;
/** Watches without a slot poll this far apart, so that hundreds of them do not swamp Temporal. */
const STAGGER_MS = 50;

export const childWatchInput = stepInput.extend({
  workflowId: z.string(),
  /** The `mark` of what the rollback saw last. */
  seen: z.string().optional(),
  host: hostName.optional(),
});
export type ChildWatchInput = z.infer<typeof childWatchInput>;

/** What has become of a detach or delete of one volume. */
export type ChildStatus = { item: Item; mark: string } | 'host-down';

/** The heartbeat, from which the next attempt resumes. */
export interface WatchedChild {
  progress: string;
  askedNovaAt: number;
}

const slots = new WatchSlots(32);
let lastWakeAt = 0;

export async function watchChild(
  client: Client,
  cloud: CloudSource,
  { workflowId, seen, host }: ChildWatchInput,
  { signal, log, report, resumed }: StepContext<WatchedChild>,
): Promise<ChildStatus> {
  let askedNovaAt = resumed?.askedNovaAt ?? 0;
  let pause = resumed ? LONGEST_PAUSE_MS : FIRST_PAUSE_MS;
  for (;;) {
    const { item, progress } = await readChild(client, workflowId);
    const isStalled = item.state === 'blocked' || item.state === 'waiting' || item.state === 'cancelled';
    const isSlow = pause === LONGEST_PAUSE_MS;
    if (host && (isStalled || isSlow) && Math.abs(Date.now() - askedNovaAt) > ASK_NOVA_EVERY_MS) {
      askedNovaAt = Date.now();
      if (await isForcedDown(cloud, host, log)) return 'host-down';
    }
    const mark = item.state === 'running' ? 'running' : JSON.stringify(item);
    if (mark !== seen) return { item, mark };

    report({ progress, askedNovaAt });
    if (!slots.hasFree) {
      lastWakeAt = Math.max(lastWakeAt + STAGGER_MS, performance.now() + LONGEST_PAUSE_MS);
      throw stillWaiting(progress, Math.ceil(lastWakeAt - performance.now()));
    }
    await slots.sleep(pause, signal);
    pause = Math.min(pause * 1.3, LONGEST_PAUSE_MS);
  }
}

/** False if Nova can't be asked: the detach does not need Nova, so the watch continues. */
async function isForcedDown(cloud: CloudSource, host: string, log: Logger): Promise<boolean> {
  try {
    return await required(cloud()).nova.isForcedDown(host);
  } catch (error) {
    log.warn({ host, error: messageOf(error) }, 'cannot tell whether the host is forced down');
    return false;
  }
}

/** Work whose history has passed retention counts as stopped. Starting it again is harmless however it had ended. */
async function readChild(client: Client, workflowId: string): Promise<{ item: Item; progress: string }> {
  const work = await unlessNotFound(describeWork(client, workflowId));
  if (!work) {
    const message = 'Temporal no longer has its history';
    return { item: { subject: workflowId, state: 'cancelled', message }, progress: workflowId };
  }
  const [item] = work.items;
  if (!item) throw new Error(`${workflowId} reports no volume`);
  return { item, progress: work.activity.join(', ') || workflowId };
}
