// Finds who has a device open. Devices are compared by number, never by path: a container has its own /dev.
import { setImmediate } from 'node:timers/promises';
import koffi from 'koffi';
import { libc } from '../libc.ts';
import { type BlockDevice, type User, WATCHERS } from '../machine.ts';
import { parseMountinfo } from '../mounts.ts';
import { linuxFiles as files } from './files.ts';

const statx = libc.func('int statx(int dir, const char *path, int flags, uint32_t mask, void *result)');
/** Without it, a descriptor on a dead NFS mount would hang the search. */
const AT_STATX_DONT_SYNC = 0x4000;
const STATX_TYPE = 1;
const KINDS: Record<number, string> = { 6: 'block', 2: 'char' };
const result = Buffer.alloc(256);
const MANY_DESCRIPTORS = 16;
/** Read at start: an agent that outlives its worker gets another parent, but no more calls. */
const WORKER = process.ppid;

interface Opening {
  pid: number;
  procLink: string;
}

/** `block 8:16`, `char 21:3`, or undefined for anything but a device. */
function deviceAt(path: string): string | undefined {
  if (statx(-100, path, AT_STATX_DONT_SYNC, STATX_TYPE, result) !== 0) {
    // A user's FUSE file is closed even to root. A device that is, or a whole process, means that we cannot tell.
    const denied = koffi.errno() === koffi.os.errno.EACCES;
    if (denied && files.link(path)?.startsWith('/dev/')) throw new Error(`EACCES: cannot tell what ${path} has open`);
    return undefined;
  }
  const kind = KINDS[result.readUInt16LE(28) >> 12];
  return kind && `${kind} ${result.readUInt32LE(128)}:${result.readUInt32LE(132)}`;
}

function processes(): number[] {
  if (files.read('/proc/2/comm') !== 'kthreadd\n') {
    throw new Error("cannot see the host's processes: the host worker needs the host's PID namespace");
  }
  const kernelThreads = new Set(files.read('/proc/2/task/2/children')?.split(' '));
  return files
    .list('/proc')
    .filter((name) => /^\d+$/.test(name) && !kernelThreads.has(name))
    .map(Number)
    .filter((pid) => pid !== process.pid);
}

function openings(pids: number[], linksOf: (pid: number) => string[]): Map<string, Opening[]> {
  const found = new Map<string, Opening[]>();
  for (const pid of pids) {
    for (const procLink of linksOf(pid)) {
      const device = deviceAt(procLink);
      if (device) found.set(device, [...(found.get(device)?.slice(-64) ?? []), { pid, procLink }]);
    }
  }
  return found;
}

const commandOf = (pid: number): string | undefined => files.read(`/proc/${pid}/comm`)?.trim();

/** multipathd and the worker have a descriptor for each disk on the host, and neither uses one. */
function descriptors(pid: number): string[] {
  if (pid === WORKER) return [];
  const fds = files.list(`/proc/${pid}/fd`);
  return fds.length > MANY_DESCRIPTORS && WATCHERS.has(commandOf(pid) ?? '')
    ? []
    : fds.map((fd) => `/proc/${pid}/fd/${fd}`);
}

const memoryMaps = (pid: number): string[] =>
  [...(files.read(`/proc/${pid}/maps`) ?? '').matchAll(/^0*(\w+)-0*(\w+) .* \/dev\//gm)].map(
    ([, start, end]) => `/proc/${pid}/map_files/${start}-${end}`,
  );

let nextSearch: Promise<Map<string, Opening[]>> | undefined;

/** Callers that are waiting share one search, which starts after all of them have asked. */
function openDescriptors(): Promise<Map<string, Opening[]>> {
  nextSearch ??= setImmediate().then(() => {
    nextSearch = undefined;
    return openings(processes(), descriptors);
  });
  return nextSearch;
}

export async function findUsers(devices: BlockDevice[], thorough: boolean): Promise<User[]> {
  // Each number that reaches a device: its own, and that of its SCSI generic node.
  const wanted = new Map<string, string>();
  for (const { name, devno } of devices) {
    wanted.set(`block ${devno}`, devno);
    const generic = name.startsWith('sd') && files.read(`/sys/block/${name}/device/generic/dev`);
    if (generic) wanted.set(`char ${generic.trim()}`, devno);
  }
  const pids = thorough ? processes() : [];
  const searches = [await openDescriptors(), openings(pids, memoryMaps)];
  const users = [...wanted].flatMap(([key, devno]) =>
    searches.flatMap((search) => search.get(key) ?? []).flatMap((opening) => describe(opening, devno)),
  );
  return thorough ? [...users, ...mounts(pids, wanted), ...loops(wanted)] : users;
}

function describe({ pid, procLink }: Opening, devno: string): User[] {
  const command = commandOf(pid);
  if (command === undefined) return [];
  const info = procLink.includes('/fd/') ? files.read(procLink.replace('/fd/', '/fdinfo/')) : undefined;
  return [{ kind: 'process', devno, pid, command, readOnly: /^flags:\s+\d*[04]$/m.test(info ?? ''), procLink }];
}

function mounts(pids: number[], wanted: Map<string, string>): User[] {
  const namespaces = new Map(pids.toReversed().map((pid) => [files.link(`/proc/${pid}/ns/mnt`), pid]));
  return [...namespaces.values()].flatMap((pid) =>
    parseMountinfo(files.read(`/proc/${pid}/mountinfo`) ?? '').flatMap(({ devno: own, source, mountPoint }): User[] => {
      // btrfs shows a number of its own, so its source has to be looked up.
      const key = own.startsWith('0:') && source.startsWith('/dev/') ? deviceAt(source) : `block ${own}`;
      const devno = wanted.get(key ?? '');
      return devno ? [{ kind: 'mount', devno, pid, mountPoint }] : [];
    }),
  );
}

function loops(wanted: Map<string, string>): User[] {
  return files.list('/sys/block').flatMap((name): User[] => {
    const backing = name.startsWith('loop') && files.read(`/sys/block/${name}/loop/backing_file`)?.trim();
    const devno = backing && wanted.get(deviceAt(backing) ?? '');
    return devno ? [{ kind: 'loop', devno, name }] : [];
  });
}
