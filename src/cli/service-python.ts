// Finds the Python that runs nova-compute or cinder-volume on this machine.
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';
import type { OsloService } from '../config/oslo.ts';
import { groupId } from '../daemon/hook-socket.ts';
import { findNova } from '../nova-hook/nova-process.ts';
import { InputError } from '../util/errors.ts';
import { readText } from '../util/files.ts';
import { isExecutable, onPath } from '../util/programs.ts';

export const KOLLA_BIN = '/var/lib/kolla/venv/bin';

const OPTION_LETTERS = /^-[^-WXcm]+$/;
/** The options that change where Python looks for packages. */
const PATH_LETTERS = ['s', 'S', 'E', 'I'];
/** pip's second line, where the Python's path is too long for the first or has a space in it. */
const EXEC_LINE = /^'''exec' (?:"([^"]+)"|'([^']+)'|(\S+))/;
const WRITABLE_BY_OTHERS = 0o022;

export interface Python {
  path: string;
  options: string[];
}

export interface RunningService {
  /** What comes before the script's name on its command line. */
  interpreter: string[];
  args: string[];
}

/** One in a container does not count: its paths are not this machine's. */
export function runningService({ project, program }: OsloService): RunningService | undefined {
  const gid = groupId(project);
  const found = findNova(program, gid === undefined ? [] : [gid]);
  if (!found) return undefined;
  try {
    const [theirs, ours] = [statSync(`/proc/${found.pid}/root`), statSync('/')];
    if (theirs.dev !== ours.dev || theirs.ino !== ours.ino) return undefined;
    const words = readFileSync(`/proc/${found.pid}/cmdline`, 'utf8').split('\0').filter(Boolean);
    return { interpreter: words.slice(0, -found.args.length - 1), args: found.args };
  } catch {
    // It has ended, or is another user's.
    return undefined;
  }
}

export function findPython({ program }: OsloService, running: RunningService | undefined): Python | undefined {
  const [path, ...options] = running?.interpreter ?? [];
  if (path && isAbsolute(path) && isTrusted(path)) return { path, options: pathOptions(options) };
  const script = onPath(program) ?? [join(KOLLA_BIN, program)].find(isExecutable);
  return script === undefined ? undefined : pythonOfScript(script);
}

export function namedPython(name: string): Python {
  const path = name.includes('/') ? name : onPath(name);
  if (!path || !isExecutable(path)) throw new InputError(`--python: ${name} is not an executable`);
  return { path, options: [] };
}

function pythonOfScript(script: string): Python {
  const [first = '', second = ''] = readText(script).split('\n', 2);
  const execed = EXEC_LINE.exec(second)?.slice(1).filter(Boolean);
  const words = execed ?? (first.startsWith('#!') ? first.slice(2).trim().split(/\s+/) : []);
  const at = words.findIndex((word) => /^(platform-)?python/.test(basename(word)));
  const name = words[at] ?? '';
  const path = isAbsolute(name) ? name : onPath(name);
  if (at < 0 || !path || !isExecutable(path)) {
    throw new InputError(`${script} does not name a Python that is installed. Give the service's with --python.`);
  }
  return { path, options: pathOptions(words.slice(at + 1)) };
}

function pathOptions(words: string[]): string[] {
  const letters = words.filter((word) => OPTION_LETTERS.test(word)).join('');
  return PATH_LETTERS.filter((letter) => letters.includes(letter)).map((letter) => `-${letter}`);
}

/** The service's user chooses its own command line, and must not choose what root runs. */
function isTrusted(path: string): boolean {
  return existsSync(path) && [path, realpathSync(path)].every(isOursAlone);
}

function isOursAlone(path: string): boolean {
  const stats = statSync(path);
  const isOwned = stats.uid === 0 || stats.uid === process.getuid?.();
  const isShared = (stats.mode & WRITABLE_BY_OTHERS) !== 0;
  return isOwned && !isShared && (path === '/' || isOursAlone(dirname(path)));
}
