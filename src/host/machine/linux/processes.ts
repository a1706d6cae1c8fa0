// The host's processes, each with the threads through which all of its open files can be seen.
import { libc } from '../libc.ts';
import { seesHost } from '../roots.ts';
import { linuxFiles as files } from './files.ts';

const syscall = libc.func('long syscall(long number, long a, long b, long type, long c, long d)');
const KCMP = ({ x64: 312, arm64: 272 } as Record<string, number | undefined>)[process.arch];
const KCMP_FILES = 2;

export interface Process {
  pid: number;
  /** One thread for each table of descriptors. A main thread that has exited shows no file, map or mount. */
  threads: number[];
}

export const commandOf = (pid: number): string | undefined => files.read(`/proc/${pid}/comm`)?.trim();

export function processes(): Process[] {
  if (!seesHost(files)) {
    throw new Error("cannot see the host's processes: the host worker needs the host's PID namespace");
  }
  const kernelThreads = new Set(files.read('/proc/2/task/2/children')?.split(' '));
  return files
    .list('/proc')
    .filter((name) => /^\d+$/.test(name) && !kernelThreads.has(name))
    .map(Number)
    .filter((pid) => pid !== process.pid)
    .map((pid) => ({ pid, threads: threadsOf(pid) }));
}

/** Where the kernel won't compare two threads, both are searched. */
export function threadsOf(pid: number): number[] {
  const sharesFiles = (a: number, b: number): boolean =>
    KCMP !== undefined && syscall(KCMP, a, b, KCMP_FILES, 0, 0) === 0;
  const distinct: number[] = [];
  for (const thread of files.list(`/proc/${pid}/task`).map(Number)) {
    if (!distinct.slice(0, 2).some((known) => sharesFiles(known, thread))) distinct.push(thread);
  }
  return distinct;
}
