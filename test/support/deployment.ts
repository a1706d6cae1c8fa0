// A real Temporal server and real unmoor processes, in a directory of their own.
import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { defaultPayloadConverter, fromPayloadsAtIndex } from '@temporalio/common';
import { execa } from 'execa';
import { loadSettings } from '../../src/config/settings.ts';
import { isListening } from '../../src/util/ports.ts';
import { lazyClient } from '../../src/work/connection.ts';

export const UNMOOR = fileURLToPath(new URL('../../bin/unmoor.js', import.meta.url));

type Sections = Record<string, Record<string, string | number | boolean>>;
export type Deployment = Awaited<ReturnType<typeof deploy>>;
export type Served = Awaited<ReturnType<Deployment['serve']>>;

const PORTS_PER_WORKER = 2000;
let portsTaken = randomInt(PORTS_PER_WORKER);

/** Below the range that the kernel hands out, and this test worker's own, so it stays free while Temporal is down. */
async function lastingPort(): Promise<number> {
  const block = Number(process.env.VITEST_POOL_ID ?? 0) % 10;
  const port = 10_000 + block * PORTS_PER_WORKER + (portsTaken++ % PORTS_PER_WORKER);
  return (await isListening({ host: '127.0.0.1', port })) ? lastingPort() : port;
}

/** Starts the `temporal` role. `conf` is merged into unmoor.conf. */
export async function deploy(conf: Sections = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
  const [port, uiPort] = [await lastingPort(), await lastingPort()];
  const base: Sections = {
    DEFAULT: { host: 'compute-1', state_dir: join(dir, 'state') },
    temporal: { address: `127.0.0.1:${port}`, ui_port: uiPort },
    // Always set, so that no test can reach this machine's own devices.
    host: { simulator: join(dir, 'host.sock'), lock_path: join(dir, 'os-brick') },
  };
  const configFile = join(dir, 'unmoor.conf');
  const configure = (sections: Sections) => {
    for (const [name, options] of Object.entries(sections)) base[name] = { ...base[name], ...options };
    const lines = Object.entries(base).flatMap(([name, options]) => [
      `[${name}]`,
      ...Object.entries(options).map(([option, value]) => `${option} = ${value}`),
    ]);
    writeFileSync(configFile, lines.join('\n'));
  };
  configure(conf);
  const inherited = Object.entries(process.env).filter(([name]) => !/^(TEMPORAL|UNMOOR|OS)_/.test(name));
  const env: NodeJS.ProcessEnv = { ...Object.fromEntries(inherited), UNMOOR_CONFIG: configFile };
  const spawn = (args: string[], options: { input?: string; env?: NodeJS.ProcessEnv } = {}) =>
    execa(process.execPath, [UNMOOR, ...args], {
      input: options.input ?? '',
      env: { ...env, ...options.env },
      extendEnv: false,
      reject: false,
      all: true,
    });

  const running: { kill(): Promise<void> }[] = [];

  /** `unmoor serve ...args`, ready to work unless `waitFor` names another log line. */
  async function serve(args: string[], options: { env?: NodeJS.ProcessEnv; waitFor?: string } = {}) {
    const child = spawn(['serve', ...args], options);
    let log = '';
    const awaited = options.waitFor ?? (args.join() === 'temporal' ? 'temporal is ready' : 'worker is ready');
    const ready = new Promise((resolve) =>
      child.stderr.on('data', (chunk) => {
        log += chunk;
        if (log.includes(awaited)) resolve('ready');
      }),
    );
    let alive = true;
    const ended = child.finally(() => {
      alive = false;
    });
    const served = {
      pid: child.pid as number,
      log: () => log,
      /** The embedded server's, if it runs one. */
      serverPid: () => Number(/"serverPid":(\d+)/.exec(log)?.[1]),
      /** `kill -9`, of the embedded server too. */
      async kill() {
        if (!alive) return;
        if (served.serverPid()) process.kill(served.serverPid(), 'SIGKILL');
        child.kill('SIGKILL');
        await ended;
      },
      /** SIGTERM; gives the exit code. */
      async stop() {
        process.kill(child.pid as number, 'SIGTERM');
        return (await ended).exitCode;
      },
    };
    running.push(served);
    if ((await Promise.race([ready, ended])) !== 'ready')
      throw new Error(`unmoor serve ${args.join(' ')} ended:\n${log}`);
    return served;
  }

  const temporal = await serve(['temporal']);
  const settings = () => loadSettings({}, env);
  const client = lazyClient(settings());

  /** The activities that completed, in order, as the Web UI shows them. */
  async function stepResults(workflowId: string) {
    const events = (await client.workflow.getHandle(workflowId).fetchHistory()).events ?? [];
    return events.flatMap(({ activityTaskCompletedEventAttributes: done }) => {
      const scheduled = done && events[Number(done.scheduledEventId) - 1]?.activityTaskScheduledEventAttributes;
      const name = scheduled?.activityType?.name;
      return name ? [{ name, result: fromPayloadsAtIndex(defaultPayloadConverter, 0, done.result?.payloads) }] : [];
    });
  }

  return {
    dir,
    env,
    port,
    uiPort,
    temporal,
    client,
    settings,
    configure,
    serve,
    /** Runs a command; never rejects. */
    cli: spawn,
    /** Runs a command with --json. */
    async json(args: string[], options?: Parameters<typeof spawn>[1]) {
      const { exitCode, stdout, stderr } = await spawn([...args, '--json'], options);
      return { exitCode, stderr, ...JSON.parse(stdout) };
    },
    stepResults,
    /** The names of the activities that completed, in order. */
    completedSteps: async (workflowId: string) => (await stepResults(workflowId)).map(({ name }) => name),
    async close() {
      await client.connection.close();
      for (const served of running.toReversed()) await served.kill();
      rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
