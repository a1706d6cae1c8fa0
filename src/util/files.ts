import { closeSync, constants, fstatSync, openSync, readFileSync, readSync, type Stats, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { codeOf, InputError } from './errors.ts';

const MOST_CONFIG_BYTES = 8 * 1024 * 1024;

/** Reads a file that an operator wrote, as UTF-8. */
export function readText(file: string): string {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw unreadable(file, error);
  }
}

/** Reads a file that another service's user can replace, so that a FIFO or a huge file must not hang the reader. */
export function readPlainFile(file: string): string {
  let descriptor: number | undefined;
  try {
    // Opening a device can have effects of its own, so the file is checked before the open as well as after.
    requirePlain(file, statSync(file));
    descriptor = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
    const stats = fstatSync(descriptor);
    requirePlain(file, stats);
    const bytes = Buffer.alloc(stats.size);
    return new TextDecoder().decode(bytes.subarray(0, readSync(descriptor, bytes)));
  } catch (error) {
    throw error instanceof InputError ? error : unreadable(file, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

function requirePlain(file: string, stats: Stats): void {
  if (!stats.isFile() || stats.size > MOST_CONFIG_BYTES) {
    throw new InputError(`cannot read ${file}: it is not a plain file of at most 8 MB`);
  }
}

/** A cache of values made from files. An entry lasts until one of its files changes. A failure is not cached. */
export function untilChanged<T>(): (key: string, files: string[], make: () => T) => T {
  const cache = new Map<string, { stamp: string; value: T }>();
  return (key, files, make) => {
    const stamp = files.map(stampOf).join('\n');
    const known = cache.get(key);
    if (known?.stamp === stamp) return known.value;
    const value = make();
    cache.set(key, { stamp, value });
    return value;
  };
}

function stampOf(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return `${file} ${ino} ${size} ${ctimeMs}`;
  } catch (error) {
    throw unreadable(file, error);
  }
}

export function unreadable(path: string, error: unknown): InputError {
  return new InputError(`cannot read ${path}: ${codeOf(error)}`);
}

export function expandHome(path: string, home: string = homedir()): string {
  return path.replace(/^~(?=\/|$)/, () => home);
}

/** Gives `undefined` for a file that is missing, forbidden or malformed. */
export function ifReadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}
