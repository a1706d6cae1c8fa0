// Whether workers really take work. Temporal lists a poller for minutes after its death, so each is given a task.
import { randomUUID } from 'node:crypto';
import { type Client, WorkflowFailedError } from '@temporalio/client';
import { rootCause } from '@temporalio/common';
import type { planDetach } from '../../workflows/detach/dry-run.ts';
import { CONTROL_QUEUE, hostQueue } from '../contract/messages.ts';
import { lastPolls } from '../work/control-presence.ts';
import { type CheckResult, type Diagnosis, fail, ok, skipped } from './check.ts';

const ANSWER_WITHIN_MS = 5000;

const absent = (role: string, message: string): CheckResult =>
  fail(message, `systemctl start unmoor-${role}, or: unmoor serve ${role}`);

export async function examineWorkers(client: Client, host: string, isHost: boolean): Promise<Diagnosis[]> {
  const [control, ownHost] = await probe(client, host, isHost);
  const diagnoses = [{ check: 'control worker', ...control }];
  if (isHost) diagnoses.push({ check: 'host worker', ...ownHost });
  return diagnoses;
}

/** The task is a dry run of the detach of an instance that doesn't exist. */
async function probe(
  client: Client,
  host: string,
  isHost: boolean,
): Promise<[control: CheckResult, host: CheckResult]> {
  const polls = await Promise.all([
    lastPolls(client, CONTROL_QUEUE, 'workflow'),
    lastPolls(client, hostQueue(host), 'activity'),
  ]);
  const [controlPolls, hostPolls] = polls.map(({ length }) => length > 0);
  const untried = hostPolls
    ? skipped('it can be tried only through a control worker')
    : absent('host', `nothing polls ${hostQueue(host)}`);
  if (!controlPolls) return [absent('control', `nothing polls ${CONTROL_QUEUE}`), untried];

  const ticket = randomUUID();
  const handle = await client.workflow.start<typeof planDetach>('planDetach', {
    workflowId: `doctor:${host}:${ticket}`,
    taskQueue: CONTROL_QUEUE,
    args: [
      { format: 1, host, instance: ticket, volumes: [], ticket, requestedAt: Date.now(), origin: { by: 'doctor' } },
    ],
    workflowExecutionTimeout: '30s',
  });
  try {
    await client.withDeadline(Date.now() + ANSWER_WITHIN_MS, () => handle.query('__stack_trace'));
  } catch {
    return [absent('control', `no worker on ${CONTROL_QUEUE} answered in 5 s`), untried];
  }
  const control = ok('it takes work');
  if (!isHost || !hostPolls) return [control, untried];
  try {
    await handle.result();
    return [control, ok(`it takes work for ${host}`)];
  } catch (error) {
    if (!(error instanceof WorkflowFailedError)) throw error;
    return [control, absent('host', rootCause(error.cause) ?? error.message)];
  }
}
