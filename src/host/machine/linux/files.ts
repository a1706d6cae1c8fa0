import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from 'node:fs';
import { codeOf } from '../../../util/errors.ts';
import type { Files } from '../machine.ts';

/** What sysfs and procfs answer for an object that has gone, or for an attribute that it does not have. */
const ABSENT = new Set(['ENOENT', 'ENOTDIR', 'ENODEV', 'ENXIO', 'ESRCH', 'EINVAL']);

export function isAbsent(error: unknown): boolean {
  return ABSENT.has(codeOf(error) ?? '');
}

export function unlessAbsent<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw error;
  }
}

const page = Buffer.alloc(65_536);

/** sysfs returns all of an attribute at the first read. */
function readAttribute(path: string): string {
  const fd = openSync(path, 'r');
  try {
    return page.toString('latin1', 0, readSync(fd, page, 0, page.length, 0));
  } finally {
    closeSync(fd);
  }
}

export const linuxFiles: Files = {
  read: (path) => unlessAbsent(() => (path.startsWith('/sys/') ? readAttribute(path) : readFileSync(path, 'latin1'))),
  list: (path) => unlessAbsent(() => readdirSync(path)) ?? [],
  link: (path) => unlessAbsent(() => readlinkSync(path)),
};
