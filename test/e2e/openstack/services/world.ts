// The real services, behind the interface that the simulator's tests use.
import { randomUUID } from 'node:crypto';
import { SITUATIONS } from '../../../../src/sim/openstack/state.ts';
import type { World } from '../../../support/world.ts';
import type { Backend, RealCloud } from './cloud.ts';

export const poolOf = ({ unisphere }: RealCloud, backend: Backend) =>
  `controller@${backend}#Diamond+SRP_1+${unisphere.array.serial}`;

export const locationOf = ({ unisphere }: RealCloud, device: string) =>
  `{'device_id': '${device}', 'array': '${unisphere.array.serial}'}`;

/** A new volume goes on the backend that `backend` names then. */
export function realWorld(real: RealCloud, backend: () => Backend): World {
  const { array } = real.unisphere;
  const devices = new Map<string, string>();
  return {
    cloudsFile: real.cloudsFile,
    array,
    addHost: (host) => real.seedNova('add_host', { host }),
    async setForcedDown(host, forced_down) {
      const [{ id }] = (await real.computeApi('GET', `/os-services?host=${host}`)).body.services;
      await real.computeApi('PUT', `/os-services/${id}`, { forced_down });
    },
    addServer(situation, host) {
      const [, vm_state, task_state, launched, actions] = SITUATIONS[situation];
      return real.seedNova('add_server', { vm_state, task_state, launched, actions, host });
    },
    async deleteServer(instance) {
      await real.seedNova('delete_server', { instance });
    },
    async addVolume({ id = randomUUID(), status = 'available', pool = poolOf(real, backend()), ...given } = {}) {
      const device = given.device ?? array.addVolume({ volumeId: given.nameId ?? id });
      devices.set(id, device);
      const columns = {
        _name_id: given.nameId,
        multiattach: given.multiattach,
        display_name: given.name,
        migration_status: given.migrationStatus,
        provider_location: locationOf(real, device),
      };
      await real.seedCinder('add_volume', { id, status, host: pool, ...columns });
      if (given.hasSnapshots) await real.seedCinder('add_snapshot', { volume_id: id, provider_location: null });
      return { volumeId: id, device };
    },
    setStatus: (id, status, at) => real.seedCinder('set_status', { volume_id: id, status, seconds: at / 1000 }),
    async attach({ instance, volumeId: volume_id, status, host, connectionInfo, deleteOnTermination = false }) {
      if (status !== 'reserved') array.mask(devices.get(volume_id) as string, host);
      const id = await real.seedCinder('attach', {
        volume_id,
        instance,
        status,
        host,
        connection_info: connectionInfo,
      });
      const mapping = { instance, volume_id, attachment_id: id, delete_on_termination: deleteOnTermination };
      await real.seedNova('map_volume', mapping);
      return id;
    },
  };
}
