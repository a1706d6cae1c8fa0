// The embedded default: Temporal's dev server on a SQLite file, with the Web UI, on loopback only.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { ATTRIBUTES } from '../../workflows/messages.ts';
import type { Settings } from '../config/settings.ts';
import { isLoopback } from '../config/values.ts';
import { InputError, UnavailableError } from '../errors.ts';
import { isListening } from './ports.ts';
import type { RoleContext, Service } from './role.ts';
import { temporalBinary } from './temporal-binary.ts';

/** Without these, each step costs 100 ms and each timer at least a second. */
export const DYNAMIC_CONFIG = {
  'history.transferProcessorMaxPollRPS': 10_000,
  'history.timerProcessorMaxPollRPS': 10_000,
  'history.timerProcessorMaxTimeShift': '5ms',
  'system.enableActivityEagerExecution': true,
};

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
  for (const port of [address.port, uiPort]) {
    if (await isListening({ host, port })) throw new UnavailableError(`cannot start Temporal: port ${port} is taken`);
  }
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
      `${name}=${type === 'KEYWORD' ? 'Keyword' : 'KeywordList'}`,
    ]),
  ];
  const server = execa(await temporalBinary(binary), args.flat(), {
    env: { TEMPORAL_VERSION_CHECK_DISABLED: '1', TEMPORAL_NOTIFY_ON_NEW_VERSION: 'false' },
    reject: false,
  });
  let stopping = false;
  const failed = server.then(({ stderr, signal, exitCode }) => {
    if (!stopping) throw new UnavailableError(`the embedded Temporal ended (${signal ?? exitCode}): ${stderr}`);
  });
  // The banner comes once the namespace and search attributes exist.
  await Promise.race([failed, new Promise((resolve) => server.stdout.once('data', resolve))]);
  while (!(await isListening({ host, port: uiPort }))) await Promise.race([failed, sleep(20)]);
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
