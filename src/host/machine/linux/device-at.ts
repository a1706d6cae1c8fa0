// Devices are compared by number, never by path: a container has its own /dev, and anyone's node can be anywhere.
import koffi from 'koffi';
import { blocking, libc } from '../libc.ts';
import { linuxFiles as files } from './files.ts';

const STATX = 'int statx(int dir, const char *path, int flags, uint32_t mask, void *result)';
const statx = libc.func(STATX);
const statxOnThread = blocking<[number, string, number, number, Buffer]>(STATX);
const AT_FDCWD = -100;
/** Without it, a descriptor on a dead NFS mount would hang the search. */
const AT_STATX_DONT_SYNC = 0x4000;
const STATX_TYPE = 1;
const STATX_BYTES = 256;
const KINDS: Record<number, string> = { 6: 'block', 2: 'char' };
const shared = Buffer.alloc(STATX_BYTES);

/** Each number that reaches one of the devices asked about, as `deviceAt` spells it, with that device's own. */
export type WantedDevices = Map<string, string>;

/** `block 8:16`, `char 21:3`, or undefined for anything but a device. */
export function deviceAt(path: string): string | undefined {
  return deviceWithin(AT_FDCWD, path, path);
}

/** The same for an entry of an open directory, which spares the kernel the rest of `path`. */
export function deviceWithin(dir: number, name: string, path: string): string | undefined {
  if (statx(dir, name, AT_STATX_DONT_SYNC, STATX_TYPE, shared) === 0) return deviceIn(shared);
  // Even root is denied a user's FUSE file, which is harmless. Being denied a device means that its use is unknown.
  const denied = koffi.errno() === koffi.os.errno.EACCES;
  if (denied && files.link(path)?.startsWith('/dev/')) throw new Error(`EACCES: cannot tell what ${path} has open`);
  return undefined;
}

/** The same for a path whose look-up can block. Null if it can't be examined. */
export async function deviceAtSlowPath(path: string): Promise<string | undefined | null> {
  const result = Buffer.alloc(STATX_BYTES);
  const { code } = await statxOnThread(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, result);
  return code === undefined ? deviceIn(result) : null;
}

function deviceIn(result: Buffer): string | undefined {
  const kind = KINDS[result.readUInt16LE(28) >> 12];
  return kind && `${kind} ${result.readUInt32LE(128)}:${result.readUInt32LE(132)}`;
}
