// Asking the workers about themselves and their hosts.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import type { ZodType } from 'zod';
import {
  type ComputeHost,
  HOST_REPORTS,
  type HostAnswer,
  type HostQuestion,
  type HostReports,
} from '../contract/host-report.ts';
import { CONTROL_QUEUE, hostQueue } from '../contract/messages.ts';
import type { Origin } from '../contract/report.ts';
import { UnavailableError } from '../util/errors.ts';
import { answerOf } from './answer.ts';
import { CALLS_AT_ONCE } from './connection.ts';
import { lastPolls } from './control-presence.ts';
import { TASK_QUEUE_TYPE } from './temporal-enums.ts';

/** One workflow for a whole fleet would outgrow Temporal's limits, and one for each host is slow. */
const HOSTS_PER_WORKFLOW = 50;
const WORKFLOWS_AT_ONCE = 6;

async function ask<T>(client: Client, workflowType: string, staticSummary: string, args: unknown[]): Promise<T> {
  await requireCurrentControl(client);
  const handle = await client.workflow.start(workflowType, {
    workflowId: `hosts:${randomUUID()}`,
    taskQueue: CONTROL_QUEUE,
    args,
    staticSummary,
    workflowExecutionTimeout: '90s',
  });
  return answerOf(client, handle);
}

/** A control worker asks Nova, so the caller needs no credentials for it. */
export function listHosts(client: Client, origin: Origin): Promise<ComputeHost[]> {
  return ask(client, 'listHosts', 'List the compute hosts', [{ format: 1, origin }]);
}

/** Has an answer for every one of `hosts`, in their order. */
export async function askHosts<About extends keyof HostReports>(
  client: Client,
  hosts: string[],
  about: About,
  origin: Origin,
): Promise<Map<string, HostAnswer<HostReports[About]>>> {
  const question: HostQuestion = { format: 1, origin, about };
  const answers = new Map<string, HostAnswer<unknown> | null>();
  const survey = (batches: string[][]): Promise<unknown> =>
    pLimit(WORKFLOWS_AT_ONCE).map(batches, async (batch) => {
      const summary = `Ask ${batch.length} of the hosts to report`;
      const given = await ask<(HostAnswer<unknown> | null)[]>(client, 'surveyHosts', summary, [question, batch]);
      for (const [at, host] of batch.entries()) answers.set(host, given[at] ?? null);
    });
  const unanswered = (worker?: 'none'): string[] => hosts.filter((host) => answers.get(host)?.worker === worker);

  await survey(inBatches(hosts));
  // A worker that has polled lately may only have been slow.
  const slow = await withPollers(client, unanswered('none'));
  await survey([...inBatches(slow), ...unanswered().map((host) => [host])]);
  const schemas: { [Kind in keyof HostReports]: ZodType<HostReports[Kind]> } = HOST_REPORTS;
  return new Map(hosts.map((host) => [host, checked(answers.get(host), schemas[about])]));
}

function inBatches(hosts: string[]): string[][] {
  const length = Math.ceil(hosts.length / HOSTS_PER_WORKFLOW);
  return Array.from({ length }, (_, at) => hosts.slice(at * HOSTS_PER_WORKFLOW, (at + 1) * HOSTS_PER_WORKFLOW));
}

async function withPollers(client: Client, hosts: string[]): Promise<string[]> {
  const polls = await pLimit(CALLS_AT_ONCE).map(hosts, (host) => lastPolls(client, hostQueue(host), 'activity'));
  return hosts.filter((_, at) => polls[at]?.length);
}

function checked<Report>(answer: HostAnswer<unknown> | null | undefined, schema: ZodType<Report>): HostAnswer<Report> {
  if (!answer) return { worker: 'failed', reason: 'its report is too large' };
  if (answer.worker !== 'up') return answer;
  const report = schema.safeParse(answer.report).data;
  return report ? { worker: 'up', report } : { worker: 'failed', reason: 'its report cannot be read' };
}

export interface ControlWorker {
  machine: string;
  /** Null for unmoor 0.1, which does not say. */
  version: string | null;
}

/** How a control worker names itself to Temporal. */
export function controlIdentity(version: string): string {
  return `${process.pid}@${hostname()} ${version}`;
}

/** A control worker of unmoor 0.1 would take a workflow that it does not know, and never answer. */
export async function requireCurrentControl(client: Client): Promise<void> {
  const workers = await controlWorkers(client);
  if (workers.length === 0 || workers.some(({ version }) => version !== null)) return;
  throw new UnavailableError('this needs a newer control worker than unmoor 0.1. Upgrade and restart them.');
}

/** The latest control worker of each machine. Temporal lists one for five minutes after it has stopped. */
export async function controlWorkers(client: Client): Promise<ControlWorker[]> {
  const { pollers } = await client.workflowService.describeTaskQueue({
    namespace: client.options.namespace,
    taskQueue: { name: CONTROL_QUEUE },
    taskQueueType: TASK_QUEUE_TYPE.workflow,
  });
  const oldestFirst = pollers.toSorted((a, b) => Number(a.lastAccessTime?.seconds) - Number(b.lastAccessTime?.seconds));
  const workers = new Map<string, ControlWorker>();
  for (const { identity } of oldestFirst) {
    const [, machine, version = null] = /@(\S+)(?: (\S+))?/.exec(identity ?? '') ?? [];
    if (machine) workers.set(machine, { machine, version });
  }
  return [...workers.values()].sort((a, b) => a.machine.localeCompare(b.machine));
}
