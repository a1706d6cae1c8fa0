// What a test can put into a cloud and its array. The simulator and the real services both implement it.
import { randomUUID } from 'node:crypto';
import { openCloud, required } from '../../src/openstack/cloud.ts';
import type { OpenStack } from '../../src/sim/openstack/server.ts';
import { poolOn, type SimAttachment, type SimServer, type SimVolume } from '../../src/sim/openstack/state.ts';
import type { SimArray } from '../../src/sim/unisphere/array.ts';

export type NewAttachment = Omit<SimAttachment, 'id'> & { deleteOnTermination?: boolean };

export interface World {
  /** Has an entry for each of the simulator's users. */
  cloudsFile: string;
  array: SimArray;
  addHost(host: string): Promise<void>;
  setForcedDown(host: string, down: boolean): Promise<void>;
  addServer(situation: SimServer['situation'], host?: string): Promise<string>;
  deleteServer(instance: string): Promise<void>;
  /** A volume in Cinder, on `device` or else on a new device that is named for it. */
  addVolume(given?: Partial<SimVolume> & { device?: string }): Promise<{ volumeId: string; device: string }>;
  /** As if Cinder had set it at that time. */
  setStatus(volumeId: string, status: string, at: number): Promise<void>;
  /** Unless it is only reserved, the device is masked to the host too. Gives the attachment's id. */
  attach(attachment: NewAttachment): Promise<string>;
}

export const CHAP_SECRET = 'chap-Secret-9f2c';

export const clientsOf = ({ cloudsFile }: Pick<World, 'cloudsFile'>, cloud = 'unmoor', service_cloud?: string) =>
  required(openCloud({ clouds_file: cloudsFile, cloud, service_cloud }, {}));

/** Flat, as Cinder's attachments have it. */
export function connectionInfo(addresses: { portal: string; iqn: string; lun: number }[]) {
  return {
    driver_volume_type: 'iscsi',
    target_portals: addresses.map(({ portal }) => portal),
    target_iqns: addresses.map(({ iqn }) => iqn),
    target_luns: addresses.map(({ lun }) => lun),
    auth_method: 'CHAP',
    auth_username: 'compute',
    auth_password: CHAP_SECRET,
  };
}

/** Its driver deletes a plain device, and gives up on one that is linked, as Cinder's own does. */
export function simulatedWorld({ state, allCloudsFile }: OpenStack, array: SimArray): World {
  const devices = new Map<string, string>();
  state.pools = [poolOn(array.serial)];
  state.storage = {
    unmap({ volumeId }) {
      if (state.attachmentsOf(volumeId).length === 1) array.unmask(devices.get(volumeId) as string);
    },
    delete({ id }) {
      const device = devices.get(id) ?? '';
      if (array.originOf(device)) throw new Error('unlink failed after 30 tries');
      array.erase(device);
    },
  };
  return {
    cloudsFile: allCloudsFile,
    array,
    addHost: async (host) => void state.computeHosts.add(host),
    setForcedDown: async (host, down) => void state.forcedDown[down ? 'add' : 'delete'](host),
    addServer: async (situation, host) => state.addServer(situation, { host }),
    deleteServer: async (instance) => state.deleteServer(instance),
    async addVolume({ id = randomUUID(), device: existing, ...given } = {}) {
      const device = existing ?? array.addVolume({ volumeId: given.nameId ?? id });
      devices.set(id, device);
      return { volumeId: state.addVolume({ id, ...given }), device };
    },
    setStatus: async (id, status, updatedAt) => void Object.assign(state.volumes.get(id), { status, updatedAt }),
    async attach({ deleteOnTermination, ...attachment }) {
      if (attachment.status !== 'reserved') array.mask(devices.get(attachment.volumeId) as string, attachment.host);
      return state.attach(attachment, deleteOnTermination);
    },
  };
}
