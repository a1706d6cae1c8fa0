// The host role: this host's detach steps, its tombstone sweep, and the Nova hook's socket.
import { reportActivities } from '../../activities/host/report.ts';
import { hostActivities } from '../../activities/host/steps.ts';
import { rememberHostName } from '../config/this-machine.ts';
import { hostQueue } from '../contract/messages.ts';
import { MAX_VOLUMES } from '../contract/names.ts';
import { groupId } from '../daemon/hook-socket.ts';
import { type RoleContext, type Service, together } from '../daemon/service.ts';
import { serveNovaHook } from '../nova-hook/server.ts';
import { lazyClient } from '../work/connection.ts';
import { localHost, usesPrivateLock } from './local-host.ts';
import { startLogoutRetries } from './logout-retries.ts';
import { serveSelfReport } from './self-report.ts';
import { startSweeper } from './sweeper.ts';
import { startWorker } from './worker.ts';
import { workerFacts } from './worker-facts.ts';

export async function startHostRole(context: RoleContext): Promise<Service> {
  const { settings, log } = context;
  const host = await localHost(settings);
  host.records.prepare(groupId(settings.nova_hook.group));
  rememberHostName(settings);
  if (usesPrivateLock(settings)) {
    log.warn("Nova's lock directory is not known yet, so logouts do not wait for its attaches. Set [host] lock_path.");
  }
  // Starting the device agent takes longer than a detach. If this fails, the first step tries again and says why.
  host.machine.probe('openCounts', []).catch(() => undefined);
  const client = lazyClient(settings);
  const hook = await serveNovaHook(context, host, client);
  return together([
    { stop: async () => host.machine.close() },
    await serveSelfReport(context, 'host'),
    startWorker(context, {
      taskQueue: hostQueue(host.name),
      activities: {
        ...hostActivities(host, log, hook.runAheadOf),
        ...reportActivities(host, log, workerFacts(settings)),
      },
      // Each blocked volume keeps a slot for its watch, and must leave room for the steps of others.
      maxConcurrentActivityTaskExecutions: 4 * MAX_VOLUMES,
    }),
    startSweeper(context, host, client),
    startLogoutRetries(context, host),
    // It stops first, since the detaches that Nova is waiting for need the device agent.
    hook,
  ]);
}
