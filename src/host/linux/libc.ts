// The system calls that Node lacks. Making them directly spares a dozen process starts for each volume.
import { constants } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { promisify } from 'node:util';
import koffi from 'koffi';
import type { BlockDevice } from '../machine.ts';
import { isAbsent } from './files.ts';

koffi.config({ ...koffi.config(), max_async_calls: 4096 });
export const libc = koffi.load(null);

/** The function, run on a pool thread. */
export function blocking<Args extends unknown[]>(prototype: string): (...args: Args) => Promise<number> {
  return promisify(libc.func(prototype).async) as (...args: Args) => Promise<number>;
}

export const ioctl = blocking<[number, number, Buffer | null]>('int ioctl(int fd, unsigned long request, void *data)');

/** Splits a dev_t. */
export function devnoOf(dev: bigint): string {
  const major = ((dev >> 8n) & 0xfffn) | ((dev >> 32n) & ~0xfffn);
  return `${major}:${(dev & 0xffn) | ((dev >> 12n) & 0xffffff00n)}`;
}

/**
 * Runs `use` on the open device, or gives `undefined` if it has gone or is offline. It is opened read-only, since
 * udev probes a device after a writer closes it.
 */
export async function withDevice<T>(
  device: BlockDevice,
  flags: number,
  use: (fd: FileHandle) => Promise<T>,
): Promise<T | undefined> {
  let handle: FileHandle;
  try {
    handle = await open(`/dev/${device.name}`, constants.O_RDONLY | constants.O_NONBLOCK | flags);
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw error;
  }
  try {
    const { rdev } = await handle.stat({ bigint: true });
    if (devnoOf(rdev) !== device.devno) throw new Error(`/dev/${device.name} is not device ${device.devno}`);
    return await use(handle);
  } finally {
    await handle.close();
  }
}
