// The files as another process sees them. The worker, iscsid and Nova may each be in a container, or on the host.
import { posix } from 'node:path';
import type { Files } from './machine.ts';

export const THIS_PROCESS = 'self';
/** It sees the host's own files. */
export const FIRST_PROCESS = '1';

const PROGRAM_DIRS = ['/usr/sbin', '/sbin', '/usr/bin', '/usr/local/sbin'];

/** In a container's own PID namespace, the first process is not the host's, and no kernel thread shows. */
export function seesHost(files: Files): boolean {
  return files.read('/proc/2/comm') === 'kthreadd\n';
}

/** What to put before a path, to reach that process's file. */
export function rootOf(pid: string): string {
  return pid === THIS_PROCESS ? '' : `/proc/${pid}/root`;
}

export function exists(files: Files, path: string): boolean {
  return files.list(posix.dirname(path)).includes(posix.basename(path));
}

/** The program's path, as that process would name it. */
export function findProgram(files: Files, pid: string, name: string): string | undefined {
  return PROGRAM_DIRS.map((dir) => `${dir}/${name}`).find((path) => exists(files, `${rootOf(pid)}${path}`));
}

/** Whether two processes have one directory at this path. It need not exist yet. */
export function isSamePlace(files: Files, one: string, other: string, path: string): boolean {
  return placeOf(files, one, path) === placeOf(files, other, path);
}

/** The file system that a path lies on, and the path within that. */
function placeOf(files: Files, pid: string, path: string): string | undefined {
  const mounts = files.read(`/proc/${pid}/mountinfo`);
  if (mounts === undefined) return undefined;
  // A process in a chroot may see no mount above the path.
  let found = { mountPoint: '', place: `only for ${pid}` };
  for (const line of mounts.split('\n')) {
    const [, , devno, root = '', mountPoint] = line.split(' ');
    if (!mountPoint || mountPoint.length < found.mountPoint.length) continue;
    const within = posix.relative(mountPoint, path);
    if (!within.startsWith('..')) found = { mountPoint, place: `${devno} ${posix.join(root, within)}` };
  }
  return found.place;
}
