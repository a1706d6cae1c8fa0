// Open-file-description locks, which exclude the POSIX locks of os-brick and of the Nova hook.
import { closeSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import koffi from 'koffi';
import { libc } from '../machine/libc.ts';
import { SharedDir } from './shared-dir.ts';

/** Only the simulator runs on macOS, for the demo and the tests. It takes real locks there too. */
const MACOS = process.platform === 'darwin';
const F_OFD_SETLK = MACOS ? 90 : 37;
const F_WRLCK = MACOS ? 3 : 1;
/** The offset of `l_type` in `struct flock`. */
const LOCK_TYPE_AT = MACOS ? 20 : 0;
const fcntl = libc.func('int fcntl(int fd, int command, ...)');

/** A `struct flock` that asks for a write lock on the entire file. */
function writeLock(): Buffer {
  const flock = Buffer.alloc(32);
  flock.writeUInt8(F_WRLCK, LOCK_TYPE_AT);
  return flock;
}

/** Returns a descriptor that holds the lock until it is closed, or undefined if someone else has it. */
export function tryLockFile(path: string): number | undefined {
  const fd = new SharedDir(dirname(path)).openLock(basename(path));
  if (fcntl(fd, F_OFD_SETLK, 'void *', writeLock()) === 0) return fd;
  const errno = koffi.errno();
  closeSync(fd);
  if (errno === koffi.os.errno.EAGAIN || errno === koffi.os.errno.EACCES) return undefined;
  throw new Error(`cannot lock ${path}: errno ${errno}`);
}
