import { readFileSync } from 'node:fs';
import { codeOf, InputError } from './errors.ts';

/** Reads a file that an operator wrote, as UTF-8. */
export function readText(file: string): string {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw new InputError(`cannot read ${file}: ${codeOf(error)}`);
  }
}
