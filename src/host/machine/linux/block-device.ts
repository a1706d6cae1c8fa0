import { randomUUID } from 'node:crypto';
import { constants, fstatSync, lstatSync, renameSync, rmSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { blocking } from '../libc.ts';
import type { BlockDevice } from '../machine.ts';
import { isAbsent, linuxFiles } from './files.ts';
import { run } from './run.ts';

export const ioctl = blocking<[number, number, Buffer | null]>('int ioctl(int fd, unsigned long request, void *data)');

/** Splits a dev_t. */
export function devnoOf(dev: bigint): string {
  const major = ((dev >> 8n) & 0xfffn) | ((dev >> 32n) & ~0xfffn);
  return `${major}:${(dev & 0xffn) | ((dev >> 12n) & 0xffffff00n)}`;
}

export function isNodeOf(path: string, devno: string): boolean {
  const stat = lstatSync(path, { bigint: true, throwIfNoEntry: false });
  return stat?.isBlockDevice() === true && devnoOf(stat.rdev) === devno;
}

/** An old encryptor of os-brick puts a link to its dm-crypt device in place of the node (LP 1703954). */
function isReplaced(name: string): boolean {
  return linuxFiles.link(`/dev/${name}`) !== undefined;
}

/** A new node for the device, under a name that nothing else uses. */
async function privateNode(devno: string): Promise<string> {
  const path = `/dev/.unmoor-${randomUUID()}`;
  const { exitCode, output } = await run('mknod', ['-m', '600', path, 'b', ...devno.split(':')]);
  if (exitCode !== 0) throw new Error(`cannot make a node for device ${devno}: ${output.trim()}`);
  return path;
}

/**
 * The kernel neither removes a link in a node's place nor replaces it, so it would misdirect the name's next user.
 * It goes, and a device that has the name by now gets its node.
 */
export async function restoreNode(name: string): Promise<void> {
  if (!isReplaced(name)) return;
  rmSync(`/dev/${name}`, { force: true });
  const devno = linuxFiles.read(`/sys/class/block/${name}/dev`)?.trim();
  if (devno) renameSync(await privateNode(devno), `/dev/${name}`);
}

async function openNode({ name, devno }: BlockDevice, flags: number): Promise<FileHandle> {
  if (!isReplaced(name)) return open(`/dev/${name}`, flags);
  const path = await privateNode(devno);
  return open(path, flags).finally(() => rmSync(path));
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
    handle = await openNode(device, constants.O_RDONLY | constants.O_NONBLOCK | flags);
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
