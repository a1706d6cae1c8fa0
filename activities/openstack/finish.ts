// Watches one of Nova's failed operations, and repeats it.
import { Context } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { z } from 'zod';
import { hostName, requestId, uuid } from '../../src/contract/names.ts';
import { OPERATION_NAMES, OPERATIONS } from '../../src/contract/nova-operations.ts';
import { explain } from '../../src/contract/report.ts';
import type { CloudSource } from '../../src/openstack/cinder-check.ts';
import { required } from '../../src/openstack/cloud.ts';
import { blocked, type OperationState, operationState, repeatIfDue } from '../../src/openstack/failed-operation.ts';
import type { Logger } from '../../src/util/log.ts';
import { describeIfFound, toWork } from '../../src/work/work.ts';
import { activity } from '../context.ts';
import { stillWaiting } from '../watch-slots.ts';
import { stepInput } from './cinder.ts';

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = { waiting: 5000, blocked: 60_000 };

const operationInput = stepInput.extend({
  host: hostName,
  instance: uuid,
  operation: z.enum(OPERATION_NAMES),
  volumeId: uuid,
  failed: z.array(requestId),
  allowedAfter: z.string().optional(),
  repeatedAfter: z.string().optional(),
});
export type OperationInput = z.infer<typeof operationInput>;

/** `seen` is the state that the workflow last heard of, as JSON. */
const watchInput = operationInput.extend({ detach: z.string(), seen: z.string().optional() });

export interface FinishActivities {
  /** Returns as soon as the operation's state differs from `seen`. */
  watchOperation(input: z.infer<typeof watchInput>): Promise<OperationState>;
  repeatOperation(input: OperationInput): Promise<void>;
}

export function finishActivities(cloudOf: CloudSource, client: Client, log: Logger): FinishActivities {
  async function stateOf(input: z.infer<typeof watchInput>): Promise<OperationState> {
    const { detach: id, instance } = input;
    const description = await describeIfFound(client, id);
    const detach = description && toWork(description);
    if (detach?.status === 'RUNNING') {
      const message = `the ${OPERATIONS[input.operation].noun} of instance ${instance} waits for its detach`;
      return { kind: 'waiting', blocker: { code: 'detach-open', message, next: `unmoor status ${id}` } };
    }
    const cloud = cloudOf();
    if (!cloud) return blocked('no-cloud', 'the control worker has no OpenStack credentials to ask Nova with', input);
    const state = await operationState(cloud, input);
    const left = detach?.items.find((item) => item.state === 'refused' || item.state === 'cancelled');
    if (state.kind !== 'due' || !left || state.latest === input.allowedAfter) return state;
    // Nova would only fail again, or undo an operator's decision to stop.
    const message = `the detach of ${left.subject} ended as ${left.state}: ${explain(left)}`;
    const next = `See "unmoor status ${id}". To repeat the operation anyway: unmoor finish ${instance}`;
    return { kind: 'blocked', blocker: { code: 'detach-unfinished', message, next }, latest: state.latest };
  }

  return {
    watchOperation: activity(log, watchInput, async (input) => {
      const state = await stateOf(input);
      if (!('blocker' in state) || JSON.stringify(state) !== input.seen) return state;
      const pauseMs = FIRST_PAUSE_MS * 1.2 ** Context.current().info.attempt;
      throw stillWaiting(state.blocker.message, Math.ceil(Math.min(pauseMs, LONGEST_PAUSE_MS[state.kind])));
    }),
    repeatOperation: activity(log, operationInput, (input, { audit }) =>
      repeatIfDue(required(cloudOf()), input, audit),
    ),
  };
}
