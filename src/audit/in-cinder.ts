// Compares Cinder's attachments with Nova's instances, and finds the volumes that Cinder has stopped working on.
import { cinderBlockers } from '../openstack/cinder-blockers.ts';
import { isBeingDeleted } from '../openstack/cinder-check.ts';
import { restingStatus } from '../openstack/transitions.ts';
import { endExports } from './on-arrays.ts';
import { isQuiet, type Link, type Picture, type Volume } from './picture.ts';
import { inCinder, inTurn, type Remedy, type Suspect, suspect, takeOffHost } from './suspect.ts';

/** Why Nova does not account for the attachment, if it doesn't. */
function staleBecause({ instanceId, instance }: Link, volume: Volume): string | undefined {
  if (instance === 'deleted') return `Nova has deleted instance ${instanceId}`;
  if (instance === 'no-trace') return `Nova has no trace of instance ${instanceId}: it is archived, or another Nova's`;
  if (instance && !instance.deleteOnTermination.has(volume.id))
    return `instance ${instanceId} does not have the volume`;
  return undefined;
}

export function staleAttachments(picture: Picture): Suspect[] {
  return picture.volumes.filter(isQuiet).flatMap((volume) =>
    volume.links.flatMap((link) => {
      const reason = staleBecause(link, volume);
      if (!reason) return [];
      const host = picture.look.computeHosts?.find((name) => name === link.host);
      const details = {
        host,
        instance: link.instanceId,
        attachmentId: link.id,
        certain: link.instance !== 'no-trace',
        evidence: [`Cinder has attachment ${link.id}${link.host ? ` on ${link.host}` : ''}`, reason],
      };
      const about = { volume, device: volume.devices[0] };
      return [suspect(about, { kind: 'stale-attachment', ...details }, dropAttachment(picture, volume, link, host))];
    }),
  );
}

function dropAttachment({ look }: Picture, volume: Volume, link: Link, host: string | undefined): Remedy {
  const isOnOtherMachine = link.host !== undefined && host === undefined;
  if (link.instance === 'deleted' && !isOnOtherMachine) return { commands: [`unmoor rollback ${link.instanceId}`] };
  const command = `openstack --os-volume-api-version 3.27 volume attachment delete ${link.id}`;
  const advice = link.instance === 'no-trace' ? 'Run it only if nothing else uses this Cinder.' : undefined;
  const drop = { commands: [command], advice };
  if (link.stage === 'reserved') return drop;
  const wwid = volume.devices[0]?.wwid;
  const report = host && look.hosts.get(host);
  if (!report || !wwid) return { advice: `Once its host no longer has the volume: ${command}` };
  // Cinder keeps the export for another attachment on the same host, whose guest needs the devices.
  if (volume.links.some((other) => other !== link && other.host === host)) return drop;
  const held = report.volumes.find((each) => each.wwid === wwid) ?? { wwid, use: 'idle' };
  return inTurn(takeOffHost(host, { ...held, use: held.use === 'dead' ? 'idle' : held.use }), drop);
}

export function stuckVolumes(picture: Picture): Suspect[] {
  return picture.volumes.flatMap((volume) => {
    // Cinder settles the status when such an attachment is deleted.
    if (volume.phase !== 'stuck' || volume.links.some((link) => staleBecause(link, volume))) return [];
    const since = new Date(volume.changedAt).toJSON();
    const evidence = [inCinder({ volume, name: volume.id }), `it last changed at ${since}`];
    const remedy = isBeingDeleted(volume) ? finishDelete(picture, volume) : reset(volume, since);
    return [suspect({ volume, device: volume.devices[0] }, { kind: 'stuck-volume', evidence }, remedy)];
  });
}

function finishDelete(picture: Picture, volume: Volume): Remedy {
  if (volume.replication) return { advice: cinderBlockers.replicated(volume.replication).next };
  if (volume.groupId) return { advice: `It can be deleted only with its group, ${volume.groupId}.` };
  const unmaps = volume.devices.map((device) => endExports(picture, device));
  return inTurn(...unmaps, { commands: [`unmoor delete ${volume.id} --array ${volume.array}`] });
}

function reset(volume: Volume, since: string): Remedy {
  const unfinished = volume.links.find(({ stage }) => stage !== 'completed');
  if (!unfinished) {
    const commands = [`unmoor repair stuck-volume ${volume.id} --as-of ${since}`];
    return { commands, advice: `This sets it to ${restingStatus(volume)}. Its operation can then be repeated.` };
  }
  const { id, instanceId, instance } = unfinished;
  if (typeof instance === 'object' && instance.vmState === 'error' && !instance.launched) {
    return { commands: [`unmoor rollback ${instanceId}`], advice: 'Its instance is a failed build.' };
  }
  return { advice: `Attachment ${id} was never completed. See the log of the service that made it.` };
}
