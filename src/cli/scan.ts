import { randomUUID } from 'node:crypto';
import { loadSettings } from '../config/settings.ts';
import { isThisMachine } from '../config/this-machine.ts';
import { type DetachInput, detachRequest } from '../contract/detach-request.ts';
import { MAX_VOLUMES, wwid as wwidName } from '../contract/names.ts';
import { type Leftover, scanHost } from '../host/scan.ts';
import { localHost } from '../roles/local-host.ts';
import { codeOf, InputError, messageOf } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { operator, type WorkOptions, waitLimitOf } from './options.ts';
import { EXIT, type ExitCode, print, table } from './output.ts';

interface ScanOptions extends WorkOptions {
  clean?: boolean;
}

export async function run(options: ScanOptions): Promise<ExitCode> {
  const settings = loadSettings(options);
  if (options.host !== undefined) requireThisMachine(settings.DEFAULT.host, options);
  const waitLimit = waitLimitOf(options);
  const requestedAt = Date.now();
  const host = await localHost(settings);
  const findings = await scanHost(host)
    .catch((error: unknown) => {
      const denied = /EACCES|EPERM/.test(codeOf(error) ?? messageOf(error));
      throw denied ? new InputError(`scan must run as root: ${messageOf(error)}`) : error;
    })
    .finally(() => host.machine.close());

  const dead = findings
    .filter(({ cleanable }) => cleanable)
    .map(({ wwid }) => wwidName.safeParse(wwid).data)
    .filter((wwid) => wwid !== undefined);
  if (!options.clean || options.dryRun || dead.length === 0) {
    const wouldClean = options.clean ? dead : undefined;
    const plan = wouldClean?.map((wwid) => `\nwould remove ${wwid}`).join('') ?? '';
    print(options, { host: host.name, findings, wouldClean }, formatFindings(findings) + plan);
    return EXIT.done;
  }

  note(formatFindings(findings));
  const input: DetachInput = {
    format: 1,
    host: host.name,
    volumes: dead.slice(0, MAX_VOLUMES).map((wwid) => ({ wwid, addresses: [] })),
    ticket: randomUUID(),
    requestedAt,
    leftoversOnly: true,
    origin: operator(),
  };
  // A plain scan loads nothing of Temporal.
  const [{ withClient }, { submit }, { follow }] = await Promise.all([
    import('../work/connection.ts'),
    import('../work/work.ts'),
    import('./follow.ts'),
  ]);
  return withClient(settings, async (client) =>
    follow(client, [await submit(client, detachRequest(input))], { ...options, waitLimit }),
  );
}

/** Under another name, the findings would mislead, and `--clean` would send this machine's WWIDs to that host. */
function requireThisMachine(name: string, { config }: ScanOptions): void {
  const own = loadSettings({ config });
  if (isThisMachine(name, own)) return;
  throw new InputError(
    `--host: scan sees only the machine that it runs on, which is ${own.DEFAULT.host}. On ${name}, run: unmoor scan`,
  );
}

function formatFindings(findings: Leftover[]): string {
  const rows = findings.map(({ kind, subject, devices, cause, remedy }) => [
    kind,
    [subject, devices.join(' ')].filter(Boolean).join('\n'),
    `${cause}\nRemedy: ${remedy}`,
  ]);
  return rows.length > 0 ? table(['FINDING', 'WHAT', 'CAUSE'], rows) : 'No leftovers.';
}
