import { constants, fstatSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { blocking } from '../libc.ts';
import type { BlockDevice } from '../machine.ts';
import { isAbsent } from './files.ts';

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
    const { rdev } = fstatSync(handle.fd, { bigint: true });
    if (devnoOf(rdev) !== device.devno) throw new Error(`/dev/${device.name} is not device ${device.devno}`);
    return await use(handle);
  } finally {
    await handle.close();
  }
}
