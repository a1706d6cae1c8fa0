// The demo's four teardown failures. Each is judged by the state of the host and the array.
import { randomUUID } from 'node:crypto';
import { deleteRequest } from '../contract/delete-request.ts';
import { detachRequest } from '../contract/detach-request.ts';
import { RETRY_SIGNAL } from '../contract/messages.ts';
import type { Origin } from '../contract/report.ts';
import { rollbackRequest } from '../contract/rollback-request.ts';
import type { Address, IscsiTarget } from '../contract/volume.ts';
import type { SimKernel } from '../sim/host/kernel.ts';
import { type LiveWork, submit } from '../work/work.ts';
import type { Narrator } from './narrator.ts';
import { HOST, type Stage } from './stage.ts';

const COPY_MS = 120_000;

export const SCENES: Record<string, (stage: Stage, tell: Narrator) => Promise<void>> = {
  'A multipath map is still in use': mapInUse,
  'A rescan strikes while the last LUN is detached': rescanRace,
  'A clone is deleted while its copy runs, and the worker is killed': copyingClone,
  "A failed build's rollback fails partway": failedRollback,
};

async function mapInUse(stage: Stage, tell: Narrator): Promise<void> {
  const { kernel } = stage.host;
  const volume = attach(stage, 1, 1);
  const neighbour = attach(stage, 1, 2);
  const opener = kernel.open(volume.map);
  opener.device.dirty = 'last write';
  tell.say(`${opener.command} has ${volume.map} open, with a write not yet flushed. Detaching it.`);
  const workflowId = await detach(stage, volume);
  await tell.untilBlocked(workflowId);
  tell.check('no path was deleted under the open map', kernel.disksOf(volume.wwid).length === 2);
  tell.say('The process closes the device.');
  await kernel.close(opener);
  await tell.untilDone(workflowId);
  tell.check('map and paths are gone', isGone(kernel, volume));
  tell.check('the write is on the array', kernel.volumes.get(volume.wwid)?.data === 'last write');
  tell.check('the other LUN keeps its sessions and paths', kernel.disksOf(neighbour.wwid).length === 2);
}

async function rescanRace(stage: Stage, tell: Narrator): Promise<void> {
  const { kernel, devices } = stage.host;
  const volume = attach(stage, 2, 1);
  const { deleteDisk } = devices;
  let revived = false;
  devices.deleteDisk = async (...call) => {
    const result = await deleteDisk(...call);
    if (!revived && isGone(kernel, volume)) {
      kernel.rescan(volume.addresses);
      revived = !isGone(kernel, volume);
      tell.say('Between path removal and logout, a rescan brings the paths and the map back.');
    }
    return result;
  };
  tell.say(`${volume.map} is the only LUN of its two sessions. Detaching it.`);
  await tell.untilDone(await detach(stage, volume));
  devices.deleteDisk = deleteDisk;
  tell.check('what the rescan brought back is gone too', revived && isGone(kernel, volume));
  const targets = [...kernel.sessions.values(), ...kernel.nodeRecords.values()];
  tell.check('both sessions and their node records are gone', !targets.some(({ iqn }) => iqn === volume.iqn));
}

async function copyingClone(stage: Stage, tell: Narrator): Promise<void> {
  const { unisphere, openstack, client } = stage;
  const { array } = unisphere;
  const source = array.addVolume({ volumeId: openstack.state.addVolume() });
  const volumeId = openstack.state.addVolume({ status: 'error_deleting' });
  const clone = array.addClone(source, { volumeId, copy: true, readyInMs: COPY_MS });
  tell.say(`Device ${clone} is a fresh clone of ${source}, and can't be unlinked until it is copied. Deleting it.`);
  const workflowId = await submit(
    client,
    deleteRequest({ format: 1, volumeId, cinderCheck: 'required', ...demoOrigin() }),
  );
  const copied = ({ activity }: LiveWork): number => Number(/(\d+)%/.exec(activity.join())?.[1]);
  const before = copied(await tell.until(workflowId, (work) => copied(work) >= 0));
  await stage.control.kill();
  tell.say(`kill -9 ${stage.control.pid}: the control worker is dead.`);
  stage.control = await stage.startWorker('control');
  tell.say(`A new one, pid ${stage.control.pid}, takes over the wait once its heartbeat is missed.`);
  await tell.until(workflowId, (work) => copied(work) > before + 2);
  tell.say('The simulator skips to the end of the copy.');
  array.finishLink(clone);
  await tell.untilDone(workflowId);
  tell.check('the clone is gone', !array.volumes.has(clone));
  tell.check('its source stays, without the snapshot', array.volumes.has(source) && !array.snapshotsOf(source).length);
  tell.check('no unlink was sent before it could succeed', !unisphere.writes.some(({ status = 0 }) => status >= 400));
}

async function failedRollback(stage: Stage, tell: Narrator): Promise<void> {
  const { unisphere, openstack, client, host } = stage;
  const { array } = unisphere;
  const volume = attach(stage, 3, 1);
  const { volumeId, device, wwid, addresses } = volume;
  const instance = openstack.state.addServer('failed-build');
  const connectionInfo = {
    driver_volume_type: 'iscsi',
    volume_id: volumeId,
    target_portals: addresses.map(({ portal }) => portal),
    target_iqns: addresses.map(({ iqn }) => iqn),
    target_luns: addresses.map(({ lun }) => lun),
  };
  openstack.state.attach({ instance, volumeId, host: HOST, connectionInfo }, true);
  openstack.state.storage = {
    unmap() {
      array.unmask(device);
      host.kernel.unexport(wwid);
    },
    delete() {
      if (array.volumes.has(device)) throw new Error('unlink failed after 30 tries');
    },
  };
  const restoreCinder = openstack.intercept(/^DELETE .*attachments/, () => ({ status: 503 }));
  tell.say(`Instance ${instance} failed to build. Rolling it back, while Cinder fails every unmap.`);
  const workflowId = await submit(client, rollbackRequest({ ...request(), instance }));
  await tell.untilBlocked(workflowId);
  tell.check(
    'the host is clean, and the volume is still mapped',
    isGone(host.kernel, volume) && array.isMasked(device),
  );
  tell.say('Cinder recovers, and an operator sends "retry".');
  restoreCinder();
  await client.workflow.getHandle(workflowId).signal(RETRY_SIGNAL);
  await tell.untilDone(workflowId);
  const detaches = await client.workflow.count(`WorkflowId STARTS_WITH 'detach:${HOST}:${instance}'`);
  tell.check('it resumed at the unmap, and did not detach again', detaches.count === 1);
  tell.check(
    'Cinder and the array have no such volume',
    !openstack.state.volumes.has(volumeId) && !array.volumes.has(device),
  );
}

/** Leaves a detach blocked for the viewer to try the commands on, and gives its volume. */
export async function leaveOneBlocked(stage: Stage): Promise<string> {
  const volume = attach(stage, 1, 3);
  stage.host.kernel.open(volume.map);
  await detach(stage, volume);
  return volume.volumeId;
}

interface Attached {
  volumeId: string;
  device: string;
  wwid: string;
  iqn: string;
  addresses: (Address & IscsiTarget)[];
  map: string;
}

/** A new volume, known to Cinder, exported by the array on two portals, and connected on the host. */
function attach({ openstack, unisphere: { array }, host }: Stage, target: number, lun: number): Attached {
  const volumeId = openstack.state.addVolume();
  const device = array.addVolume({ volumeId });
  array.mask(device, HOST);
  const wwid = `3${array.wwn(device).toLowerCase()}`;
  const iqn = `iqn.1992-04.com.emc:demo-${target}`;
  const addresses = [1, 2].map((n) => ({ transport: 'iscsi' as const, portal: `192.0.2.${n}:3260`, iqn, lun }));
  return { volumeId, device, wwid, iqn, addresses, map: host.kernel.attach(wwid, addresses) };
}

function detach({ client }: Stage, { volumeId, addresses }: Attached): Promise<string> {
  const volumes = [{ volumeId, addresses }];
  return submit(client, detachRequest({ ...request(), host: HOST, instance: randomUUID(), volumes }));
}

function demoOrigin(): { origin: Origin } {
  return { origin: { by: 'the demo', requestId: `req-${randomUUID()}` } };
}

function request(): { format: 1; ticket: string; requestedAt: number; origin: Origin } {
  return { format: 1, ticket: randomUUID(), requestedAt: Date.now(), ...demoOrigin() };
}

function isGone(kernel: SimKernel, { wwid }: Attached): boolean {
  return !kernel.mapOf(wwid) && kernel.disksOf(wwid).length === 0;
}
