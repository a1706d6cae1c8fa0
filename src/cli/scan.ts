import { randomUUID } from 'node:crypto';
import { loadSettings, type Settings } from '../config/settings.ts';
import { isThisMachine } from '../config/this-machine.ts';
import { type DetachInput, detachRequest } from '../contract/detach-request.ts';
import type { ReportedLeftover } from '../contract/host-report.ts';
import { MAX_VOLUMES, wwid as wwidName } from '../contract/names.ts';
import type { Timed } from '../contract/request.ts';
import { scanHost } from '../host/scan.ts';
import { localHost } from '../roles/local-host.ts';
import { codeOf, InputError, messageOf, UnavailableError } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import type { Following } from './follow.ts';
import { operator, type WorkOptions, waitLimitOf } from './options.ts';
import { EXIT, type ExitCode, print, table, worstExit } from './output.ts';

interface ScanOptions extends WorkOptions {
  clean?: boolean;
  all?: boolean;
}

interface HostScan {
  host: string;
  findings: ReportedLeftover[];
}

interface Scans {
  scanned: HostScan[];
  unscanned: { host: string; reason: string }[];
}

export async function run(options: ScanOptions): Promise<ExitCode> {
  if (options.all && options.host !== undefined) throw new InputError('give --host NAME or --all, but not both');
  const settings = loadSettings(options);
  const waitLimit = waitLimitOf(options);
  const named = options.host === undefined ? undefined : settings.DEFAULT.host;
  const isLocal =
    !options.all && (named === undefined || isThisMachine(named, loadSettings({ config: options.config })));
  // Only this machine's own clock can be compared with the times of its connects.
  const timing: Timed = { requestedAt: Date.now(), acceptedAt: isLocal ? undefined : 'start' };
  const scans = isLocal ? await scanHere(settings) : await scanThroughWorkers(settings, named);
  const { scanned, unscanned } = scans;
  const coverage = unscanned.length > 0 ? EXIT.failed : EXIT.done;
  const text = options.all ? formatFleet(scans) : formatFindings(scanned[0]?.findings ?? []);

  if (options.clean && !options.dryRun && scanned.some((scan) => deadOn(scan).length > 0)) {
    note(text);
    const also = options.all ? { unscanned } : undefined;
    return worstExit([await clean(settings, scanned, timing, { ...options, waitLimit, also }), coverage]);
  }
  const hosts = scanned.map((scan) => ({ ...scan, wouldClean: options.clean ? deadOn(scan) : undefined }));
  const plan = hosts.flatMap(({ host, wouldClean = [] }) =>
    wouldClean.map((wwid) => `would remove ${wwid}${options.all ? ` on ${host}` : ''}`),
  );
  print(options, options.all ? { hosts, unscanned } : { ...hosts[0] }, [text, ...plan].join('\n'));
  return coverage;
}

async function scanHere(settings: Settings): Promise<Scans> {
  const host = await localHost(settings);
  const findings = await scanHost(host)
    .catch((error: unknown) => {
      const denied = /EACCES|EPERM/.test(codeOf(error) ?? messageOf(error));
      throw denied ? new InputError(`scan must run as root: ${messageOf(error)}`) : error;
    })
    .finally(() => host.machine.close());
  return { scanned: [{ host: host.name, findings }], unscanned: [] };
}

/** Scans the named host, or else all of Nova's. A plain scan loads nothing of Temporal, hence the late imports. */
async function scanThroughWorkers(settings: Settings, named: string | undefined): Promise<Scans> {
  const [{ withClient }, { askHosts, listHosts }, { requireKnownHost }] = await Promise.all([
    import('../work/connection.ts'),
    import('../work/fleet.ts'),
    import('../work/known-hosts.ts'),
  ]);
  const origin = operator();
  const answers = await withClient(settings, async (client) => {
    if (named) await requireKnownHost(client, named);
    const hosts = named ? [named] : (await listHosts(client, origin)).map(({ host }) => host);
    return askHosts(client, hosts, 'health', origin);
  });
  const scans: Scans = { scanned: [], unscanned: [] };
  for (const [host, answer] of answers) {
    if (answer.worker === 'up') scans.scanned.push({ host, findings: answer.report.leftovers });
    else if (named) throw new UnavailableError(`cannot scan ${host}: ${answer.reason}. On that host, run: unmoor scan`);
    else scans.unscanned.push({ host, reason: answer.reason });
  }
  return scans;
}

function deadOn({ findings }: HostScan): string[] {
  return findings
    .filter(({ cleanable }) => cleanable)
    .map(({ wwid }) => wwidName.safeParse(wwid).data)
    .filter((wwid) => wwid !== undefined);
}

async function clean(settings: Settings, scanned: HostScan[], timing: Timed, options: Following): Promise<ExitCode> {
  const inputs = scanned.map(
    (scan): DetachInput => ({
      format: 1,
      host: scan.host,
      volumes: deadOn(scan)
        .slice(0, MAX_VOLUMES)
        .map((wwid) => ({ wwid, addresses: [] })),
      ticket: randomUUID(),
      ...timing,
      leftoversOnly: true,
      origin: operator(),
    }),
  );
  const [{ withClient }, { submit }, { follow }] = await Promise.all([
    import('../work/connection.ts'),
    import('../work/work.ts'),
    import('./follow.ts'),
  ]);
  return withClient(settings, async (client) => {
    const workflowIds: string[] = [];
    for (const input of inputs) {
      if (input.volumes.length > 0) workflowIds.push(await submit(client, detachRequest(input)));
    }
    return follow(client, workflowIds, options);
  });
}

const HEAD = ['FINDING', 'WHAT', 'CAUSE'];

function rowOf({ kind, subject, devices, cause, remedy }: ReportedLeftover): string[] {
  return [kind, [subject, devices.join(' ')].filter(Boolean).join('\n'), `${cause}\nRemedy: ${remedy}`];
}

function formatFindings(findings: ReportedLeftover[]): string {
  return findings.length > 0 ? table(HEAD, findings.map(rowOf)) : 'No leftovers.';
}

function formatFleet({ scanned, unscanned }: Scans): string {
  const rows = scanned.flatMap(({ host, findings }) => findings.map((finding) => [host, ...rowOf(finding)]));
  const count = `${scanned.length} of ${scanned.length + unscanned.length} hosts were scanned`;
  return [
    rows.length > 0 ? `${table(['HOST', ...HEAD], rows)}\n${count}.` : `${count}, with no leftovers.`,
    ...unscanned.map(({ host, reason }) => `Not scanned: ${host}: ${reason}.`),
  ].join('\n');
}
