// Where one of Nova's failed operations stands, and whether unmoor may repeat it.
import { OPERATIONS, type OperationName } from '../contract/nova-operations.ts';
import type { Blocker } from '../contract/report.ts';
import type { Audit } from '../util/log.ts';
import type { Cloud } from './cloud.ts';
import type { InstanceAction, NovaServer } from './nova.ts';

export interface FailedOperation {
  host: string;
  instance: string;
  operation: OperationName;
  volumeId: string;
  /** The requests that the hook made fail. */
  failed: string[];
  /** An operator has said to repeat it, knowing of every action up to this request. */
  allowedAfter?: string;
  /** The instance's latest request when unmoor set out to repeat the operation. */
  repeatedAfter?: string;
}

/** `latest` is the request id of the instance's latest action. */
export type OperationState =
  | { kind: 'settled'; message: string }
  | { kind: 'due'; latest: string }
  | { kind: 'waiting' | 'blocked'; blocker: Blocker; latest?: string };

export async function operationState({ nova, cinder }: Cloud, asked: FailedOperation): Promise<OperationState> {
  const { instance, operation } = asked;
  if (operation === 'build') {
    const attachments = await cinder.attachments({ instance_id: instance });
    return attachments.length > 0 ? byHand(asked) : { kind: 'settled', message: 'it has no attachment left' };
  }
  // The actions are read last, so none that has changed the server is missed.
  const server = await nova.server(instance);
  return judge(asked, server, await nova.actions(instance));
}

/** Looks once more, and asks Nova only if the operation is still due. */
export async function repeatIfDue(cloud: Cloud, asked: FailedOperation, audit: Audit): Promise<void> {
  const { instance, operation, volumeId } = asked;
  const state = await operationState(cloud, asked);
  if (state.kind !== 'due') return;
  audit(`repeat Nova's ${OPERATIONS[operation].noun}`, { instance, volumeId, after: state.latest });
  if (operation === 'delete') await cloud.nova.deleteServer(instance);
  else await cloud.nova.detachVolume(instance, volumeId);
}

export function judge(
  asked: FailedOperation,
  server: NovaServer | undefined,
  actions: InstanceAction[],
): OperationState {
  const { host, instance, operation, failed, allowedAfter, repeatedAfter } = asked;
  const { automatic, noun, actions: repeats } = OPERATIONS[operation];
  const [latest, previous] = actions;
  // Nova keeps a deleted instance's actions. With none, this may be another cloud's Nova.
  if (!latest) return blocked('instance-unknown', `this Nova has no trace of instance ${instance}`, asked);
  if (!server || ['deleted', 'soft-delete'].includes(server.vmState ?? '')) {
    return { kind: 'settled', message: `instance ${instance} is deleted` };
  }
  const success = successOf(asked, server, actions);
  if (success) return { kind: 'settled', message: success };
  if (server.taskState) return busy(`instance ${instance} is ${server.taskState}`);
  // A host speaks only for its own instances, whatever an operator adds.
  if (!automatic || server.host !== host) return byHand(asked);

  const isThisOperation = repeats.includes(latest.action);
  const isOurFailure = isThisOperation && failed.includes(latest.request_id);
  const isOurRepeat = isThisOperation && repeatedAfter !== undefined && previous?.request_id === repeatedAfter;
  if (latest.request_id === allowedAfter) return { kind: 'due', latest: latest.request_id };
  if ((isOurFailure || isOurRepeat) && !latest.hasFailed) return busy(`Nova has not ended ${latest.request_id}`);
  const change = isOurFailure ? changeIn(asked, server) : `its latest action is ${latest.action}, ${latest.request_id}`;
  if (!change) return { kind: 'due', latest: latest.request_id };

  const next = `If the ${noun} is still wanted: unmoor finish ${instance}. If not: unmoor dismiss ${instance} --reason TEXT`;
  const blocker: Blocker =
    isOurRepeat && !isOurFailure
      ? { code: 'repeat-failed', message: `Nova's ${noun} failed again. See ${latest.request_id} in its log`, next }
      : { code: 'instance-changed', message: `instance ${instance} has changed since its ${noun}: ${change}`, next };
  return { kind: 'blocked', blocker, latest: latest.request_id };
}

/** Says how the operation has been completed, if it has. */
function successOf(asked: FailedOperation, server: NovaServer, actions: InstanceAction[]): string | undefined {
  const { instance, operation, volumeId, failed } = asked;
  if (operation === 'delete') return undefined;
  if (operation === 'detach') {
    return server.deleteOnTermination.has(volumeId) ? undefined : `instance ${instance} no longer has the volume`;
  }
  if (server.taskState || server.vmState === 'error') return undefined;
  const isOurs = ({ request_id }: InstanceAction): boolean => failed.includes(request_id);
  const since = actions.slice(0, actions.findIndex(isOurs) + 1);
  const attempt = since.find((each) => isOurs(each) || OPERATIONS[operation].actions.includes(each.action));
  return attempt && !attempt.hasFailed ? `Nova has completed ${attempt.action}, ${attempt.request_id}` : undefined;
}

/** What has happened to the instance without an action to show for it. */
function changeIn({ operation }: FailedOperation, server: NovaServer): string | undefined {
  // Older releases record no action for `openstack server set --state`.
  return operation === 'delete' && server.vmState !== 'error' ? `it is ${server.status} again` : undefined;
}

function busy(message: string): OperationState {
  return { kind: 'waiting', blocker: { code: 'nova-busy', message, next: 'It continues when Nova has finished' } };
}

function byHand(asked: FailedOperation): OperationState {
  const message = `the ${OPERATIONS[asked.operation].noun} of instance ${asked.instance} failed, and must be repeated`;
  return blocked('repeat-by-hand', message, asked);
}

export function blocked(code: Blocker['code'], message: string, asked: FailedOperation): OperationState {
  const next = OPERATIONS[asked.operation].command(asked.instance, asked.volumeId);
  return { kind: 'blocked', blocker: { code, message, next } };
}
