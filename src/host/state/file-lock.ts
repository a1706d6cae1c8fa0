// Open-file-description locks, which exclude the POSIX locks of os-brick and of the Nova hook.
import { closeSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import koffi from 'koffi';
import { libc } from '../machine/libc.ts';
import { SharedDir } from './shared-dir.ts';

const F_OFD_SETLK = process.platform === 'darwin' ? 90 : 37;
const fcntl = libc.func('int fcntl(int fd, int command, ...)');

/** A `struct flock` that asks for a write lock on the whole file. */
function wholeFile(): Buffer {
  const flock = Buffer.alloc(32);
  return process.platform === 'darwin' ? flock.fill(3, 20, 21) : flock.fill(1, 0, 1);
}

/** Gives a descriptor that holds the lock until it is closed, or undefined if someone else has it. */
export function tryLockFile(path: string): number | undefined {
  const fd = new SharedDir(dirname(path)).openLock(basename(path));
  if (fcntl(fd, F_OFD_SETLK, 'void *', wholeFile()) === 0) return fd;
  const errno = koffi.errno();
  closeSync(fd);
  if (errno === koffi.os.errno.EAGAIN || errno === koffi.os.errno.EACCES) return undefined;
  throw new Error(`cannot lock ${path}: errno ${errno}`);
}
