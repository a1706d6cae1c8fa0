// The simulated Nova's and Cinder's routes. Every server and volume belongs to a project other than the caller's.
import { z } from 'zod';
import { indexBy } from '../../host/lookup.ts';
import type { SimulatedAnswer } from '../http.ts';
import {
  actionsOf,
  SITUATIONS,
  type SimAttachment,
  type SimCloud,
  type SimServer,
  type SimVolume,
  setStatus,
} from './state.ts';

export interface CloudCall {
  cloud: SimCloud;
  /** The path's parts that matched a `*`. */
  params: string[];
  query: URLSearchParams;
  body: unknown;
  admin: boolean;
  /** It came with a token that has the service role. */
  service: boolean;
}

type CloudRoute = (call: CloudCall) => SimulatedAnswer | Promise<SimulatedAnswer>;

const FAULTS = {
  400: 'badRequest',
  403: 'forbidden',
  404: 'itemNotFound',
  409: 'conflictingRequest',
  500: 'computeFault',
};
const DELETABLE = ['available', 'error', 'error_restoring', 'error_extending', 'error_managing'];

export function fault(code: keyof typeof FAULTS, message: string): SimulatedAnswer {
  return { status: code, body: { [FAULTS[code]]: { code, message } } };
}

const ok = (body: object): SimulatedAnswer => ({ status: 200, body });

const adminOnly =
  (route: CloudRoute): CloudRoute =>
  (call) =>
    call.admin ? route(call) : fault(403, "Policy doesn't allow this to be performed.");

/** A route about one row, which only an admin can see. */
function withRow<Row>(
  kind: string,
  find: (cloud: SimCloud, id: string) => Row | undefined,
  route: (row: Row, call: CloudCall) => ReturnType<CloudRoute>,
): CloudRoute {
  return (call) => {
    const [id = ''] = call.params;
    const row = call.admin ? find(call.cloud, id) : undefined;
    return row ? route(row, call) : fault(404, `${kind} ${id} could not be found.`);
  };
}

/** One page of the rows whose fields equal the query's filters. */
function page<Row extends { id: string }>(
  { cloud, query, admin }: CloudCall,
  rows: Map<string, Row>,
  filters: Record<string, keyof Row>,
): Row[] {
  if (!admin || !query.has('all_tenants')) return [];
  const marker = query.get('marker') ?? '';
  return [...rows.values()]
    .filter((row) => Object.entries(filters).every(([name, key]) => !query.has(name) || row[key] === query.get(name)))
    .filter(({ id }) => id > marker)
    .sort((a, b) => (a.id < b.id ? -1 : 1))
    .slice(0, Math.min(Number(query.get('limit') ?? cloud.maxPage), cloud.maxPage));
}

function showVolume(volume: SimVolume, own: SimAttachment[]): object {
  const { id, status, pool, nameId, multiattach = false, groupId, replicationStatus, metadata = {} } = volume;
  const attachments = own
    .filter((attachment) => attachment.status === 'attached')
    .map((attachment) => ({
      id,
      attachment_id: attachment.id,
      server_id: attachment.instance,
      host_name: attachment.host,
    }));
  const adminFields = { 'os-vol-host-attr:host': pool, 'os-vol-mig-status-attr:name_id': nameId ?? null };
  const more = { group_id: groupId ?? null, replication_status: replicationStatus ?? null, metadata };
  const { name = null, updatedAt = 0, migrationStatus: migration_status = null } = volume;
  const updated_at = new Date(updatedAt).toISOString().replace('Z', '000');
  return {
    id,
    name,
    status,
    size: 10,
    'os-vol-tenant-attr:tenant_id': volume.project ?? null,
    updated_at,
    migration_status,
    multiattach,
    attachments,
    ...more,
    ...adminFields,
  };
}

function showServer({ id, situation, host, mappings }: SimServer): object {
  const [status, vmState, taskState, launched] = SITUATIONS[situation];
  return {
    id,
    status,
    'OS-EXT-STS:vm_state': vmState,
    'OS-EXT-STS:task_state': taskState,
    'OS-SRV-USG:launched_at': launched ? '2026-01-05T09:30:00.000000' : null,
    'OS-EXT-SRV-ATTR:host': host ?? null,
    'os-extended-volumes:volumes_attached': [...mappings].map(([volumeId, mapping]) => ({
      id: volumeId,
      delete_on_termination: mapping.deleteOnTermination,
    })),
  };
}

const volumeAction = z.object({ 'os-reset_status': z.object({ status: z.string() }) });

function showAttachment({ id, status, instance, volumeId, connectionInfo }: SimAttachment): object {
  return { id, status, instance, volume_id: volumeId, connection_info: connectionInfo ?? null };
}

function deleteVolume(volume: SimVolume, { cloud, query }: CloudCall): SimulatedAnswer {
  const attached = cloud.attachmentsOf(volume.id).some(({ status }) => status === 'attached');
  if (attached || volume.hasSnapshots || !(query.get('force') === 'true' || DELETABLE.includes(volume.status))) {
    return fault(400, 'Invalid volume: it must be in a deletable status, and must not be attached or have snapshots.');
  }
  setStatus(volume, 'deleting');
  setImmediate(async () => {
    try {
      await cloud.storage.delete(volume);
      cloud.volumes.delete(volume.id);
    } catch {
      setStatus(volume, 'error_deleting');
    }
  });
  return { status: 202 };
}

async function deleteAttachment(attachment: SimAttachment, { cloud, service }: CloudCall): Promise<SimulatedAnswer> {
  const { id, instance, volumeId, connectionInfo } = attachment;
  if (!service && connectionInfo && cloud.servers.get(instance)?.mappings.get(volumeId)?.attachmentId === id) {
    return fault(409, `Detach volume from instance ${instance} using the Compute API.`);
  }
  if (attachment.status !== 'reserved') await cloud.storage.unmap(attachment);
  cloud.detach(attachment);
  return ok({ attachments: cloud.attachmentsOf(volumeId).map(showAttachment) });
}

const volumeIn = (cloud: SimCloud, id: string): SimVolume | undefined => cloud.volumes.get(id);
const serverIn = (cloud: SimCloud, id: string): SimServer | undefined => cloud.servers.get(id);

/** By method and path, where `*` is any one part. */
export const ROUTES: Record<string, CloudRoute> = {
  'GET /volume/v3/scheduler-stats/get_pools': adminOnly(({ cloud }) =>
    ok({ pools: cloud.pools.map((name) => ({ name })) }),
  ),
  'GET /volume/v3/volumes/detail': (call) => {
    const marker = call.query.get('marker');
    if (marker && !call.cloud.volumes.has(marker)) return fault(404, `Volume ${marker} could not be found.`);
    const rows = page(call, call.cloud.volumes, { status: 'status', _name_id: 'nameId' });
    const attachments = indexBy([...call.cloud.attachments.values()], ({ volumeId }) => [volumeId]);
    return ok({ volumes: rows.map((volume) => showVolume(volume, attachments.get(volume.id) ?? [])) });
  },
  'GET /volume/v3/volumes/*': withRow('Volume', volumeIn, (volume, { cloud }) =>
    ok({ volume: showVolume(volume, cloud.attachmentsOf(volume.id)) }),
  ),
  'POST /volume/v3/volumes/*/action': withRow('Volume', volumeIn, (volume, { body }) => {
    setStatus(volume, volumeAction.parse(body)['os-reset_status'].status);
    return { status: 202 };
  }),
  'DELETE /volume/v3/volumes/*': withRow('Volume', volumeIn, deleteVolume),
  'GET /volume/v3/attachments/detail': (call) => {
    const filters = { instance_id: 'instance', volume_id: 'volumeId', attached_host: 'host' } as const;
    return ok({ attachments: page(call, call.cloud.attachments, filters).map(showAttachment) });
  },
  'DELETE /volume/v3/attachments/*': withRow('Attachment', (cloud, id) => cloud.attachments.get(id), deleteAttachment),

  'GET /compute/v2.1/os-services': adminOnly(({ cloud, query }) => {
    const hosts = [...cloud.computeHosts].filter((host) => !query.has('host') || host === query.get('host'));
    const services = hosts.map((host) => {
      const forced_down = cloud.forcedDown.has(host);
      return { host, binary: 'nova-compute', status: 'enabled', state: forced_down ? 'down' : 'up', forced_down };
    });
    return ok({ services });
  }),
  'GET /compute/v2.1/servers/detail': adminOnly((call) => {
    const listed = new Map([...call.cloud.servers].filter(([, { situation }]) => situation !== 'soft-deleted'));
    return ok({ servers: page(call, listed, {}).map(showServer) });
  }),
  'GET /compute/v2.1/servers/*': withRow('Instance', serverIn, (server) => ok({ server: showServer(server) })),
  'GET /compute/v2.1/servers/*/os-instance-actions': withRow(
    'Instance',
    (cloud, id) => cloud.servers.get(id) ?? cloud.deleted.get(id),
    (server) => {
      const actions = actionsOf(server);
      const instanceActions = actions.map((action, at) => {
        const requestId = `req-${actions.length - at}`;
        return { action, request_id: requestId, message: server.failedRequests?.includes(requestId) ? 'Error' : null };
      });
      return ok({ instanceActions });
    },
  ),
  'DELETE /compute/v2.1/servers/*': withRow('Instance', serverIn, (server, { cloud }) => {
    void cloud.runDelete(server);
    return { status: 204 };
  }),
  'DELETE /compute/v2.1/servers/*/os-volume_attachments/*': withRow(
    'Instance',
    serverIn,
    (server, { cloud, params }) => {
      const [, volumeId = ''] = params;
      if (!server.mappings.has(volumeId)) return fault(404, `Instance ${server.id} is not attached to ${volumeId}`);
      void cloud.runDetach(server, volumeId);
      return { status: 202 };
    },
  ),
};
