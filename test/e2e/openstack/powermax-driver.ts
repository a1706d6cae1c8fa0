// Cinder's own PowerMax drivers on the simulator, called as the volume manager calls them.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Unisphere } from '../../../src/sim/unisphere/server.ts';
import { idOf } from '../../support/array-rig.ts';
import { startScript } from './services/python.ts';

type Script = Awaited<ReturnType<typeof startScript>>;

export type Driver = ReturnType<typeof driverOf>;

interface Backend {
  unisphere: Unisphere;
  options?: Record<string, string>;
}

function driverOf(script: Script, backend: string, { array }: Unisphere) {
  const call = (method: string, rows: object[], ...rest: unknown[]) =>
    script.call('call', { backend, method, rows, rest });

  async function created(method: string, fields: object, ...from: object[]) {
    const row = { id: randomUUID(), connectors: [], ...fields };
    const { provider_location } = await call(method, [row, ...from]);
    return { ...row, provider_location, device: /'device_id': '(\w+)'/.exec(provider_location)?.[1] };
  }

  return {
    stats: () => call('get_volume_stats', [], true),
    create: (size = 1) => created('create_volume', { size }),
    clone: (source) => created('create_cloned_volume', { size: source.size }, source),
    snapshot: (volume) => created('create_snapshot', { volume }),
    fromSnapshot: (snapshot, size: number) => created('create_volume_from_snapshot', { size }, snapshot),
    deleteSnapshot: (snapshot) => call('delete_snapshot', [snapshot]),
    extend: (volume, size: number) => call('extend_volume', [volume], size),
    delete: (volume) => call('delete_volume', [volume]),
    /** Gives the connection's data. */
    async attach(volume, connector) {
      volume.connectors.push(connector);
      return (await call('initialize_connection', [volume], connector)).data;
    },
    async detach(volume, connector) {
      const reply = await call('terminate_connection', [volume], connector);
      volume.connectors.splice(volume.connectors.indexOf(connector), 1);
      return reply?.data;
    },
    /** Deletes them all at once, and gives each delete's error. */
    remove(devices: string[]): Promise<(string | null)[]> {
      const volumes = devices.map((device) => ({
        id: idOf(array.volume(device).identifier),
        provider_location: `{'array': '${array.serial}', 'device_id': '${device}'}`,
      }));
      return script.call('delete_at_once', { backend, volumes });
    },
  };
}

/** One process, with a driver for each backend. It serves one call at a time. */
export async function startDrivers(backends: Backend[]) {
  const conf = join(mkdtempSync(join(dirname(backends[0].unisphere.caFile), 'cinder-')), 'cinder.conf');
  const sections = backends.map(({ unisphere, options }, at) => unisphere.backendSection(`backend${at}`, options));
  writeFileSync(conf, sections.join('\n'));
  const script = await startScript('run_driver.py', conf);
  for (const at of backends.keys()) await script.call('start', { backend: `backend${at}` });
  return {
    drivers: backends.map(({ unisphere }, at) => driverOf(script, `backend${at}`, unisphere)),
    stop: script.kill,
  };
}
