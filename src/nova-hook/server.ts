// The host worker's end of the Nova hook.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { jobOf, tasksOf } from '../../workflows/detach/procedure.ts';
import { groupId, serveHookSocket } from '../daemon/hook-socket.ts';
import type { RoleContext, Service } from '../daemon/service.ts';
import { releaseQuarantine, restoreMap } from '../host/detach/before-connect.ts';
import { formatPlan, plan } from '../host/detach/steps/plan.ts';
import type { Host } from '../host/host.ts';
import { messageOf } from '../util/errors.ts';
import { auditor } from '../util/log.ts';
import { ask } from './attend.ts';
import { Detacher, type HookContext } from './detacher.ts';
import { hookSocketPath, Journal } from './journal.ts';
import { type DetachMessage, hookMessage, toDetachInput } from './messages.ts';
import { NovaWatch } from './nova-watch.ts';
import type { StepAnswers } from './progress.ts';
import { Upkeep } from './upkeep.ts';

/** Less than nova-compute takes to start. */
const TEND_HOST_MS = 1000;

/** Call it before the host's activities are served: it first withdraws the detaches that are no longer safe. */
export async function serveNovaHook(
  { settings, log }: RoleContext,
  host: Host,
  client: Client,
  progress: StepAnswers,
): Promise<Service> {
  const { group, direct_after: stallMs, program } = settings.nova_hook;
  const journal = new Journal(settings);
  const context: HookContext = { host, client, progress, journal, log, stallMs };
  const detacher = new Detacher(context);
  const gid = groupId(group);
  const upkeep = new Upkeep(context, detacher, new NovaWatch(program, gid), gid);
  journal.prepare(gid);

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
    log.error({ error: messageOf(error) }, "tending the hook's requests failed");
  await upkeep.tendHost().catch(logFailure);
  // The first detach then finds the connection open.
  void ask(
    client,
    stallMs,
    () => client.workflowService.getSystemInfo({}),
    (error) => log.warn({ error }, 'the hook cannot reach Temporal yet'),
  );

  const stopping = new AbortController();
  const repeat = async (ms: number, tend: () => Promise<void>): Promise<void> => {
    while (await sleep(ms, true, { signal: stopping.signal }).catch(() => false)) {
      await tend().catch(logFailure);
    }
  };
  const tending = Promise.all([
    repeat(TEND_HOST_MS, () => upkeep.tendHost()),
    repeat(stallMs, () => upkeep.tendWorkflows()),
  ]);
  return {
    async stop() {
      stopping.abort();
      await Promise.all([socket.stop(), tending]);
      await detacher.idle();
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
