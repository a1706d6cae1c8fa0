// The control worker's end of the Cinder hook.
import { join } from 'node:path';
import { runtimeDir, type Settings } from '../config/settings.ts';
import { serveHookSocket } from '../daemon/hook-socket.ts';
import { type RoleContext, type Service, together } from '../daemon/service.ts';
import { within } from '../util/deadline.ts';
import { isListening } from '../util/ports.ts';
import type { Arrays } from '../vmax/arrays.ts';
import { lazyClient } from '../work/connection.ts';
import { type CinderHookRequest, cinderHookRequest } from './messages.ts';
import { arrayChecks } from './precheck.ts';
import { HookQueue } from './queue.ts';
import { CinderHook } from './requests.ts';
import { RollCall } from './roll-call.ts';

/** The hook's confirmation is answered once it is passed on, or after this long. */
const CONFIRM_WITHIN_MS = 250;

export function cinderHookSocketPath(settings: Settings): string {
  return settings.cinder_hook.socket ?? join(runtimeDir(settings), 'cinder-hook.sock');
}

export async function serveCinderHook(context: RoleContext, arrays: Arrays): Promise<Service> {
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
  const hook = new CinderHook(context, queue, arrayChecks(arrays));
  const rollCall = new RollCall();

  async function handle(request: CinderHookRequest): Promise<object> {
    switch (request.action) {
      case 'delete-volume':
      case 'release-snapshot':
        return hook.handle(request);
      case 'confirm-done':
        await within(CONFIRM_WITHIN_MS, queue.confirm(request.workflowId));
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
