// Every call that a compute host's certificate may make: those of its worker, and of the commands that are run on it.
import { z } from 'zod';
import { CONTROL_QUEUE, DELETE_QUEUE } from '../contract/messages.ts';
import { validate } from '../util/errors.ts';
import { GRPC_STATUS } from '../work/temporal-enums.ts';
import { openPageToken, sealPageToken } from './history-pages.ts';
import { ownListing } from './host-listings.ts';
import { checkSignal, checkSignalWithStart, checkStart } from './host-requests.ts';
import { TASK_RULES } from './host-tasks.ts';
import { execution, ID_KINDS, requireOwnQueue, requireOwnWorkflow, shortText, vouched } from './own-work.ts';
import { RoutineRefusal } from './refusal.ts';
import { type AllowedCalls, allow, type Caller, type Fields } from './rules.ts';

/** A host may see that these are polled, which is how its commands tell that no control worker is running. */
const CONTROL_QUEUES = [CONTROL_QUEUE, DELETE_QUEUE];

const KNOWN_KINDS = [...Object.values(ID_KINDS).flat(), 'delete', 'plan-delete', 'rollback', 'pause'];

const queue = z.object({ taskQueue: z.object({ name: z.string() }), taskQueueType: z.int().optional() });
const workflow = z.object({ execution });

const history = workflow.extend({
  maximumPageSize: z.int().optional(),
  waitNewEvent: z.boolean().optional(),
  historyEventFilterType: z.int().optional(),
  skipArchival: z.boolean().optional(),
});

/** `unmoor doctor` asks this of its dry run, to see that a control worker answers. */
const query = workflow.extend({ query: z.object({ queryType: z.literal('__stack_trace') }) });

const cancellation = z.object({
  workflowExecution: execution,
  firstExecutionRunId: shortText,
  identity: shortText,
  requestId: shortText,
  reason: shortText,
});

function aboutOwnWorkflow(schema: z.ZodType<z.infer<typeof workflow>>, fields: Fields, { name }: Caller): object {
  const asked = validate(schema, fields, 'the request');
  requireOwnWorkflow(name, asked.execution.workflowId);
  return asked;
}

function checkDescribe(fields: Fields, caller: Caller): object {
  const { workflowId } = validate(workflow, fields, 'the request').execution;
  // The commands first try whatever they are given, such as an instance's id, as a workflow id.
  if (!KNOWN_KINDS.some((kind) => workflowId.startsWith(`${kind}:`))) {
    throw new RoutineRefusal('that host has no such workflow', GRPC_STATUS.notFound);
  }
  return aboutOwnWorkflow(workflow, fields, caller);
}

function checkCancel(fields: Fields, { name }: Caller): object {
  const asked = validate(cancellation, fields, 'the request');
  requireOwnWorkflow(name, asked.workflowExecution.workflowId);
  return { ...asked, identity: vouched(name, asked.identity) };
}

function checkDescribeQueue(fields: Fields, { name }: Caller): object {
  const asked = validate(queue, fields, 'the request');
  if (!CONTROL_QUEUES.includes(asked.taskQueue.name)) requireOwnQueue(name, asked.taskQueue.name);
  return asked;
}

/** A worker that is offered these makes calls that are not tied to its task queue. */
function hideWorkerFeatures({ namespaceInfo }: { namespaceInfo?: { capabilities?: object } }): void {
  Object.assign(namespaceInfo?.capabilities ?? {}, { workerHeartbeats: false, workerCommands: false });
}

export const HOST_CALLS: AllowedCalls = allow({
  workflow: {
    GetSystemInfo: { global: true, request: () => ({}) },
    DescribeNamespace: { request: () => ({}), reply: hideWorkerFeatures },
    DescribeTaskQueue: { request: checkDescribeQueue },
    ...TASK_RULES,
    StartWorkflowExecution: { spends: 'starts', request: checkStart },
    SignalWithStartWorkflowExecution: { spends: 'starts', request: checkSignalWithStart },
    SignalWorkflowExecution: { request: checkSignal },
    RequestCancelWorkflowExecution: { request: checkCancel },
    DescribeWorkflowExecution: { request: checkDescribe },
    QueryWorkflow: { request: (fields, caller) => aboutOwnWorkflow(query, fields, caller) },
    GetWorkflowExecutionHistory: {
      request: (fields, caller) => ({
        ...aboutOwnWorkflow(history, fields, caller),
        nextPageToken: openPageToken(fields, caller),
      }),
      reply: sealPageToken,
    },
    ListWorkflowExecutions: ownListing,
  },
  operator: { ListSearchAttributes: { request: () => ({}) } },
});
