// The devices that processes have mapped into memory, which keeps them open with no descriptor.
import { readFile } from 'node:fs/promises';
import { LATE, within } from '../../../util/deadline.ts';
import { deviceAtSlowPath } from './device-at.ts';
import { isAbsent } from './files.ts';
import type { Process } from './processes.ts';

/** Reading a process's maps waits for its memory's lock, which it keeps while it is stuck on a dead disk. */
const STUCK_MS = 10_000;
const AT_ONCE = 8;
/** The address range, and the file's own file system and inode. Anonymous memory has inode 0. */
const FILE_MAP = /^0*([\da-f]+)-0*([\da-f]+) \S+ \S+ (\S+ [1-9]\d*) /gm;

/** Processes whose read has outlasted its limit. Each pins a thread, and is not asked again until it returns. */
const stuck = new Set<number>();

export interface Mapped {
  pid: number;
  thread: number;
  /** As `deviceAt` spells them. */
  devices: string[] | 'unknown';
}

export async function mappedDevices(all: Process[]): Promise<Mapped[]> {
  // Most files are the same few libraries.
  const known = new Map<string, string | undefined>();
  const queue = all.flatMap(({ pid, threads }) => threads.map((thread) => ({ pid, thread })));
  const found: Mapped[] = [];
  const work = async (): Promise<void> => {
    for (let next = queue.pop(); next; next = queue.pop()) {
      found.push({ ...next, devices: await unlessStuck(next.thread, known) });
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return found.sort((a, b) => a.pid - b.pid);
}

async function unlessStuck(thread: number, known: Map<string, string | undefined>): Promise<Mapped['devices']> {
  if (stuck.has(thread)) return 'unknown';
  const reading = devicesMappedBy(thread, known);
  const devices = await within(STUCK_MS, reading);
  if (devices !== LATE) return devices;
  stuck.add(thread);
  const forget = (): boolean => stuck.delete(thread);
  reading.then(forget, forget);
  return 'unknown';
}

async function devicesMappedBy(thread: number, known: Map<string, string | undefined>): Promise<string[]> {
  const maps = await readFile(`/proc/${thread}/maps`, 'latin1').catch((error: unknown) => {
    if (isAbsent(error)) return '';
    throw error;
  });
  const devices = new Set<string>();
  for (const [, start, end, file = ''] of maps.matchAll(FILE_MAP)) {
    const device = known.has(file)
      ? known.get(file)
      : await deviceAtSlowPath(`/proc/${thread}/map_files/${start}-${end}`);
    if (device === null) continue;
    known.set(file, device);
    if (device) devices.add(device);
  }
  return [...devices];
}
