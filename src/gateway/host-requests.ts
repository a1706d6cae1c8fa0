// What a host may ask of a workflow: to start and signal its own detaches, and to report Nova's failed operations.
import { defaultPayloadConverter, mapToPayloads } from '@temporalio/common';
import { encodeUnifiedSearchAttributes } from '@temporalio/common/lib/converter/payload-search-attributes';
import { msToTs } from '@temporalio/common/lib/time';
import { type ZodType, z } from 'zod';
import { type DetachInput, detachRequest } from '../contract/detach-request.ts';
import { job } from '../contract/job.ts';
import { CONTROL_QUEUE, FORCE_SIGNAL, type ForceSignal, RETRY_SIGNAL } from '../contract/messages.ts';
import { force, MAX_VOLUMES, origin, requestId, uuid } from '../contract/names.ts';
import {
  FAILED_AGAIN_SIGNAL,
  type Failure,
  type FinishInput,
  finishRequest,
  OPERATION_NAMES,
} from '../contract/nova-operations.ts';
import { startOptions, type WorkRequest } from '../contract/request.ts';
import { volumeRequest } from '../contract/volume.ts';
import { validate } from '../util/errors.ts';
import { ID_CONFLICT_POLICY, ID_REUSE_POLICY } from '../work/temporal-enums.ts';
import { execution, ID_KINDS, requireOwnWorkflow, shortText, vouched } from './own-work.ts';
import { toPayloads, values } from './payloads.ts';
import { quoted, Refusal } from './refusal.ts';
import type { Caller, Fields } from './rules.ts';

const DRY_RUN_TIMEOUT = '1m';

const command = z.string().max(300);

/** A field that is not listed here is left out. Hosts upgrade first, and what they add without a new format is advice. */
const detachInput = z.object({
  format: z.literal(1, 'must be 1: upgrade the gateway'),
  host: z.string(),
  instance: uuid.optional(),
  volumes: z.array(volumeRequest).max(MAX_VOLUMES),
  ticket: job.shape.ticket,
  requestedAt: z.number(),
  acceptedAt: z.union([z.number(), z.literal('start')]).optional(),
  leftoversOnly: z.boolean().optional(),
  force: force.optional(),
  thenRepeat: command.optional(),
  origin,
} satisfies Record<keyof DetachInput, ZodType>);

const failure = z.object({ requestId: requestId.optional(), detach: z.string().max(1000) });

const finishInput = z.object({
  format: detachInput.shape.format,
  host: z.string(),
  instance: uuid,
  operation: z.enum(OPERATION_NAMES),
  volumeId: uuid,
  failure,
  origin,
} satisfies Record<keyof FinishInput, ZodType>);

/** Strict, because leaving out a mistyped `volume` would force every volume. */
const forceSignal = z.strictObject({
  ...force.shape,
  by: force.shape.by.optional(),
  volume: z.string().max(1000).optional(),
} satisfies Record<keyof ForceSignal, ZodType>);

const NOT_ALLOWED = 'is not allowed from a host';
const unset = z.undefined(NOT_ALLOWED).optional();

const start = z.object({
  workflowId: z.string().regex(/^[!-~]{1,1000}$/, 'must be printable ASCII'),
  taskQueue: z.object({ name: z.literal(CONTROL_QUEUE) }),
  input: values,
  identity: shortText,
  requestId: shortText,
  workflowIdReusePolicy: z.literal(ID_REUSE_POLICY.allowDuplicate, NOT_ALLOWED).optional(),
  workflowIdConflictPolicy: z
    .literal([ID_CONFLICT_POLICY.fail, ID_CONFLICT_POLICY.useExisting], NOT_ALLOWED)
    .optional(),
  // These would be left out like any other field, but then the detach would not be what was asked for.
  cronSchedule: unset,
  retryPolicy: unset,
  completionCallbacks: unset,
  links: unset,
  workflowStartDelay: z.object({ seconds: unset, nanos: unset }).optional(),
});

const typed = z.object({ workflowType: z.object({ name: z.string() }) });
const withSignal = z.object({ signalName: z.string(), signalInput: values });

const signal = z.object({
  workflowExecution: execution,
  signalName: z.string(),
  input: values,
  identity: shortText,
  requestId: shortText,
});

/** The memo, search attributes and summary are made here from the input. The host's own are not even read. */
export function checkStart(fields: Fields, { name: host }: Caller): { workflowId: string } & Fields {
  const type = validate(typed, fields, 'the request').workflowType.name;
  if (type !== 'detachInstance' && type !== 'planDetach' && type !== 'finishNovaOperation') {
    throw new Refusal(`a host may start only its own detaches, not ${quoted(type)}. Run this on a controller.`);
  }
  const asked = validate(start, fields, 'the request');
  requireOwnWorkflow(host, asked.workflowId, ID_KINDS[type]);
  const request =
    type === 'finishNovaOperation' ? checkFinish(asked.input, host) : detachRequest(checkInput(asked.input, host));
  return {
    workflowId: asked.workflowId,
    workflowType: { name: type },
    taskQueue: asked.taskQueue,
    input: toPayloads([request.input]),
    identity: vouched(host, asked.identity),
    requestId: asked.requestId,
    workflowIdConflictPolicy: asked.workflowIdConflictPolicy,
    ...(type === 'planDetach' ? { workflowExecutionTimeout: msToTs(DRY_RUN_TIMEOUT) } : optionsOf(request)),
  };
}

export function checkSignalWithStart(fields: Fields, caller: Caller): object {
  const started = checkStart(fields, caller);
  const { signalName, signalInput } = validate(withSignal, fields, 'the request');
  const input = checkSignalInput(started.workflowId, signalName, signalInput, caller.name);
  return { ...started, signalName, signalInput: toPayloads(input) };
}

export function checkSignal(fields: Fields, { name: host }: Caller): object {
  const asked = validate(signal, fields, 'the request');
  requireOwnWorkflow(host, asked.workflowExecution.workflowId);
  const input = toPayloads(checkSignalInput(asked.workflowExecution.workflowId, asked.signalName, asked.input, host));
  return { ...asked, input, identity: vouched(host, asked.identity) };
}

/** A second argument would pose as what an earlier run had carried over. */
function checkInput(args: unknown[], host: string): DetachInput {
  if (args.length !== 1) throw new Refusal('a detach takes exactly one input');
  const input = validate(detachInput, args[0], "the detach's input");
  if (input.host !== host) throw new Refusal(`it may not detach volumes from ${quoted(input.host)}`);
  return {
    ...input,
    origin: { ...input.origin, by: vouched(host, input.origin.by) },
    force: input.force && { ...input.force, by: vouched(host, input.force.by) },
  };
}

/** The workflow itself repeats nothing for an instance that Nova does not have on this host. */
function checkFinish(args: unknown[], host: string): WorkRequest {
  const [input] = validate(z.tuple([finishInput]), args, "the operation's input");
  if (input.host !== host) throw new Refusal(`it may not finish an operation on ${quoted(input.host)}`);
  const by = vouched(host, input.origin.by);
  return finishRequest({ ...input, failure: checkFailure(input.failure, host), origin: { ...input.origin, by } });
}

function checkFailure(failed: Failure, host: string): Failure {
  requireOwnWorkflow(host, failed.detach);
  return failed;
}

function optionsOf(request: WorkRequest): object {
  const { workflowTaskTimeout, memo, typedSearchAttributes, staticSummary } = startOptions(request);
  return {
    workflowTaskTimeout: msToTs(workflowTaskTimeout),
    memo: { fields: mapToPayloads(defaultPayloadConverter, memo) },
    searchAttributes: { indexedFields: encodeUnifiedSearchAttributes(undefined, typedSearchAttributes) },
    userMetadata: { summary: defaultPayloadConverter.toPayload(staticSummary) },
  };
}

function checkSignalInput(workflowId: string, name: string, args: unknown[], host: string): unknown[] {
  const source = `the input of the signal ${name}`;
  switch (name) {
    case RETRY_SIGNAL:
      return [];
    case FAILED_AGAIN_SIGNAL:
      return [checkFailure(validate(z.tuple([failure]), args, source)[0], host)];
    case FORCE_SIGNAL: {
      // There it would have unmoor delete an instance that someone has acted on since.
      requireOwnWorkflow(host, workflowId, ID_KINDS.detachInstance);
      const [consent] = validate(z.tuple([forceSignal]), args, source);
      return [{ ...consent, by: vouched(host, consent.by) }];
    }
    default:
      throw new Refusal(`a host may not send the signal ${quoted(name)}`);
  }
}
