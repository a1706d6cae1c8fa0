import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { codeOf } from '../../errors.ts';
import type { Files } from '../machine.ts';

/** What sysfs and procfs answer for an object that has gone, or for an attribute that it does not have. */
const ABSENT = new Set(['ENOENT', 'ENOTDIR', 'ENODEV', 'ENXIO', 'ESRCH', 'EINVAL']);

export function isAbsent(error: unknown): boolean {
  return ABSENT.has(codeOf(error) ?? '');
}

function unlessAbsent<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw error;
  }
}

export const linuxFiles: Files = {
  read: (path) => unlessAbsent(() => readFileSync(path, 'latin1')),
  list: (path) => unlessAbsent(() => readdirSync(path)) ?? [],
  link: (path) => unlessAbsent(() => readlinkSync(path)),
};
