// Compares each array's devices with Cinder's volumes.

import { isTemporary } from '../vmax/delete/snapvx.ts';
import { hostLabel } from '../vmax/host-labels.ts';
import { staleSnapshots } from '../vmax/repair/snapshots.ts';
import { isAttachedOn, isJudged } from './on-hosts.ts';
import type { Device, Picture } from './picture.ts';
import { inCinder, inTurn, placeOf, type Remedy, type Suspect, suspect, takeOffHost } from './suspect.ts';

/** Cinder gives one an hour to live. The second hour is for the difference between the two clocks. */
const SNAPSHOT_STALE_AFTER_MS = 2 * 3_600_000;

const REPLICATED: Remedy = { advice: 'unmoor does not change an SRDF device. Do this in Unisphere, on both arrays.' };

const ONLY_IF_SURE = 'Run it only if you are sure that no other cloud uses the device, and that nobody needs its data.';

const flagsOf = ({ array, device }: Device): string => `--array ${array} --device ${device}`;

function exportedTo(picture: Picture, device: Device): string[] {
  const hosts = device.views > 0 ? device.groups.map(picture.hostOfGroup) : [];
  return [...new Set(hosts.filter((host) => host !== undefined))];
}

function endExport({ look }: Picture, device: Device, host: string): Remedy {
  const { volume, name, wwid } = device;
  if (device.replicated) return REPLICATED;
  if (volume?.links.length) {
    return { advice: 'unmoor does not unmap a volume that has an attachment. Audit again once it is detached.' };
  }
  const held = look.hosts.get(host)?.volumes.find((each) => each.wwid === wwid);
  const vouch = volume ? '' : ' --skip-cinder-check';
  const unmap = `unmoor repair stale-export ${volume?.id ?? name} ${flagsOf(device)} --host ${host}${vouch}`;
  const cautions = [!volume && ONLY_IF_SURE, !look.hosts.has(host) && `It needs a worker on ${host} that answers.`];
  const advice = cautions.filter(Boolean).join(' ') || undefined;
  return inTurn(held ? takeOffHost(host, held) : { commands: [] }, { commands: [unmap], advice });
}

/** What ends all of a device's exports. */
export function endExports(picture: Picture, device: Device): Remedy {
  const hosts = exportedTo(picture, device);
  if (hosts.length >= device.views) return inTurn(...hosts.map((host) => endExport(picture, device, host)));
  if (!picture.look.computeHosts) return { advice: 'It is exported. Audit again when Nova can be read.' };
  const whose = device.volume ? 'Find that host in Unisphere' : 'Another cloud is probably using it. If none is';
  const unmap = `unmoor repair stale-export ${device.volume?.id ?? device.name} ${flagsOf(device)} --host HOST`;
  return { advice: `It is exported to a host that is not known as a compute host. ${whose}, then: ${unmap}` };
}

export function staleExports(picture: Picture): Suspect[] {
  if (!picture.look.computeHosts) return [];
  return picture.devices.filter(isJudged).flatMap((device) => {
    const { volume, views, groups, wwid } = device;
    const attachedHosts = new Set(volume?.links.map(({ host, id }) => (host ? hostLabel(host) : id)));
    if (views <= attachedHosts.size) return [];
    const evidence = [`${placeOf(device)} is exported, and is in ${groups.join(', ')}`, inCinder(device)];
    const details = { kind: 'stale-export', wwid, evidence } as const;
    const hosts = exportedTo(picture, device).filter((host) => !isAttachedOn(volume, host));
    if (hosts.length > 0) {
      return hosts.map((host) => suspect({ device }, { ...details, host }, endExport(picture, device, host)));
    }
    return volume?.links.length === 0 ? [suspect({ device }, details, endExports(picture, device))] : [];
  });
}

export function staleTemporarySnapshots({ devices, look }: Picture): Suspect[] {
  return devices.flatMap((device) => {
    const stale = staleSnapshots(device.device, device.snapshots, look.at - SNAPSHOT_STALE_AFTER_MS);
    // The delete of any other device takes its snapshots with it.
    if (device.volume?.phase !== 'at-rest' || stale.length === 0) return [];
    const timeOf = (at: number): string => new Date(at).toISOString();
    const evidence = stale.map(({ name, takenAt }) => {
      const age = takenAt ? `was taken at ${timeOf(takenAt)}` : 'has expired';
      return `snapshot ${name} of ${placeOf(device)} ${age}, and has no link`;
    });
    const newest = Math.max(...stale.map(({ takenAt = 0 }) => takenAt));
    const asOf = newest > 0 ? ` --as-of ${timeOf(newest)}` : '';
    const commands = [`unmoor repair stale-snapshot ${device.volume.id} ${flagsOf(device)}${asOf}`];
    const remedy = device.replicated ? REPLICATED : { commands };
    const { finding, mark } = suspect({ device }, { kind: 'stale-snapshot', evidence }, remedy);
    return [{ finding, mark: `${mark} ${newest}` }];
  });
}

export function missingDevices({ volumes, look }: Picture): Suspect[] {
  return volumes.flatMap((volume) => {
    const { id, nameId, array, status, links } = volume;
    // A volume in `error` may never have had a device, and one that has failed over is on the other array.
    const needsDevice = volume.phase === 'at-rest' && status !== 'error' && !volume.failedOver;
    if (!needsDevice || !look.arrays.has(array) || volume.devices.length > 0) return [];
    const identifier = `OS-${nameId ?? id}`;
    const evidence = [inCinder({ volume, name: id }), `no device of array ${array} has the identifier ${identifier}`];
    const rename = `If its device was only renamed, give it the identifier ${identifier} in Unisphere`;
    const remedy: Remedy =
      links.length > 0
        ? { advice: `${rename}. Otherwise its data is lost: tell its owner, and audit again once it is detached.` }
        : { commands: [`unmoor repair missing-device ${id} --array ${array}`], advice: `${rename} instead.` };
    return [suspect({ volume }, { kind: 'missing-device', evidence }, remedy)];
  });
}

/** No mark on the array tells a device that this Cinder has forgotten from another cloud's. */
export function unknownDevices(picture: Picture): Suspect[] {
  const ids = new Set(picture.look.volumes.map(({ id }) => id));
  const remedyFor = (device: Device): Remedy => {
    const kept = device.snapshots.find(
      ({ name, expired }) => !expired && !isTemporary({ source: device.device, name }),
    );
    const erase = `unmoor delete ${device.name} ${flagsOf(device)} --skip-cinder-check`;
    if (device.replicated) return REPLICATED;
    if (device.bareName) {
      return { advice: `It is from before Pike, or was unmanaged to keep its data. To erase it: ${erase}` };
    }
    if (kept) return { advice: `It has the snapshot ${kept.name}. If no cloud uses either, terminate that first.` };
    if (ids.has(device.name)) {
      return {
        advice: `Volume ${device.name} has been migrated, and this may be its old copy. Check it in Unisphere.`,
      };
    }
    const advice = `This erases it. ${ONLY_IF_SURE}`;
    return inTurn(endExports(picture, device), { commands: [erase], advice });
  };
  return picture.devices
    .filter(({ volume }) => !volume)
    .map((device) => {
      const { identifier, groups, views } = device;
      const evidence = [
        `${placeOf(device)} has the identifier ${identifier}`,
        `this cloud's Cinder has no volume of that name, so it is either left behind or another cloud's`,
        `it is ${views > 0 ? 'exported' : 'not exported'}, and is in ${groups.join(', ') || 'no storage group'}`,
      ];
      return suspect({ device }, { kind: 'unknown-device', evidence }, remedyFor(device));
    });
}
