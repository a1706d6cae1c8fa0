// Open-file-description locks, which exclude the POSIX locks of os-brick and of the Nova hook.
import {
  chmodSync,
  chownSync,
  closeSync,
  existsSync,
  linkSync,
  mkdirSync,
  openSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import koffi from 'koffi';
import { codeOf } from '../errors.ts';
import { libc } from './libc.ts';

const F_OFD_SETLK = process.platform === 'darwin' ? 90 : 37;
const fcntl = libc.func('int fcntl(int fd, int command, ...)');

/** A `struct flock` that asks for a write lock on the whole file. */
function wholeFile(): Buffer {
  const flock = Buffer.alloc(32);
  return process.platform === 'darwin' ? flock.fill(3, 20, 21) : flock.fill(1, 0, 1);
}

/** Gives a descriptor that holds the lock until it is closed, or undefined if someone else has it. */
export function tryLockFile(path: string): number | undefined {
  if (!existsSync(path)) createLockFile(path);
  const fd = openSync(path, 'r+');
  if (fcntl(fd, F_OFD_SETLK, 'void *', wholeFile()) === 0) return fd;
  const errno = koffi.errno();
  closeSync(fd);
  if (errno === koffi.os.errno.EAGAIN || errno === koffi.os.errno.EACCES) return undefined;
  throw new Error(`cannot lock ${path}: errno ${errno}`);
}

/** A lock file that Nova's user could not open would fail every attach, so it appears with its owner already set. */
function createLockFile(path: string): void {
  ensureDirectory(dirname(path));
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, '');
  chmodSync(draft, 0o660);
  inheritOwner(draft);
  try {
    linkSync(draft, path);
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft);
  }
}

function ensureDirectory(dir: string): void {
  if (existsSync(dir)) return;
  ensureDirectory(dirname(dir));
  mkdirSync(dir, { recursive: true });
  inheritOwner(dir);
}

function inheritOwner(path: string): void {
  const { uid, gid } = statSync(dirname(path));
  if (process.getuid?.() === 0) chownSync(path, uid, gid);
}
