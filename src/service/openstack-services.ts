// The control role's share of OpenStack: its activities, and the Cinder hook's socket.
import { join } from 'node:path';
import { cinderActivities } from '../../activities/openstack.ts';
import { rollbackActivities } from '../../activities/openstack-rollback.ts';
import type { Settings } from '../config/settings.ts';
import { messageOf, UnavailableError } from '../errors.ts';
import { type Cloud, openCloud } from '../openstack/cloud.ts';
import { arraysOf } from './arrays.ts';
import { CinderHook, cinderHookRequest } from './cinder-hook.ts';
import { lazyClient } from './connection.ts';
import { serveHookSocket } from './hook-socket.ts';
import { isListening } from './ports.ts';
import { type RoleContext, type Service, together } from './role.ts';

export function openstackActivities({ settings, log }: RoleContext): object {
  const cloud = (): Cloud | undefined => {
    try {
      return openCloud(settings.openstack);
    } catch (error) {
      // It is not the step's input that is at fault, and the file can be mended while the step is retried.
      throw new UnavailableError(messageOf(error));
    }
  };
  const arrays = (): string[] =>
    arraysOf(settings)
      .all()
      .map(({ serial }) => serial);
  return {
    ...cinderActivities(cloud, log),
    ...rollbackActivities({ cloud, arrays, client: lazyClient(settings), log }),
  };
}

/** A deployment with a state directory of its own must not take the machine's socket. */
export function cinderHookSocketPath({ DEFAULT: { state_dir }, cinder_hook }: Settings): string {
  return cinder_hook.socket ?? join(state_dir === '/var/lib/unmoor' ? '/run/unmoor' : state_dir, 'cinder-hook.sock');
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
  const hook = new CinderHook(context, client);
  const socket = await serveHookSocket({
    path,
    group,
    log,
    schema: cinderHookRequest,
    handle: (request) => hook.handle(request),
  });
  return together([{ stop: () => client.connection.close() }, socket]);
}
