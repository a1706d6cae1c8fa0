// The nova-compute that is running now, read from procfs so that one in a container is seen too.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, isAbsolute, join } from 'node:path';
import { parseArgs } from 'node:util';
import { parseIni } from '../../config/ini.ts';
import { readText } from '../../files.ts';

export const HOOK_DRIVER = 'unmoor.UnmoorDriver';

const MS_PER_TICK = 10;
const DEFAULT_CONFIG = ['/etc/nova/nova.conf', '/etc/nova/nova-compute.conf'];

export interface NovaProcess {
  pid: string;
  /** Milliseconds since the epoch. */
  startedAt: number;
  args: string[];
}

/** The oldest process of that name; the others are its forks. Trying `likely` first spares a walk of every process. */
export function findNova(program: string, likely?: NovaProcess): NovaProcess | undefined {
  const again = likely && readProcess(likely.pid, program);
  if (again) return again;
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => readProcess(pid, program) ?? []).sort((a, b) => a.startedAt - b.startedAt)[0];
}

function readProcess(pid: string, program: string): NovaProcess | undefined {
  try {
    const words = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
    const [name = '', ...args] = basename(words[0] ?? '').startsWith('python') ? words.slice(1) : words;
    if (basename(name) !== program) return undefined;
    const ticks = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)?.split(' ')[19];
    const bootedAt = Date.now() - Number.parseFloat(readFileSync('/proc/uptime', 'utf8')) * 1000;
    return { pid, startedAt: bootedAt + Number(ticks) * MS_PER_TICK, args };
  } catch {
    return undefined;
  }
}

/** Whether its own configuration selects the hook. What can't be read counts as no. */
export function loadsHook(nova: NovaProcess): boolean {
  try {
    const environment = readFileSync(`/proc/${nova.pid}/environ`, 'utf8');
    const overridden = /(?:^|\0)OS_DEFAULT__COMPUTE_DRIVER=([^\0]*)/.exec(environment)?.[1];
    const drivers = configFiles(nova).flatMap(
      (file) => parseIni(readText(file), file).get('DEFAULT')?.get('compute_driver') ?? [],
    );
    return (overridden ?? drivers.at(-1)) === HOOK_DRIVER;
  } catch {
    return false;
  }
}

/** In oslo.config's order, in which the last value wins. */
function configFiles({ pid, args }: NovaProcess): string[] {
  const inside = (path: string): string => join('/proc', pid, isAbsolute(path) ? 'root' : 'cwd', path);
  const inDirectory = (dir: string): string[] =>
    readdirSync(dir)
      .filter((name) => name.endsWith('.conf'))
      .sort()
      .map((name) => join(dir, name));
  const options = { 'config-file': { type: 'string' }, 'config-dir': { type: 'string' } } as const;
  const given = parseArgs({ args, options, strict: false, tokens: true }).tokens.flatMap((token) =>
    token.kind === 'option' && token.name in options ? [{ name: token.name, path: inside(token.value ?? '') }] : [],
  );
  const defaults = (name: string, suffix: string): typeof given =>
    given.some((option) => option.name === name)
      ? []
      : DEFAULT_CONFIG.map((path) => ({ name, path: inside(path + suffix) })).filter(({ path }) => existsSync(path));
  return [...defaults('config-file', ''), ...defaults('config-dir', '.d'), ...given].flatMap(({ name, path }) =>
    name === 'config-dir' ? inDirectory(path) : [path],
  );
}
