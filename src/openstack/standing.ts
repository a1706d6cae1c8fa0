// Whether an instance may be rolled back: only if it never launched, is being deleted or has been deleted.
import type { Blocker } from '../contract/report.ts';
import type { InstanceAction, Nova, NovaServer } from './nova.ts';

export type Standing =
  /** `lastUse` is the request id of the latest thing, other than a delete, that was done to it. */
  | { kind: 'never-launched' | 'being-deleted' | 'gone'; lastUse?: string }
  | { kind: 'alive' | 'unknown'; blocker: Blocker; lastUse?: undefined };

function standingOf(instance: string, server: NovaServer | undefined, actions: InstanceAction[]): Standing {
  if (!server && actions.length === 0) return { kind: 'unknown', blocker: noTrace(instance) };
  const lastUse = actions.find(({ action }) => action !== 'delete')?.request_id;
  if (!server || server.vmState === 'deleted') return { kind: 'gone', lastUse };
  if (server.taskState === 'deleting') return { kind: 'being-deleted', lastUse };
  if (server.vmState === 'error' && server.taskState === null) {
    if (!server.launched) return { kind: 'never-launched', lastUse };
    // A failed delete and a failed reboot leave the same state behind.
    if (actions[0]?.action === 'delete') return { kind: 'being-deleted', lastUse };
  }
  const state = server.taskState ? `${server.status} and ${server.taskState}` : server.status;
  const message = `instance ${instance} is ${state}: it is neither a failed build nor being deleted`;
  const force = server.vmState === 'soft-delete' ? ' --force' : '';
  const next = `To take a volume from it, use Nova. To give it up: openstack server delete${force} ${instance}`;
  return { kind: 'alive', blocker: { code: 'instance-alive', message, next } };
}

/** Nova keeps a deleted instance's actions. With none, it may be alive under another Nova that shares this Cinder. */
function noTrace(instance: string): Blocker {
  return {
    code: 'instance-unknown',
    message: `this Nova has no trace of instance ${instance}, so nothing shows that it was deleted`,
    next: `Check the id, the cloud and the region. If Nova has archived it: unmoor detach ${instance} --host HOST, then openstack volume attachment delete ATTACHMENT`,
  };
}

export async function readStanding(nova: Nova, instance: string): Promise<{ standing: Standing; server?: NovaServer }> {
  const [server, actions] = await Promise.all([nova.server(instance), nova.actions(instance)]);
  return { standing: standingOf(instance, server, actions), server };
}
