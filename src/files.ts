import { readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { codeOf, InputError } from './errors.ts';

/** Reads a file that an operator wrote, as UTF-8. */
export function readText(file: string): string {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw unreadable(file, error);
  }
}

/** Keeps what was made from some files, by a key, until one of them changes. A failure is not kept. */
export function untilChanged<T>(): (key: string, files: string[], make: () => T) => T {
  const kept = new Map<string, { stamp: string; value: T }>();
  return (key, files, make) => {
    const stamp = files.map(stampOf).join('\n');
    const known = kept.get(key);
    if (known?.stamp === stamp) return known.value;
    const value = make();
    kept.set(key, { stamp, value });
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
