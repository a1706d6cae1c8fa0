// The host worker's end of the Nova hook.
import type { Client } from '@temporalio/client';
import type { FindRunAhead } from '../../activities/host/ahead.ts';
import { jobOf, tasksOf } from '../../workflows/detach/jobs.ts';
import { groupId, serveHookSocket } from '../daemon/hook-socket.ts';
import { periodic, type RoleContext, type Service } from '../daemon/service.ts';
import { releaseQuarantine, restoreMap } from '../host/detach/before-connect.ts';
import { formatPlan, plan } from '../host/detach/steps/plan.ts';
import type { Host } from '../host/host.ts';
import { messageOf } from '../util/errors.ts';
import { auditor } from '../util/log.ts';
import { Detacher, type HookContext } from './detacher.ts';
import { HookRequests } from './hook-requests.ts';
import { hookSocketPath, Journal } from './journal.ts';
import { type DetachMessage, hookMessage, toDetachInput } from './messages.ts';
import { NovaFinder } from './nova-finder.ts';
import { serveOperatorSocket } from './operator-socket.ts';
import { PendingRequests } from './pending-requests.ts';
import { WorkflowStarts } from './workflow-starts.ts';

/** Less than nova-compute takes to start. */
const CHECK_HOST_MS = 1000;
const CHECK_WORKFLOWS_MS = 5000;
/** Less than the command waits for its answer. */
const OPERATOR_WAITS_MS = 40_000;

/** Call it before the host's activities are served: it first withdraws the detaches that are no longer safe. */
export async function serveNovaHook(
  role: RoleContext,
  host: Host,
  client: Client,
): Promise<Service & { runAheadOf: FindRunAhead }> {
  const { settings, log } = role;
  const { group, program } = settings.nova_hook;
  const journal = new Journal(settings);
  const requests = new HookRequests(host, journal, log);
  const starts = new WorkflowStarts(client, log);
  const context: HookContext = { host, client, journal, requests, starts, log };
  const detacher = new Detacher(context);
  const gid = groupId(group);
  const pending = new PendingRequests(context, detacher, new NovaFinder(program, gid), gid);
  journal.prepare(gid);
  requests.load();

  const socket = await serveHookSocket({
    path: hookSocketPath(settings),
    group,
    schema: hookMessage,
    log,
    async handle(message) {
      switch (message.op) {
        case 'detach': {
          const input = toDetachInput(host.name, message);
          return detacher.detach({ format: 1, flow: message.flow, input }, message.waitMs);
        }
        case 'plan':
          return { message: await observe(context, message) };
        case 'release':
          return (await releaseQuarantine(host, message.wwid, auditor(log, { by: 'nova-hook (connect)' }))) ?? {};
        case 'restore':
          await restoreMap(host, message.wwid);
          return {};
      }
    },
  });
  const logFailure = (error: unknown): void =>
    log.error({ error: messageOf(error) }, "checking the hook's pending requests failed");
  await pending.checkHost().catch(logFailure);
  // Starts the workflows that the last worker did not get to.
  void pending.checkWorkflows();

  const services = [
    socket,
    await serveOperatorSocket(role, host, (entry) => detacher.detachForOperator(entry, OPERATOR_WAITS_MS)),
    periodic(CHECK_HOST_MS, () => pending.checkHost(), logFailure),
    periodic(CHECK_WORKFLOWS_MS, () => pending.checkWorkflows(), logFailure),
  ];
  return {
    runAheadOf: (ticket, runId) => requests.runAheadOf(ticket, runId),
    async stop() {
      await Promise.all(services.map((service) => service.stop()));
      await detacher.idle();
      await starts.stop();
    },
  };
}

async function observe({ host, log }: HookContext, message: DetachMessage): Promise<string> {
  const { flow, instance, requestId } = message;
  const input = toDetachInput(host.name, message);
  const plans = await plan(host, jobOf(input, tasksOf(input.volumes, input.force)));
  log.info({ flow, instance, requestId, plans }, 'observing: os-brick does this detach');
  return plans.map(formatPlan).join('\n');
}
