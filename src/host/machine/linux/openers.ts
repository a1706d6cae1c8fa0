// Finds who has a device open.
import { closeSync, constants, openSync } from 'node:fs';
import { basename } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { parseMountinfo } from '../../topology/mounts.ts';
import type { BlockDevice, User } from '../machine.ts';
import { deviceAt, deviceWithin, type WantedDevices } from './device-at.ts';
import { linuxFiles as files, unlessAbsent } from './files.ts';
import { type KernelUser, kernelUsers, liveFileSystems } from './kernel-users.ts';
import { mappedDevices } from './memory-maps.ts';
import { commandOf, type Process, processes } from './processes.ts';

/** For one device. Every process has /dev/null open. */
const MAX_OPENINGS = 65;
const KEEP_SEARCH_MS = 1000;

interface Opening {
  pid: number;
  procLink: string;
}

interface OpenerSearch {
  all: Process[];
  /** By device, as `deviceAt` spells it. */
  devices: Map<string, Opening[]>;
  /** The descriptors that are no device. */
  others: Opening[];
}

function searchThread(search: OpenerSearch, pid: number, thread: number): void {
  const path = `/proc/${thread}/fd`;
  const dir = unlessAbsent(() => openSync(path, constants.O_RDONLY | constants.O_DIRECTORY));
  if (dir === undefined) return;
  try {
    for (const fd of files.list(path)) {
      const opening = { pid, procLink: `${path}/${fd}` };
      const device = deviceWithin(dir, fd, opening.procLink);
      if (!device) search.others.push(opening);
      else if (!search.devices.has(device)) search.devices.set(device, [opening]);
      else keepLatest(search.devices.get(device) ?? [], opening);
    }
  } finally {
    closeSync(dir);
  }
}

function keepLatest(openings: Opening[], opening: Opening): void {
  if (openings.push(opening) > MAX_OPENINGS) openings.shift();
}

let nextSearch: Promise<OpenerSearch> | undefined;

/** Callers that are waiting share one search, which starts after all of them have asked. */
function openDescriptors(): Promise<OpenerSearch> {
  nextSearch ??= setImmediate().then(() => {
    nextSearch = undefined;
    const search: OpenerSearch = { all: processes(), devices: new Map(), others: [] };
    for (const { pid, threads } of search.all) for (const thread of threads) searchThread(search, pid, thread);
    return search;
  });
  return nextSearch;
}

const searchHost = (): Promise<[OpenerSearch, KernelUser[]]> => Promise.all([openDescriptors(), kernelUsers()]);

const begun = new Map<string, ReturnType<typeof searchHost>>();

export async function beginSearch(id: string): Promise<void> {
  const search = searchHost();
  begun.set(id, search);
  setTimeout(() => begun.delete(id), KEEP_SEARCH_MS).unref();
  await search;
}

export async function findUsers(devices: BlockDevice[], thorough: boolean, searchId = ''): Promise<User[]> {
  const wanted = numbersOf(devices);
  const [search, inKernel] = await (begun.get(searchId) ?? searchHost());
  const backed = inKernel.flatMap(({ name, device }): User[] => {
    const devno = wanted.get(device);
    return devno ? [{ kind: 'loop', devno, name }] : [];
  });
  const openers = [...wanted].flatMap(([key, devno]) =>
    (search.devices.get(key) ?? []).flatMap((opening) => describe(opening, devno, isReadOnly(opening))),
  );
  if (!thorough) return [...openers, ...backed];

  const mounted = mounts(search.all, wanted);
  const unmounted = devices.filter(({ devno }) => !mounted.some((mount) => mount.devno === devno));
  return [
    ...openers,
    ...backed,
    ...mounted,
    ...liveFileSystems(unmounted),
    ...rings(search.others, devices, wanted),
    ...(await mappers(search.all, devices, wanted)),
  ];
}

/** A SCSI disk is also reached through its two generic nodes, /dev/sgN and /dev/bsg/H:C:T:L. */
function numbersOf(devices: BlockDevice[]): WantedDevices {
  const wanted: WantedDevices = new Map();
  for (const { name, devno } of devices) {
    wanted.set(`block ${devno}`, devno);
    for (const kind of name.startsWith('sd') ? ['scsi_generic', 'bsg'] : []) {
      const dir = `/sys/block/${name}/device/${kind}`;
      for (const node of files.list(dir)) wanted.set(`char ${files.read(`${dir}/${node}/dev`)?.trim()}`, devno);
    }
  }
  return wanted;
}

const infoOf = ({ procLink }: Opening): string => files.read(procLink.replace('/fd/', '/fdinfo/')) ?? '';
const isReadOnly = (opening: Opening): boolean => /^flags:\s+\d*[04]$/m.test(infoOf(opening));

function describe({ pid, procLink }: Opening, devno: string, readOnly = false): User[] {
  const command = commandOf(pid);
  return command === undefined ? [] : [{ kind: 'process', devno, pid, command, readOnly, procLink }];
}

/** A file that is registered with an io_uring needs no descriptor. The kernel gives only its name, or its path. */
function rings(openings: Opening[], devices: BlockDevice[], wanted: WantedDevices): User[] {
  return openings
    .filter(({ procLink }) => files.link(procLink) === 'anon_inode:[io_uring]')
    .flatMap((ring) => {
      const registered = /^UserFiles:.*\n((?: *\d+: .*\n)*)/m.exec(infoOf(ring))?.[1] ?? '';
      return [...registered.matchAll(/: (.*)/g)].flatMap(([, path = '']) => {
        const name = basename(path);
        const generic = /^sg\d+$/.test(name) && files.read(`/sys/class/scsi_generic/${name}/dev`)?.trim();
        const devno = generic ? wanted.get(`char ${generic}`) : devices.find((device) => device.name === name)?.devno;
        return devno ? describe(ring, devno) : [];
      });
    });
}

/** Finds who has a device mmapped. A process that can't be examined counts as using every disk that has no holder. */
async function mappers(all: Process[], devices: BlockDevice[], wanted: WantedDevices): Promise<User[]> {
  const isBare = ({ name }: BlockDevice): boolean =>
    name.startsWith('sd') && files.list(`/sys/class/block/${name}/holders`).length === 0;
  return (await mappedDevices(all)).flatMap(({ pid, thread, devices: mapped }) => {
    // The worker polls this link, so it must not be one that waits for the process's memory.
    const opening = { pid, procLink: `/proc/${thread}/cwd` };
    if (mapped !== 'unknown') {
      return mapped.flatMap((key) => wanted.get(key) ?? []).flatMap((devno) => describe(opening, devno));
    }
    const command = `${commandOf(pid)}, possibly: it is stuck in the kernel and can't be examined`;
    return devices
      .filter(isBare)
      .map(({ devno }): User => ({ kind: 'process', devno, ...opening, command, readOnly: false }));
  });
}

function mounts(all: Process[], wanted: WantedDevices): User[] {
  const threads = all.flatMap(({ pid, threads }) => threads.map((thread) => ({ pid, thread })));
  const namespaces = new Map(threads.toReversed().map((each) => [files.link(`/proc/${each.thread}/ns/mnt`), each]));
  return [...namespaces.values()].flatMap(({ pid, thread }) =>
    parseMountinfo(files.read(`/proc/${thread}/mountinfo`) ?? '').flatMap(
      ({ devno: own, source, mountPoint }): User[] => {
        // btrfs shows a number of its own, so its source has to be looked up.
        const key = own.startsWith('0:') && source.startsWith('/dev/') ? deviceAt(source) : `block ${own}`;
        const devno = wanted.get(key ?? '');
        return devno ? [{ kind: 'mount', devno, pid, mountPoint }] : [];
      },
    ),
  );
}
