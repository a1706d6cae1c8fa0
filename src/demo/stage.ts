// What the demo plays on: a real Temporal and real workers, with a simulated host, array and OpenStack.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { Client } from '@temporalio/client';
import { execa } from 'execa';
import { loadSettings } from '../config/settings.ts';
import { startTemporalRole } from '../roles/temporal.ts';
import { type SimulatedHost, startSimulatedHost } from '../sim/host/server.ts';
import { type OpenStack, startOpenStack } from '../sim/openstack/server.ts';
import { startUnisphere, type Unisphere } from '../sim/unisphere/server.ts';
import { UnavailableError } from '../util/errors.ts';
import { createLogger } from '../util/log.ts';
import { freePort } from '../util/ports.ts';
import { lazyClient } from '../work/connection.ts';

const UNMOOR = fileURLToPath(new URL('../cli/main.js', import.meta.url));
const READY_WITHIN_MS = 90_000;

export const HOST = 'compute-1';

export interface WorkerProcess {
  pid?: number;
  /** `kill -9` */
  kill(): Promise<void>;
}

export interface Stage {
  client: Client;
  host: SimulatedHost;
  unisphere: Unisphere;
  openstack: OpenStack;
  control: WorkerProcess;
  configFile: string;
  webUi: string;
  startWorker(role: 'control' | 'host'): Promise<WorkerProcess>;
}

/** Everything lives in a temporary directory and on ports of its own, so an installed unmoor is never touched. */
export async function withStage<T>(
  temporalBinary: string | undefined,
  interrupted: AbortSignal,
  play: (stage: Stage) => Promise<T>,
): Promise<T> {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-demo-'));
  const undo: (() => unknown)[] = [() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 })];
  const closeLater = <Part extends { close(): unknown }>(part: Part): Part => {
    undo.push(() => part.close());
    return part;
  };
  try {
    const host = closeLater(await startSimulatedHost(join(dir, 'host.sock')));
    const unisphere = closeLater(await startUnisphere({ dir }));
    const openstack = closeLater(await startOpenStack({ dir }));
    const [port, uiPort] = await Promise.all([freePort(), freePort()]);
    const configFile = join(dir, 'unmoor.conf');
    const sections = [
      ['[DEFAULT]', `host = ${HOST}`, `state_dir = ${dir}/state`],
      ['[temporal]', `address = 127.0.0.1:${port}`, `ui_port = ${uiPort}`, `binary = ${temporalBinary ?? ''}`],
      ['[host]', `simulator = ${dir}/host.sock`, `lock_path = ${dir}/locks`, 'park_after = 1s'],
      ['[array]', `cinder_conf = ${unisphere.writeCinderConf()}`, 'poll_interval = 200ms', 'max_poll_interval = 1s'],
      ['[openstack]', `clouds_file = ${openstack.cloudsFile}`],
      ['[nova_hook]', 'program = simulated-nova-compute'],
    ];
    writeFileSync(configFile, sections.flat().join('\n'));
    const settings = loadSettings({ config: configFile }, {});
    const temporal = await startTemporalRole({ settings, log: createLogger('error') });
    temporal.failed?.catch(() => undefined);
    undo.push(temporal.stop);
    const client = lazyClient(settings);
    closeLater(client.connection);

    const startWorker = async (role: string): Promise<WorkerProcess> => {
      const worker = serve(role, configFile, interrupted);
      undo.push(worker.kill);
      await worker.ready;
      return worker;
    };
    const [control] = await Promise.all([startWorker('control'), startWorker('host')]);
    const webUi = `http://127.0.0.1:${uiPort}/namespaces/default/workflows`;
    return await play({ client, host, unisphere, openstack, control, configFile, webUi, startWorker });
  } finally {
    for (const step of undo.toReversed()) await step();
  }
}

/** The workers get none of this process's environment, whose OS_* and TEMPORAL_* may name a real cloud. */
function serve(role: string, configFile: string, interrupted: AbortSignal): WorkerProcess & { ready: Promise<void> } {
  const child = execa(process.execPath, [UNMOOR, 'serve', role, '--config', configFile], {
    env: {},
    extendEnv: false,
    reject: false,
    cancelSignal: interrupted,
    killSignal: 'SIGKILL',
  });
  const startTimeout = setTimeout(() => child.kill(), READY_WITHIN_MS).unref();
  const ready = new Promise<void>((resolve, reject) => {
    createInterface(child.stderr).on('line', (line) => {
      if (line.includes('worker is ready')) resolve();
    });
    void child.then(({ stderr }) => reject(new UnavailableError(`the demo's ${role} worker did not start: ${stderr}`)));
  });
  return {
    pid: child.pid,
    ready: ready.finally(() => clearTimeout(startTimeout)),
    async kill() {
      child.kill();
      await child;
    },
  };
}
