// Detaches that run side by side read the host once between them.
import { setImmediate } from 'node:timers/promises';
import type { Host } from '../host.ts';
import type { Machine } from '../machine/machine.ts';
import { Sysfs } from './sysfs.ts';

type Reader = (sysfs: Sysfs) => unknown;

const upcoming = new WeakMap<Machine, { sysfs: Promise<Sysfs>; firstReaders: Reader[] }>();

/**
 * Callers that are waiting share one snapshot. It is begun after all of them have asked, so none is given anything
 * that was read before its call. `readFirst` runs before any of them has it.
 */
export function snapshotOf({ machine }: Host, readFirst?: Reader): Promise<Sysfs> {
  let next = upcoming.get(machine);
  if (!next) {
    const firstReaders: Reader[] = [];
    next = { sysfs: takeSnapshot(machine, firstReaders), firstReaders };
    upcoming.set(machine, next);
  }
  if (readFirst) next.firstReaders.push(readFirst);
  return next.sysfs;
}

async function takeSnapshot(machine: Machine, firstReaders: Reader[]): Promise<Sysfs> {
  await setImmediate();
  upcoming.delete(machine);
  const sysfs = new Sysfs(await machine.files());
  for (const read of firstReaders) read(sysfs);
  return sysfs;
}
