// The nova-compute that is running now, read from procfs so that one in a container is seen too. A process's command
// line and environment can't be read while it is stuck in the kernel, so the worker asks through nova-finder.ts.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { type FileAccess, filesOfProcess, mergeFiles, NOVA_COMPUTE } from '../config/oslo.ts';
import { followOwnLinks, SharedDir } from '../host/state/shared-dir.ts';

export const HOOK_DRIVER = 'unmoor.UnmoorDriver';

const MS_PER_TICK = 10;
const COMM_LENGTH = 15;
const PYTHON = /^(platform-)?python/;
/** Python's options whose value is the next word. */
const TAKES_VALUE = /^(-[a-zA-Z]*[WX]|--check-hash-based-pycs)$/;

export interface NovaProcess {
  pid: string;
  /** Milliseconds since the epoch. */
  startedAt: number;
  /** Clock ticks from the boot to its start, which tell it from a later process with the same pid. */
  ticks: number;
  args: string[];
}

interface ProcessEntry {
  pid: string;
  command: string;
  state: string;
  ticks: number;
}

/**
 * The oldest process of that name; the others are its forks. Anyone can give a process any name, so with `gids` only
 * one of root's, of this user's or of those groups' counts.
 */
export function findNova(program: string, gids?: number[]): NovaProcess | undefined {
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  const tasks = pids
    .map(taskOf)
    .filter((task) => task !== undefined)
    .sort((a, b) => a.ticks - b.ticks);
  const isLikely = ({ command }: ProcessEntry): boolean =>
    command === program.slice(0, COMM_LENGTH) || PYTHON.test(command);
  // The likely ones come first, so that another process that is stuck cannot hide Nova.
  const others = tasks.filter((task) => !isLikely(task) && task.state !== 'D');
  for (const { pid, ticks } of [...tasks.filter(isLikely), ...others]) {
    if (gids && !isTrusted(pid, gids)) continue;
    const [name = '', ...args] = withoutInterpreter(readProc(pid, 'cmdline').split('\0').filter(Boolean));
    if (basename(name) !== program) continue;
    const bootedAt = Date.now() - Number.parseFloat(readFileSync('/proc/uptime', 'utf8')) * 1000;
    return { pid, ticks, startedAt: bootedAt + ticks * MS_PER_TICK, args };
  }
  return undefined;
}

/** This reads nothing that can block. */
export function isRunning({ pid, ticks }: NovaProcess): boolean {
  const task = taskOf(pid);
  return task?.ticks === ticks && task.state !== 'Z';
}

/** Whether its own configuration selects the hook. What can't be read counts as no. */
export function loadsHook({ pid, args }: NovaProcess): boolean {
  try {
    const variables = readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0');
    const environment = Object.fromEntries(variables.map((variable) => variable.split(/=(.*)/s)));
    const access = filesSeenBy(pid);
    const ini = mergeFiles(filesOfProcess(NOVA_COMPUTE, args, access), access, environment);
    return ini.get('DEFAULT')?.get('compute_driver')?.at(-1) === HOOK_DRIVER;
  } catch {
    return false;
  }
}

function filesSeenBy(pid: string): FileAccess {
  const root = `/proc/${pid}/root`;
  const absolute = (path: string): string => resolve(readlinkSync(`/proc/${pid}/cwd`), path);
  const locate = (path: string): [SharedDir, string] => {
    const real = followOwnLinks(absolute(path), root);
    return [new SharedDir(dirname(real), [], root), basename(real)];
  };
  return {
    list: (dir) => new SharedDir(absolute(dir), [], root).list(),
    exists(path) {
      const [dir, name] = locate(path);
      return dir.stat(name) !== undefined;
    },
    read(file) {
      const [dir, name] = locate(file);
      const text = dir.read(name);
      if (text === undefined) throw new Error(`${file} has gone`);
      return text;
    },
  };
}

/** Empty for a process that has ended. */
function readProc(pid: string, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

function taskOf(pid: string): ProcessEntry | undefined {
  const [, command, rest] = /^\d+ \((.*)\) (.*)/s.exec(readProc(pid, 'stat')) ?? [];
  if (rest === undefined) return undefined;
  const fields = rest.split(' ');
  return { pid, command: command ?? '', state: fields[0] ?? '', ticks: Number(fields[19]) };
}

/** By the real ids, which a set-uid program leaves as its caller's. */
function isTrusted(pid: string, gids: number[]): boolean {
  const status = readProc(pid, 'status');
  const ids = (field: string): number[] =>
    new RegExp(`^${field}:(.*)`, 'm').exec(status)?.[1]?.match(/\d+/g)?.map(Number) ?? [];
  const [uid] = ids('Uid');
  const groups = [...ids('Gid').slice(0, 1), ...ids('Groups')];
  return uid === 0 || uid === process.getuid?.() || groups.some((gid) => gids.includes(gid));
}

/** Distributions put options such as `-s` in a script's first line. */
function withoutInterpreter(words: string[]): string[] {
  if (!PYTHON.test(basename(words[0] ?? ''))) return words;
  let script = 1;
  while (words[script]?.startsWith('-')) {
    const takesValue = TAKES_VALUE.test(words[script] ?? '');
    script += takesValue ? 2 : 1;
  }
  return words.slice(script);
}
