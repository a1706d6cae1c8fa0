// Compares what the hosts have with what Cinder has attached to them.
import type { HostVolume } from '../contract/host-report.ts';
import { wwid as wwidName } from '../contract/names.ts';
import { isBeingDeleted } from '../openstack/cinder-check.ts';
import { hostLabel } from '../vmax/host-labels.ts';
import type { Device, Link, Picture, Volume } from './picture.ts';
import { inCinder, placeOf, type Suspect, suspect, takeOffHost } from './suspect.ts';

/** After a reboot of its host, a stopped guest has no devices until it starts. */
const RUNNING = ['active', 'paused', 'rescued'];

const USES: Record<HostVolume['use'], string> = {
  guest: 'a running guest has it',
  open: 'something there has it open',
  idle: 'nothing there has it open',
  dead: 'its paths are dead',
  own: 'it is not a guest volume',
};

/** Whether any attachment could be the reason for this host to have the volume. */
export function isAttachedOn(volume: Volume | undefined, host: string): boolean {
  const couldBeThere = ({ stage, host: attachedOn, instance }: Link): boolean => {
    const places = [attachedOn, typeof instance === 'object' ? instance.host : undefined];
    const known = places.filter((place) => place !== undefined);
    // An unfinished attachment does not show its host.
    return stage !== 'completed' || known.length === 0 || known.some((place) => hostLabel(place) === hostLabel(host));
  };
  return volume?.links.some(couldBeThere) ?? false;
}

export function strayHostDevices(picture: Picture): Suspect[] {
  const { look } = picture;
  const listed = new Set([...look.arrays.values()].flat().map(({ wwid }) => wwid));
  const devices = new Map(picture.devices.map((device) => [device.wwid, device]));
  const suspects: Suspect[] = [];
  for (const [host, { volumes }] of look.hosts) {
    for (const held of volumes) {
      const { wwid, use, instance } = held;
      if (use === 'own' || wwidName.safeParse(wwid).data !== wwid || picture.isBusy(wwid, instance)) continue;
      const details = { kind: 'stray-host-device', host, wwid, instance } as const;
      const onHost = `${host} has ${wwid}, and ${USES[use]}`;
      const device = devices.get(wwid);
      if (device && isJudged(device) && !isAttachedOn(device.volume, host)) {
        const evidence = [onHost, `that is ${placeOf(device)}`, inCinder(device)];
        suspects.push(suspect({ device }, { ...details, certain: true, evidence }, takeOffHost(host, held)));
      }
      const array = listed.has(wwid) ? undefined : /^360000970(\d{12})/.exec(wwid)?.[1];
      if (array && look.arrays.has(array)) {
        const evidence = [onHost, `array ${array} no longer has that device`];
        suspects.push(suspect({}, { ...details, array, certain: true, evidence }, takeOffHost(host, held)));
      }
    }
  }
  return suspects;
}

/**
 * A stuck volume may be connected for the step that it is stuck in, so its status is settled first. An unmanaged one
 * may be exported to anyone.
 */
export function isJudged({ volume, bareName }: Device): boolean {
  return volume ? volume.phase === 'at-rest' || isBeingDeleted(volume) : !bareName;
}

export function missingHostDevices({ volumes, look }: Picture): Suspect[] {
  const held = new Map(
    [...look.hosts].map(([host, report]) => [host, new Set(report.volumes.map(({ wwid }) => wwid))]),
  );
  const suspects: Suspect[] = [];
  for (const volume of volumes) {
    const [device, ...duplicates] = volume.devices;
    if (volume.phase !== 'at-rest' || volume.failedOver || !device?.wwid || duplicates.length > 0) continue;
    for (const { id: attachmentId, instanceId, instance, stage } of volume.links) {
      if (stage !== 'completed' || typeof instance !== 'object' || !instance.host) continue;
      const { host, vmState, status } = instance;
      const wwids = held.get(host);
      const shouldHaveIt = RUNNING.includes(vmState ?? '') && instance.deleteOnTermination.has(volume.id);
      if (!shouldHaveIt || !wwids || wwids.has(device.wwid)) continue;
      const evidence = [
        `instance ${instanceId} is ${status} on ${host}, and has the volume`,
        `${host} has no device of ${device.wwid}`,
        `${placeOf(device)} is ${device.views > 0 ? 'exported' : 'not exported'}`,
      ];
      const remedy =
        device.views > 0
          ? { commands: [`openstack server reboot --hard ${instanceId}`], advice: 'This restarts the guest.' }
          : { advice: 'Only a new attachment exports it again. Shelve and offload the instance, then unshelve it.' };
      const details = { host, wwid: device.wwid, instance: instanceId, attachmentId, evidence };
      suspects.push(suspect({ device }, { kind: 'missing-host-device', ...details }, remedy));
    }
  }
  return suspects;
}
