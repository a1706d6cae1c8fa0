// The control role's share of OpenStack: its activities, and the Cinder hook's socket.
import { setTimeout as sleep } from 'node:timers/promises';
import { cinderActivities } from '../../activities/openstack.ts';
import { rollbackActivities } from '../../activities/openstack-rollback.ts';
import type { Settings } from '../config/settings.ts';
import { messageOf, UnavailableError } from '../errors.ts';
import type { Cloud } from '../openstack/cloud.ts';
import { servedArrays } from './array-directory.ts';
import { arraysOf } from './arrays.ts';
import { CinderHook } from './cinder-hook.ts';
import { type CinderHookRequest, cinderHookRequest } from './cinder-hook-messages.ts';
import { HookQueue } from './cinder-hook-queue.ts';
import { RollCall } from './cinder-roll-call.ts';
import { cloudOf } from './cloud-source.ts';
import { lazyClient } from './connection.ts';
import { serveHookSocket } from './hook-socket.ts';
import { isListening } from './ports.ts';
import { type RoleContext, type Service, together } from './role.ts';
import { runtimePath } from './self-report.ts';

/** The hook's confirmation is answered once it is passed on, or after this long. */
const CONFIRM_WITHIN_MS = 250;

export function openstackActivities({ settings, log }: RoleContext): object {
  const cloud = (): Cloud | undefined => {
    try {
      return cloudOf(settings);
    } catch (error) {
      // It is not the step's input that is at fault, and the file can be mended while the step is retried.
      throw new UnavailableError(messageOf(error));
    }
  };
  const arrays = (): string[] =>
    arraysOf(settings)
      .all()
      .map(({ serial }) => serial);
  const client = lazyClient(settings);
  const rollback = rollbackActivities({ cloud, arrays, client, log });
  // A delete goes to whichever control worker has its array.
  const planRollback: typeof rollback.planRollback = async (input) => {
    const [plan, served] = await Promise.all([rollback.planRollback(input), servedArrays(client)]);
    return { ...plan, arrays: [...new Set([...plan.arrays, ...served])] };
  };
  return {
    ...cinderActivities(cloud, log),
    ...rollback,
    planRollback,
  };
}

export function cinderHookSocketPath(settings: Settings): string {
  return settings.cinder_hook.socket ?? runtimePath(settings, 'cinder-hook.sock');
}

export async function serveCinderHook(context: RoleContext): Promise<Service> {
  const { settings, log } = context;
  const path = cinderHookSocketPath(settings);
  const { group } = settings.cinder_hook;
  if (!settings.array.cinder_conf) return together([]);
  if (await isListening({ path })) {
    log.warn({ path }, 'another control worker serves the Cinder hook on this machine');
    return together([]);
  }
  const client = lazyClient(settings);
  const queue = new HookQueue(context, client);
  const hook = new CinderHook(context, queue);
  const rollCall = new RollCall();

  async function handle(request: CinderHookRequest): Promise<object> {
    switch (request.action) {
      case 'delete-volume':
      case 'release-snapshot':
        return hook.handle(request);
      case 'confirm-done':
        await Promise.race([queue.tell(request.workflowId), sleep(CONFIRM_WITHIN_MS)]);
        return {};
      case 'report':
        await rollCall.hold(request);
        return {};
      case 'roll-call':
        return { hooks: await rollCall.call(request.backends) };
    }
  }

  const socket = await serveHookSocket({ path, group, log, schema: cinderHookRequest, handle });
  return {
    async stop() {
      const drained = socket.stop();
      rollCall.close();
      await drained;
      queue.stop();
      await client.connection.close();
    },
  };
}
