// The system calls that Node lacks. Making them directly spares a dozen process starts for each volume.
import { promisify } from 'node:util';
import koffi from 'koffi';

koffi.config({ ...koffi.config(), max_async_calls: 4096 });
export const libc = koffi.load(null);

/** The function, run on a pool thread. */
export function blocking<Args extends unknown[]>(prototype: string): (...args: Args) => Promise<number> {
  return promisify(libc.func(prototype).async) as (...args: Args) => Promise<number>;
}
