// The embedded default: Temporal's dev server on a SQLite file, with the Web UI, on loopback only.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { msToTs, optionalTsToMs } from '@temporalio/common/lib/time';
import { execa } from 'execa';
import type { Settings } from '../config/settings.ts';
import { ATTRIBUTES } from '../contract/messages.ts';
import type { RoleContext, Service } from '../daemon/service.ts';
import { InputError, UnavailableError } from '../util/errors.ts';
import { isListening, isLoopback } from '../util/ports.ts';
import { withClient } from '../work/connection.ts';
import { INDEXED_VALUE_TYPE } from '../work/temporal-enums.ts';
import { temporalBinary } from './temporal-binary.ts';

/** Without these, each step costs 100 ms and each timer at least a second. */
export const DYNAMIC_CONFIG = {
  'history.transferProcessorMaxPollRPS': 10_000,
  'history.timerProcessorMaxPollRPS': 10_000,
  'history.timerProcessorMaxTimeShift': '5ms',
  'system.enableActivityEagerExecution': true,
  // The dev server's own default, and ten times a real server's.
  'frontend.namespaceRPS.visibility': 100,
};

/**
 * A shell script that execs its arguments, and leaves a watcher that kills them when standard input closes. That happens
 * however this process dies. Otherwise an orphaned server would keep the port and the database from the next start.
 */
const WHILE_PARENT_LIVES = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@"';
/** The server of a process that was just killed takes a moment to go. */
const PORT_FREE_WITHIN_MS = 2000;
const RETENTION_MS = 30 * 86_400_000;

export function webUiPort({ temporal }: Settings): number {
  return temporal.ui_port ?? temporal.address.port + 1000;
}

export async function startTemporalRole({ settings, log }: RoleContext): Promise<Service> {
  const { address, namespace, binary } = settings.temporal;
  if (!isLoopback(address.host)) {
    throw new InputError(
      `the embedded Temporal listens on loopback only, not on ${address.address}. To use that server, name the other roles: unmoor serve control host`,
    );
  }
  const host = address.host === 'localhost' ? '127.0.0.1' : address.host;
  const uiPort = webUiPort(settings);
  for (const port of [address.port, uiPort]) await requireFree(host, port);
  const dir = join(settings.DEFAULT.state_dir, 'temporal');
  mkdirSync(dir, { recursive: true, mode: 0o700 });

  const args = [
    ['server', 'start-dev', '--ip', host, '--port', `${address.port}`, '--ui-port', `${uiPort}`],
    ['--db-filename', join(dir, 'temporal.db'), '--sqlite-pragma', 'journal_mode=WAL'],
    ['--namespace', namespace, '--log-level', 'never'],
    ...Object.entries(DYNAMIC_CONFIG).map(([key, value]) => [
      '--dynamic-config-value',
      `${key}=${JSON.stringify(value)}`,
    ]),
    ...Object.values(ATTRIBUTES).map(({ name, type }) => [
      '--search-attribute',
      `${name}=${INDEXED_VALUE_TYPE[type].cliName}`,
    ]),
  ];
  const server = execa('/bin/sh', ['-c', WHILE_PARENT_LIVES, 'sh', await temporalBinary(binary), ...args.flat()], {
    env: { TEMPORAL_VERSION_CHECK_DISABLED: '1', TEMPORAL_NOTIFY_ON_NEW_VERSION: 'false' },
    reject: false,
    // In a process group of its own, it gets no signal that is meant for this process, and so outlasts the drain.
    detached: true,
  });
  let stopping = false;
  const failed = server.then(({ stderr, signal, exitCode }) => {
    if (!stopping) throw new UnavailableError(`the embedded Temporal ended (${signal ?? exitCode}): ${stderr}`);
  });
  // The banner comes once the namespace and search attributes exist.
  await Promise.race([failed, new Promise((resolve) => server.stdout.once('data', resolve))]);
  while (!(await isListening({ host, port: uiPort }))) await Promise.race([failed, sleep(20)]);
  await keepHistories(settings);
  log.info({ address: address.address, webUi: `http://${host}:${uiPort}`, serverPid: server.pid }, 'temporal is ready');
  return {
    failed,
    async stop() {
      stopping = true;
      server.kill();
      await server;
    },
  };
}

/** The server's own default is one day. An operator's longer setting stays. */
async function keepHistories(settings: Settings): Promise<void> {
  const { namespace } = settings.temporal;
  await withClient(settings, async ({ workflowService }) => {
    const { config } = await workflowService.describeNamespace({ namespace });
    if ((optionalTsToMs(config?.workflowExecutionRetentionTtl) ?? 0) >= RETENTION_MS) return;
    await workflowService.updateNamespace({
      namespace,
      config: { workflowExecutionRetentionTtl: msToTs(RETENTION_MS) },
    });
  });
}

async function requireFree(host: string, port: number): Promise<void> {
  const started = performance.now();
  while (await isListening({ host, port })) {
    if (performance.now() - started > PORT_FREE_WITHIN_MS) {
      throw new UnavailableError(`cannot start Temporal: port ${port} is taken`);
    }
    await sleep(100);
  }
}
