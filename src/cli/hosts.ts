import type { Client } from '@temporalio/client';
import { loadSettings } from '../config/settings.ts';
import type { ComputeHost, HostAnswer, HostHealth } from '../contract/host-report.ts';
import { hostName } from '../contract/names.ts';
import { shippedFingerprint } from '../doctor/shipped-hooks.ts';
import { validate } from '../util/errors.ts';
import { withClient } from '../work/connection.ts';
import { askHosts, type ControlWorker, controlWorkers, listHosts } from '../work/fleet.ts';
import { type CommonOptions, operator } from './options.ts';
import { EXIT, type ExitCode, print, table } from './output.ts';

interface HostRow {
  host: string;
  /** Null if the host was named, and so Nova was not asked. */
  nova: ComputeHost['nova'] | null;
  worker: HostAnswer<HostHealth>['worker'];
  version: string | null;
  hook: HostHealth['hook'] | 'other-version' | null;
  mode: HostHealth['mode'] | null;
  /** How many of each kind. */
  leftovers: Record<string, number> | null;
  reason?: string;
}

export async function run(names: string[], options: CommonOptions): Promise<ExitCode> {
  const named = [...new Set(names.map((name, at) => validate(hostName, name, `HOST ${at + 1}`)))];
  const { hosts, controllers } = await withClient(loadSettings(options), async (client) => ({
    hosts: await readHosts(client, named),
    controllers: await controlWorkers(client),
  }));
  print(options, { hosts, controllers }, format(hosts, controllers));
  return hosts.some(({ worker }) => worker === 'none' || worker === 'failed') ? EXIT.failed : EXIT.done;
}

async function readHosts(client: Client, named: string[]): Promise<HostRow[]> {
  const origin = operator();
  const inNova = new Map(
    named.length > 0 ? [] : (await listHosts(client, origin)).map(({ host, nova }) => [host, nova]),
  );
  const answers = await askHosts(client, [...named, ...inNova.keys()], 'health', origin);
  const ownHook = shippedFingerprint('nova');
  return [...answers].map(([host, answer]): HostRow => {
    const known = { host, nova: inNova.get(host) ?? null, worker: answer.worker };
    if (answer.worker !== 'up') {
      const version = answer.worker === 'old' ? '0.1' : null;
      return { ...known, version, hook: null, mode: null, leftovers: null, reason: answer.reason };
    }
    const { version, hook, fingerprint, mode = null } = answer.report;
    const counts = new Map<string, number>();
    for (const { kind } of answer.report.leftovers) counts.set(kind, (counts.get(kind) ?? 0) + 1);
    const isOther = hook === 'loaded' && fingerprint !== ownHook;
    return { ...known, version, hook: isOther ? 'other-version' : hook, mode, leftovers: Object.fromEntries(counts) };
  });
}

function format(hosts: HostRow[], controllers: ControlWorker[]): string {
  const rows = hosts.map(({ host, nova, worker, version, hook, mode, leftovers }) => {
    const counts = Object.entries(leftovers ?? {}).map(([kind, count]) => `${count} ${kind}`);
    return [host, nova, worker, version, hook, mode, leftovers && (counts.join(', ') || 'none')].map(
      (cell) => cell ?? '-',
    );
  });
  const up = hosts.filter(({ worker }) => worker === 'up').length;
  const hasLeftovers = hosts.some(({ leftovers }) => Object.keys(leftovers ?? {}).length > 0);
  const lines = [
    table(['HOST', 'NOVA', 'WORKER', 'VERSION', 'HOOK', 'MODE', 'LEFTOVERS'], rows),
    '',
    `${up} of ${hosts.length} hosts reported.${hasLeftovers ? ' To see the leftovers: unmoor scan --all' : ''}`,
    ...hosts.filter(({ reason }) => reason).map(({ host, reason }) => `${host}: ${reason}.`),
    `Control workers: ${controllers.map(({ machine, version }) => `${machine} (${version ?? '0.1'})`).join(', ')}`,
  ];
  return lines.join('\n');
}
