// The rig on a simulated host.
import { randomBytes } from 'node:crypto';
import { closeSync } from 'node:fs';
import { tryLockFile } from '../../../src/host/state/file-lock.ts';
import { isMdArray } from '../../../src/host/topology/footprint.ts';
import { stateOf } from '../../../src/sim/host/files.ts';
import type { SimDisk, SimKernel, SimMapping, SimUse } from '../../../src/sim/host/kernel.ts';
import type { SimulatedHost } from '../../../src/sim/host/server.ts';
import type { ArraySide, Initiator, Observer, Policy, Rig, Users } from './rig.ts';
import { eventually } from './volumes.ts';

/** Longer than a step's first wait for a path. */
const PATH_TIMEOUT_MS = 2000;
const hex = (bytes: number) => randomBytes(bytes).toString('hex');

export function simulatedRig(host: SimulatedHost, brickLock: string): Rig {
  const { kernel } = host;
  kernel.ueventMs = 200;
  // As under `find_multipaths strict`, a volume gets its policy only once multipathd is allowed to map it.
  const policies = new Map<string, Policy>();
  return {
    ...array(kernel, policies),
    ...initiator(host, policies, brickLock),
    ...users(kernel),
    ...observer(kernel),
    async reboot() {
      for (const each of [kernel.uses, kernel.mappings, kernel.disks, kernel.partitions, kernel.sessions]) each.clear();
      for (const record of [...kernel.nodeRecords.values()]) kernel.login(record, record.scan);
      kernel.scan([...kernel.exports.values()].map(({ address }) => address).toReversed());
    },
  };
}

function array(kernel: SimKernel, policies: Map<string, Policy>): ArraySide {
  let targets = 0;
  return {
    async iscsiTarget({ portals = 2, ipv6 = false, sharing } = {}) {
      const n = ++targets;
      const own = Array.from({ length: portals }, (_, i) =>
        ipv6 ? `[fd00:1ab:1::${n}:${i + 1}]` : `127.1.${n}.${i + 1}`,
      );
      const all = sharing?.map(({ portal }) => portal) ?? own.map((address) => `${address}:3260`);
      return all.map((portal) => ({ transport: 'iscsi', portal, iqn: `iqn.2020-01.test.sim:array-${n}` }));
    },
    fcTarget: async () => ['200002000000010a', '200002000000020a'].map((wwpn) => ({ transport: 'fc', wwpn })),
    async createVolume({ policy = 'multipath', wwid = `36${hex(16).slice(1)}` } = {}) {
      kernel.createVolume(wwid, 'blacklisted');
      policies.set(wwid, policy === 'no-alua' ? 'multipath' : policy);
      return wwid;
    },
    async createTwin(wwid) {
      // As in Linux 6.12's LIO, no two ports of the array have one number.
      kernel.volumes.set(`${wwid}-twin`, { wwid, data: '', policy: 'blacklisted', ports: 100 });
      return `${wwid}-twin`;
    },
    async setAccess(wwid, state) {
      Object.assign(kernel.volumes.get(wwid) ?? {}, { access: state === 'active' ? undefined : state });
      kernel.changed();
    },
    reserve: async (wwid) => void Object.assign(kernel.volumes.get(wwid) ?? {}, { reserved: true }),
    map: async (wwid, addresses) => kernel.export(wwid, addresses),
    unmap: async (wwid, addresses) => kernel.unexport(wwid, addresses),
    stored: async (wwid) => kernel.volumes.get(wwid)?.data ?? '',
    async cut(ports) {
      for (const { portal } of ports) {
        kernel.cutPortals.add(portal);
        kernel.silentPortals.add(portal);
        setTimeout(() => kernel.silentPortals.delete(portal) && kernel.changed(), PATH_TIMEOUT_MS);
      }
    },
    async restore(ports) {
      for (const { portal } of ports) kernel.cutPortals.delete(portal);
      kernel.changed();
    },
  };
}

function initiator({ kernel, devices }: SimulatedHost, policies: Map<string, Policy>, brickLock: string): Initiator {
  const adoptPaths = async (wwid: string) => {
    for (const disk of kernel.disksOf(wwid)) kernel.addToMap(disk);
  };
  const disk = (name: string) => kernel.disks.get(name) as SimDisk;
  const mapping = (name: string) => kernel.mappings.get(name) as SimMapping;
  const scanLuns: Initiator['scanLuns'] = async (addresses, wwid) => {
    if (wwid) Object.assign(kernel.volumes.get(wwid) ?? {}, { policy: policies.get(wwid) });
    kernel.scan(addresses);
  };
  return {
    async login(ports, { scan, sessionsPerPortal = 1 } = {}) {
      for (const port of ports) for (let n = 0; n < sessionsPerPortal; n++) kernel.login(port, scan);
    },
    scanLuns,
    async scanNameless(addresses, wwid) {
      const before = new Set(kernel.disks.keys());
      const scanned = scanLuns(addresses, wwid);
      const added = [...kernel.disks.keys()].filter((name) => !before.has(name));
      for (const name of added) disk(name).nameless = true;
      await scanned;
      return added;
    },
    adoptPaths,
    rescan: async (ports) => kernel.rescan(ports),
    settle: async () => undefined,
    setOffline: async (name) => void Object.assign(disk(name), { offline: true }),
    async deleteDisks(names) {
      for (const name of names) kernel.deleteDisk(disk(name));
    },
    removeMap: async (name) => void kernel.removeMapping(mapping(name)),
    suspend: async (name) => void Object.assign(mapping(name), { suspended: true }),
    setMultipathd: async (state) => void Object.assign(kernel, { multipathd: state }),
    async failNodeDelete(iqn) {
      const { iscsiadm } = devices;
      devices.iscsiadm = async (args) => {
        if (!args.includes('delete') || !args.includes(iqn)) return iscsiadm(args);
        devices.iscsiadm = iscsiadm;
        return { exitCode: 6, output: '' };
      };
      return async () => devices.iscsiadm === iscsiadm;
    },
    async holdBrickLock() {
      const fd = await eventually(() => tryLockFile(brickLock) ?? Promise.reject(new Error(`${brickLock} is held`)));
      return { release: async () => closeSync(fd) };
    },
    async addLocalDisk() {
      const local = kernel.addDisk(`3${hex(8)}`);
      return { wwid: local.wwid, release: async () => kernel.deleteDisk(local) };
    },
  };
}

function users(kernel: SimKernel): Users {
  const releasing = (use: SimUse) => ({ release: () => kernel.sleepIn(use, kernel.close(use)) });
  const stack = async (name: string, uuid: string, slaves: string[]) => kernel.addMapping(name, uuid, slaves).name;
  return {
    async open(name) {
      const use = kernel.open(name);
      return {
        pid: use.pid,
        command: use.command,
        write: async (text) => void Object.assign(use.device, { dirty: text }),
        fsync: async () => ((await kernel.sleepIn(use, kernel.flush(use.device))) ? 'ok' : 'EIO'),
        async read() {
          if (kernel.device(name) !== use.device) return 'EOF';
          return (await kernel.sleepIn(use, kernel.reach(use.device)))?.data ?? 'EIO';
        },
        ...releasing(use),
      };
    },
    async probeRepeatedly(name) {
      const map = kernel.device(name);
      const timer = setInterval(() => {
        if (kernel.device(name) !== map) return;
        const use = kernel.open(name, { command: 'blkid', readOnly: true });
        setTimeout(() => kernel.close(use), 20);
      }, 30);
      return { release: async () => clearInterval(timer) };
    },
    async probeOnce(name) {
      const use = kernel.open(name, { command: 'blkid', readOnly: true });
      const ended = kernel.sleepIn(use, kernel.reach(use.device)).then(() => kernel.close(use));
      return { release: () => ended };
    },
    async declareMount(mountPoint, where) {
      const path = `/proc/1/root/etc/${where === 'fstab' ? 'fstab' : `systemd/system/${hex(4)}.mount`}`;
      const text = where === 'fstab' ? `LABEL=data ${mountPoint} ext2 noauto 0 0\n` : `[Mount]\nWhere=${mountPoint}\n`;
      kernel.files.set(path, `${kernel.files.get(path) ?? ''}${text}`);
      return { release: async () => void kernel.files.delete(path) };
    },
    async assembleArray(names) {
      const array = kernel.addMapping('guest', `MD-${hex(16)}`, names);
      return { name: array.name, release: async () => void kernel.removeMapping(array) };
    },
    async mount(name, { contained = false, mountPoint = `/mnt/data${hex(4)}` } = {}) {
      return { mountPoint, ...releasing(kernel.open(name, contained ? { mountPoint } : { mountPoint, pid: 1 })) };
    },
    swapOn: async (name) => releasing(kernel.open(name, { mountPoint: 'swap' })),
    async partition(name) {
      const [map, disk] = [kernel.mappings.get(name), kernel.disks.get(name) as SimDisk];
      if (map) return stack(`${map.dmName}-part1`, `part1-${map.uuid}`, [name]);
      const devno = disk.devno.replace(/\d+$/, (minor) => String(Number(minor) + 1));
      kernel.partitions.set(`${name}1`, { ...disk, name: `${name}1`, devno, disk });
      return `${name}1`;
    },
    encrypt: (name) => stack(`crypt-${name}`, `CRYPT-LUKS1-${hex(16)}-crypt-${name}`, [name]),
    activateLvm: (names) => stack(`guest${hex(4)}-root`, `LVM-${hex(32)}`, names),
    async defineDomain(name, xml, state) {
      const [defined, running] = [`/etc/libvirt/qemu/${name}.xml`, `/run/libvirt/qemu/${name}.xml`];
      kernel.files.set(defined, xml);
      if (state === 'running') kernel.files.set(running, `<domstatus state="running">${xml}</domstatus>`);
      return { release: async () => void [defined, running].map((path) => kernel.files.delete(path)) };
    },
  };
}

function observer(kernel: SimKernel): Observer {
  return {
    observe: async () => ({
      disks: [...kernel.disks.values()].map((disk) => ({
        name: disk.name,
        wwid: disk.nameless ? '' : disk.wwid,
        state: stateOf(kernel, disk),
      })),
      arrays: [...kernel.mappings.values()]
        .filter(isMdArray)
        .map(({ name, slaves }) => ({ name, slaves: [...slaves] })),
      maps: [...kernel.mappings.values()]
        .filter((each) => !isMdArray(each))
        .map(({ name, dmName, uuid, slaves, suspended = false }) => ({
          name,
          alias: dmName,
          uuid,
          slaves: [...slaves],
          suspended,
        })),
      sessions: [...kernel.sessions].map(([id, target]) => ({ ...target, name: `session${id}` })),
      nodeRecords: [...kernel.nodeRecords.values()],
    }),
    daemonPaths: async () => [...kernel.disks.values(), ...kernel.stalePaths].map(({ name, wwid }) => ({ name, wwid })),
    stuckTasks: async () => [...kernel.stuck].map(({ command }) => command),
    removals: async () => [...kernel.removals],
  };
}
