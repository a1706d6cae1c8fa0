// What a rollback records before it changes anything, since Cinder forgets an attachment once it is deleted.
import pLimit from 'p-limit';
import type { Blocker } from '../contract/report.ts';
import type { VolumeRequest } from '../contract/volume.ts';
import { InputError } from '../util/errors.ts';
import type { Attachment, Cinder, CinderVolume } from './cinder.ts';
import { type Cloud, HOW_TO_CONFIGURE } from './cloud.ts';
import { parseConnectionInfo } from './connection-info.ts';
import { readStanding, type Standing } from './standing.ts';

/** Where a volume is, or was, connected. */
export interface Site {
  host: string;
  forcedDown: boolean;
  volume: VolumeRequest;
}

export interface PlannedVolume {
  volumeId: string;
  /** One that was only reserved has no site. */
  attachments: { id: string; site?: Site }[];
  /** Where devices may be left of a volume that Nova has already unmapped. */
  formerSite?: Site;
  /** Unset when Nova no longer says. */
  deleteOnTermination?: boolean;
  /** Other instances may keep it exported. */
  multiattach: boolean;
  /** Set if it is on a PowerMax. Unset too once Cinder has forgotten it. */
  array?: string;
  nameId?: string;
  inCinder: boolean;
  refusal?: Blocker;
}

export interface RollbackPlan {
  standing: Standing;
  volumes: PlannedVolume[];
}

export async function planRollback(cloud: Cloud | undefined, instance: string): Promise<RollbackPlan> {
  if (!cloud) {
    const message = 'no OpenStack cloud is configured for the control worker';
    const blocker: Blocker = { code: 'no-cloud', message, next: HOW_TO_CONFIGURE };
    return { standing: { kind: 'unknown', blocker }, volumes: [] };
  }
  const { nova, cinder } = cloud;
  // The list of hosts also proves that we are an admin, without which a 404 would prove nothing.
  const [{ standing, server }, services] = await Promise.all([readStanding(nova, instance), nova.computeHosts()]);
  if ('blocker' in standing) return { standing, volumes: [] };
  const attachments = await cinder.attachments({ instance_id: instance });
  const hosts = services.map(({ host }) => host);
  const siteOn = (host: string, volume: VolumeRequest): Site => ({
    host,
    forcedDown: services.some((service) => service.host === host && service.forced_down),
    volume,
  });
  let hostSearch: Promise<Map<string, string>> | undefined;
  const hostOf = async ({ id }: Attachment, volume: CinderVolume | undefined): Promise<string | undefined> => {
    const shown = volume?.hosts.get(id);
    if (shown) return hosts.includes(shown) ? shown : undefined;
    hostSearch ??= searchHosts(cinder, instance, hosts);
    return (await hostSearch).get(id);
  };

  async function planVolume(volumeId: string): Promise<PlannedVolume> {
    const volume = await cinder.volume(volumeId);
    const { multiattach = false, array, nameId } = volume ?? {};
    const deleteOnTermination = server?.deleteOnTermination.get(volumeId);
    const facts = { volumeId, deleteOnTermination, multiattach, array, nameId, inCinder: volume !== undefined };
    const planned: PlannedVolume['attachments'] = [];
    for (const attachment of attachments.filter(({ volume_id }) => volume_id === volumeId)) {
      const request = requestOf(attachment);
      if (request && 'code' in request) return { ...facts, attachments: [], refusal: request };
      const host = request && (await hostOf(attachment, volume));
      if (request && !host) return { ...facts, attachments: [], refusal: hostUnknown(attachment) };
      planned.push({ id: attachment.id, site: host ? siteOn(host, { ...request, volumeId, multiattach }) : undefined });
    }
    const unmappedByNova = planned.length === 0 && array !== undefined && volume?.hosts.size === 0;
    const lastHost = unmappedByNova ? server?.host : undefined;
    return {
      ...facts,
      attachments: planned,
      formerSite: lastHost ? siteOn(lastHost, { volumeId, addresses: [] }) : undefined,
    };
  }

  const ids = new Set([...(server?.deleteOnTermination.keys() ?? []), ...attachments.map((each) => each.volume_id)]);
  return { standing, volumes: await pLimit(8).map(ids, planVolume) };
}

/** The iSCSI and Fibre Channel volumes that Cinder has connected to this host for the instance. */
export async function attachedOn({ cinder }: Cloud, instance: string, host: string): Promise<VolumeRequest[]> {
  const attachments = await cinder.attachments({ instance_id: instance, attached_host: host });
  const connections = await pLimit(8).map(attachments, async (attachment) => {
    const request = requestOf(attachment);
    if (!request || 'code' in request) return undefined;
    const volume = await cinder.volume(attachment.volume_id);
    return { ...request, volumeId: attachment.volume_id, multiattach: volume?.multiattach };
  });
  return connections.filter((connection) => connection !== undefined);
}

/** Gives nothing for an attachment that was never connected. */
function requestOf({ id, volume_id, instance, connection_info }: Attachment): VolumeRequest | Blocker | undefined {
  if (Object.keys(connection_info ?? {}).length === 0) return undefined;
  try {
    return parseConnectionInfo(connection_info, `attachment ${id}`);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const next = `Leave volume ${volume_id} to Nova: openstack server delete ${instance}`;
    return { code: 'unsupported-attachment', message: error.message, next };
  }
}

/** Cinder shows the host only of a completed attachment, but it will filter the others by host. */
async function searchHosts(cinder: Cinder, instance: string, hosts: string[]): Promise<Map<string, string>> {
  const found = await pLimit(8).map(hosts, async (host) => {
    const attachments = await cinder.attachments({ instance_id: instance, attached_host: host });
    return attachments.map(({ id }) => [id, host] as const);
  });
  return new Map(found.flat());
}

function hostUnknown({ id }: Attachment): Blocker {
  return {
    code: 'attachment-host-unknown',
    message: `attachment ${id} is connected, but not on any of Nova's compute hosts`,
    next: `Detach the volume on its host, delete the attachment, and roll back again. To delete it: openstack volume attachment delete ${id}`,
  };
}
