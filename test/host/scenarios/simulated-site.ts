// unmoor on a simulated host of its own, within a shared deployment.
import { closeSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { vi } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import { tryLockFile } from '../../../src/host/state/file-lock.ts';
import { Records } from '../../../src/host/state/records.ts';
import { startHostRole } from '../../../src/roles/host.ts';
import { startSimulatedHost } from '../../../src/sim/host/server.ts';
import type { Deployment } from '../../support/deployment.ts';
import { callSocket } from '../../support/nova-hook.ts';
import type { Gates } from './gates.ts';
import { simulatedRig } from './simulated-rig.ts';
import type { Site } from './site.ts';
import { eventually } from './volumes.ts';

const GATE_CLIENT = new URL('./gate-client.js', import.meta.url).href;
let hosts = 0;

/** Only a worker that may be killed needs to be a process. The others run in this one, which spares a second each. */
export async function simulatedSite(deployment: Deployment, gates: Gates, killable: boolean) {
  const host = `compute-${++hosts}`;
  const dir = join(deployment.dir, host);
  mkdirSync(dir);
  const env = { UNMOOR_STATE_DIR: dir, UNMOOR_SIMULATOR: join(dir, 'host.sock') };
  const simulated = await startSimulatedHost(env.UNMOOR_SIMULATOR);
  const records = new Records(dir);
  const recordFile = (volume: string) => join(records.dir, 'volumes', `${volume}.json`);
  let log = () => '';
  let stopWorker = async () => {};

  async function startProcess() {
    const gated = { ...env, NODE_OPTIONS: `--import=${GATE_CLIENT}`, GATE_PORT: String(gates.port) };
    ({ log, kill: stopWorker } = await deployment.serve(['host', '--host', host, '--lock-path', dir], { env: gated }));
  }

  async function startHere() {
    const lines: string[] = [];
    log = () => lines.join('');
    const settings = loadSettings({ host, lockPath: dir }, { ...deployment.env, ...env });
    const role = await startHostRole({ settings, log: pino({}, { write: (line) => lines.push(line) }) });
    stopWorker = () => role.stop();
    await vi.waitUntil(() => log().includes('worker is ready'), { timeout: 60_000 });
  }

  const site = {
    rig: simulatedRig(simulated, join(dir, 'os-brick-connect_volume')),
    host,
    deployment,
    gates,
    runOnHost: (args) => deployment.cli([...args, '--host', host, '--json'], { env }),
    callHook: (message) => callSocket(join(dir, 'nova-hook.sock'), message),
    async recordConnect({ id, wwid }, instance, { multiattach = false } = {}) {
      const lock = (path: string) =>
        eventually(() => tryLockFile(path) ?? Promise.reject(new Error(`${path} is held`)));
      const [volumeLock, wwidLock] = records.lockFiles(id, wwid);
      const locks = [await lock(volumeLock), await lock(wwidLock)];
      const earlier = records.byVolume(id);
      const generation = (earlier?.generation ?? 0) + 1;
      const instances = { ...(multiattach && earlier?.instances), [instance]: generation };
      const connected = { volume: id, wwid, generation, instances, connectedAt: Date.now() };
      await records.save({ format: 1, state: 'connected', ...connected });
      rmSync(join(records.dir, 'wwids', wwid));
      symlinkSync(`../volumes/${id}.json`, join(records.dir, 'wwids', wwid));
      for (const fd of locks) closeSync(fd);
    },
    async recordFailedConnect(volume, instance) {
      const connect = { volume, wwid: null, generation: 1, instances: { [instance]: 1 }, connectedAt: Date.now() };
      await records.save({ format: 1, state: 'connected', ...connect });
      return { release: async () => rmSync(recordFile(volume)) };
    },
    async damageRecord(volume) {
      writeFileSync(recordFile(volume), '{"format": 1, "vol');
      return { release: async () => rmSync(recordFile(volume)) };
    },
    killWorker: () => stopWorker(),
    startWorker: killable ? startProcess : startHere,
    workerLog: () => log(),
  } satisfies Site;
  await site.startWorker();

  async function close() {
    await stopWorker();
    await simulated.close();
  }
  return { ...site, simulated, close };
}
