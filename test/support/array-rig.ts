// One Temporal and one control worker for a whole test file, and a simulated array of its own for each test.
import { randomUUID } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CINDER_TOLD_SIGNAL, type DeleteInput, deleteRequest } from '../../src/contract/delete-request.ts';
import { startUnisphere, type Unisphere, type UnisphereOptions } from '../../src/sim/unisphere/server.ts';
import { describeWork, submit } from '../../src/work/work.ts';
import { deploy } from './deployment.ts';

export const BRISK = { poll_interval: '100ms', max_poll_interval: '500ms' };

export type Rig = Awaited<ReturnType<typeof startRig>>;

export async function startRig(
  settings: Record<string, string | number> = BRISK,
  conf: Parameters<typeof deploy>[0] = {},
) {
  const cloud = await deploy(conf);
  const cinderConf = join(cloud.dir, 'cinder.conf');
  const backends = new Map<string, string>();
  const servers: Unisphere[] = [];
  const save = () => {
    const text = ['[DEFAULT]', `enabled_backends = ${[...backends.keys()]}`, ...backends.values()].join('\n');
    writeFileSync(`${cinderConf}.new`, text);
    renameSync(`${cinderConf}.new`, cinderConf);
  };
  save();
  cloud.configure({ array: { cinder_conf: cinderConf, ...settings } });
  let serial = 197_800_000;

  async function server(options: Partial<UnisphereOptions> = {}) {
    const unisphere = await startUnisphere({ dir: cloud.dir, serial: `000${++serial}`, ...options });
    servers.push(unisphere);
    return unisphere;
  }

  function enable(unisphere: Unisphere, options: Record<string, string> = {}) {
    const name = `array-${unisphere.array.serial}`;
    backends.set(name, unisphere.backendSection(name, options));
    save();
  }

  async function start(input: Partial<DeleteInput> & { volumeId: string }) {
    const request = deleteRequest({ format: 1, cinderCheck: 'skipped', origin: { by: 'a test' }, ...input });
    const workflowId = await submit(cloud.client, request);
    const handle = cloud.client.workflow.getHandle(workflowId);
    const item = async () => (await describeWork(cloud.client, workflowId)).items[0];
    return {
      workflowId,
      handle,
      item,
      /** What the hook does once Cinder has its answer. */
      confirm: () => handle.signal(CINDER_TOLD_SIGNAL),
      /** The code of what holds it up now. */
      blocker: async () => Object(await item()).blocker?.code,
      ending: async () => (await handle.result()).items[0],
      steps: () => cloud.completedSteps(workflowId),
    };
  }

  return {
    cloud,
    cinderConf,
    control: await cloud.serve(['control']),
    server,
    enable,
    start,
    /** A new array, known to the worker. `remove` deletes the volume that is on a device now. */
    async array(options: Partial<UnisphereOptions> = {}, backend: Record<string, string> = {}) {
      const unisphere = await server(options);
      enable(unisphere, backend);
      const { array } = unisphere;
      return {
        unisphere,
        array,
        volume: (given: Parameters<typeof array.addVolume>[0] = {}) =>
          array.addVolume({ volumeId: randomUUID(), ...given }),
        clone: (source: string, given: Parameters<typeof array.addClone>[1] = {}) =>
          array.addClone(source, { volumeId: randomUUID(), ...given }),
        remove: (device: string, input: Partial<DeleteInput> = {}) =>
          start({ volumeId: idOf(array.volume(device).identifier), array: array.serial, device, ...input }),
        refusedWrites: () => unisphere.writes.filter(({ status = 0 }) => status >= 400),
      };
    },
    async close() {
      await cloud.close();
      await Promise.all(servers.map((unisphere) => unisphere.close()));
    },
  };
}

export const idOf = (identifier = '') => identifier.replace('OS-', '');

/** Holds requests until `open` is called. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
