// What a host worker does: it takes the steps on its own queue, and answers those that it was given.
import { type ZodType, z } from 'zod';
import { validate } from '../util/errors.ts';
import { GRPC_STATUS, TASK_QUEUE_TYPE } from '../work/temporal-enums.ts';
import { checkHeartbeat, checkResult } from './host-results.ts';
import { requireOwnQueue, shortText } from './own-work.ts';
import { bytes, toPayloads, values } from './payloads.ts';
import { RoutineRefusal } from './refusal.ts';
import type { Caller, Rule } from './rules.ts';

const worker = z.object({ identity: shortText, workerInstanceKey: shortText });
const poll = worker.extend({ taskQueue: z.object({ name: z.string() }) });
const shutdown = worker.extend({ taskQueue: z.string(), reason: shortText });

const failure: ZodType<object> = z.object({
  message: z.string().optional(),
  source: shortText,
  stackTrace: z.string().optional(),
  cause: z.lazy(() => failure).optional(),
  applicationFailureInfo: z
    .object({ type: shortText, nonRetryable: z.boolean().optional(), details: values.transform(toPayloads) })
    .optional(),
});

/** Temporal ends the polls that have this key when their worker shuts down, whichever queue they are on. */
function ownKey(host: string, key: string | undefined): string | undefined {
  return key && `${host}:${key}`;
}

interface Task {
  taskToken?: Uint8Array;
  activityType?: { name?: string };
}

/** The token also carries the step's name, since an answer does not say which step it is to. */
function sealTask(task: Task, { tokens }: Caller): void {
  if (!task.taskToken?.length) return;
  task.taskToken = tokens.seal('task', Buffer.concat([Buffer.from(`${task.activityType?.name}\n`), task.taskToken]));
}

function openTask(sealed: Uint8Array, { tokens }: Caller): { step: string; taskToken: Buffer } {
  const opened = Buffer.from(tokens.open('task', sealed));
  const end = opened.indexOf('\n');
  return { step: opened.toString('utf8', 0, end), taskToken: opened.subarray(end + 1) };
}

const answer = z.object({ taskToken: bytes, identity: shortText });

/** `field` holds the values that the answer carries. */
function answerWith(field: string, check: (step: string, given: unknown[]) => void, schema = answer): Rule {
  return {
    request(fields, caller) {
      const asked = validate(schema, fields, 'the request');
      const { step, taskToken } = openTask(asked.taskToken, caller);
      const given = validate(values, fields[field], field);
      check(step, given);
      return { ...asked, taskToken, [field]: toPayloads(given) };
    },
  };
}

export const TASK_RULES: Record<string, Rule> = {
  PollActivityTaskQueue: {
    holds: 'polls',
    request(fields, { name }) {
      const asked = validate(poll, fields, 'the request');
      requireOwnQueue(name, asked.taskQueue.name);
      return { ...asked, workerInstanceKey: ownKey(name, asked.workerInstanceKey) };
    },
    reply: sealTask,
  },
  RecordActivityTaskHeartbeat: answerWith('details', checkHeartbeat),
  RespondActivityTaskCompleted: answerWith('result', checkResult),
  RespondActivityTaskCanceled: answerWith('details', checkHeartbeat),
  RespondActivityTaskFailed: answerWith('lastHeartbeatDetails', checkHeartbeat, answer.extend({ failure })),
  ShutdownWorker: {
    request(fields, { name }) {
      const asked = validate(shutdown, fields, 'the request');
      requireOwnQueue(name, asked.taskQueue);
      const workerInstanceKey = ownKey(name, asked.workerInstanceKey);
      return { ...asked, workerInstanceKey, taskQueueTypes: [TASK_QUEUE_TYPE.activity] };
    },
  },
  // Only a worker that connected before the gateway was there sends these, and this answer makes it stop.
  RecordWorkerHeartbeat: {
    request() {
      throw new RoutineRefusal("a host's statistics are not passed on", GRPC_STATUS.unimplemented);
    },
  },
};
