// The control role's share of OpenStack: its activities, and the Cinder hook's socket.
import { join } from 'node:path';
import { cinderActivities } from '../../activities/openstack.ts';
import { rollbackActivities } from '../../activities/openstack-rollback.ts';
import { openCloud } from '../openstack/cloud.ts';
import { arraysOf } from './arrays.ts';
import { CinderHook, cinderHookRequest } from './cinder-hook.ts';
import { lazyClient } from './connection.ts';
import { serveHookSocket } from './hook-socket.ts';
import { isListening } from './ports.ts';
import { type RoleContext, type Service, together } from './role.ts';

export function openstackActivities({ settings, log }: RoleContext): object {
  const cloud = openCloud(settings.openstack);
  const arrays = (): string[] =>
    arraysOf(settings)
      .all()
      .map(({ serial }) => serial);
  return {
    ...cinderActivities(cloud, log),
    ...rollbackActivities({ cloud, arrays, client: lazyClient(settings), log }),
  };
}

export async function serveCinderHook(context: RoleContext): Promise<Service> {
  const { settings, log } = context;
  // A deployment with a state directory of its own must not take the machine's socket.
  const dir = settings.DEFAULT.state_dir === '/var/lib/unmoor' ? '/run/unmoor' : settings.DEFAULT.state_dir;
  const { socket: path = join(dir, 'cinder-hook.sock'), group } = settings.cinder_hook;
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
