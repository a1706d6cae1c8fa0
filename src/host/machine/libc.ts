// The system calls that Node lacks. Making them directly spares a dozen process starts for each volume.
import koffi from 'koffi';

koffi.config({ ...koffi.config(), max_async_calls: 4096 });
export const libc = koffi.load(null);

export interface Returned {
  result: number;
  /** The name of errno, such as `EBUSY`, if the result is -1. */
  code?: string;
}

function errnoName(errno: number): string {
  return Object.entries(koffi.os.errno).find(([, number]) => number === errno)?.[0] ?? `errno ${errno}`;
}

/** The function, run on a pool thread. */
export function blocking<Args extends unknown[]>(prototype: string): (...args: Args) => Promise<Returned> {
  const call = libc.func(prototype).async;
  return (...args) =>
    new Promise((resolve, reject) => {
      call(...args, (error: unknown, result: number) => {
        // errno is this call's only until the callback returns.
        const code = result === -1 ? errnoName(koffi.errno()) : undefined;
        if (error) reject(error);
        else resolve({ result, code });
      });
    });
}
