// The device agent's calls, made on the simulated kernel.

import type { BlockDevice, CommandResult, Devices, DiskRef, MappingRef, User } from '../../host/machine/machine.ts';
import { isMdArray } from '../../host/topology/footprint.ts';
import { SHOW_PATHS } from '../../host/topology/multipathd.ts';
import { addressKey, targetKey } from '../../host/transports/registry.ts';
import { cachedPage83, page83, stateOf } from './files.ts';
import type { SimDisk, SimExport, SimKernel, SimMapping, SimUse } from './kernel.ts';

const AGENT = { pid: 900, command: 'unmoor-agent' };

export function simulatedDevices(kernel: SimKernel): Devices {
  let begunSearch: { id: string; uses: SimUse[] } | undefined;
  const mappingOf = ({ name, uuid }: MappingRef): SimMapping | undefined => {
    const mapping = kernel.mappings.get(name);
    return mapping?.uuid === uuid ? mapping : undefined;
  };
  const diskOf = (ref: DiskRef): SimDisk | undefined => {
    const disk = kernel.disks.get(ref.name);
    return disk && cachedPage83(disk) === ref.page83 ? disk : undefined;
  };

  const exportBehind = async (name: string): Promise<SimExport | 'unreachable' | 'unmapped'> => {
    const disk = kernel.disks.get(name);
    if (disk) await kernel.sleepIn(AGENT, kernel.timeOut(disk));
    if (!disk || stateOf(kernel, disk) !== 'running') return 'unreachable';
    return (disk.address && kernel.exports.get(addressKey(disk.address))) ?? 'unmapped';
  };

  return {
    async inquire({ name }) {
      const exported = await exportBehind(name);
      if (typeof exported === 'string') return { kind: exported };
      const { wwid, access } = exported.volume;
      return {
        kind: 'answered',
        page83: page83(wwid, exported.port, access === 'unavailable' ? 1 : 0),
        ready: !access,
      };
    },

    async listPorts({ name }) {
      const exported = await exportBehind(name);
      if (exported === 'unreachable') return { kind: 'unreachable' };
      if (exported === 'unmapped' || exported.port === undefined) return { kind: 'no-list' };
      const own = [...kernel.exports.values()].filter(({ volume }) => volume === exported.volume);
      return { kind: 'listed', ports: own.flatMap(({ port }) => port ?? []) };
    },

    openCounts: async (refs) =>
      refs.map(mappingOf).map((mapping) => (mapping && !isMdArray(mapping) ? kernel.openCount(mapping) : 0)),

    async beginSearch(id) {
      begunSearch = { id, uses: [...kernel.uses] };
    },

    async users(devices: BlockDevice[], thorough: boolean, search?: string) {
      const wanted = new Set(devices.map(({ name }) => kernel.device(name)));
      const uses = begunSearch && begunSearch.id === search ? begunSearch.uses : [...kernel.uses];
      return uses.flatMap(({ device, pid, command, readOnly = false, mountPoint }): User[] => {
        if (!wanted.has(device) || mountPoint === 'swap') return [];
        if (mountPoint) return thorough ? [{ kind: 'mount', devno: device.devno, pid, mountPoint }] : [];
        return [{ kind: 'process', devno: device.devno, pid, command, readOnly, procLink: `/proc/${pid}/fd/3` }];
      });
    },

    async writeBack({ name }, thorough) {
      const device = kernel.device(name);
      if (!device) return false;
      if (!thorough && device.dirty === undefined) return true;
      const use = kernel.open(name, { ...AGENT, readOnly: true });
      const flushed = await kernel.sleepIn(AGENT, kernel.flush(use.device));
      await kernel.close(use);
      return flushed;
    },

    multipathd: async (command) => answer(kernel, command),

    multipathdCli: async () =>
      kernel.multipathd === 'absent' ? { output: 'cannot run multipathd: ENOENT' } : { exitCode: 1, output: '' },

    async removeMapping(ref, deferred) {
      const mapping = mappingOf(ref);
      if (!mapping || kernel.removeMapping(mapping)) return 'gone';
      if (deferred && !isMdArray(mapping)) mapping.deferred = true;
      return 'open';
    },

    async resumeMapping(ref) {
      Object.assign(mappingOf(ref) ?? {}, { suspended: false });
      kernel.changed();
    },

    async isolateMapping(ref, dmName) {
      Object.assign(mappingOf(ref) ?? {}, { dmName, errorTarget: true, suspended: false, slaves: [] });
      kernel.changed();
    },

    async setDiskState(ref, state) {
      Object.assign(diskOf(ref) ?? {}, { offline: state === 'offline' });
      kernel.changed();
    },

    async deleteDisk(ref, { writeBack, claimed }) {
      const disk = diskOf(ref);
      if (!disk) return 'gone';
      if (writeBack && disk.dirty !== undefined && !(await kernel.flush(disk))) return 'unflushed';
      const mounted = [...kernel.uses].some(({ device, mountPoint }) => device === disk && mountPoint);
      if (!claimed && (mounted || kernel.holdersOf(disk.name).length > 0)) return 'claimed';
      kernel.deleteDisk(disk);
      return 'gone';
    },

    iscsiadm: async (args) => iscsiadm(kernel, args),

    async removeDanglingLink(path) {
      if (!kernel.device(kernel.files.get(path)?.split('/').at(-1) ?? '')) kernel.files.delete(path);
    },

    async removeLink(path, target) {
      if (kernel.files.get(path) === target) kernel.files.delete(path);
    },
  };
}

function answer(kernel: SimKernel, command: string): string | null {
  if (kernel.multipathd !== 'running') return kernel.multipathd === 'frozen' ? 'timeout\n' : null;
  const paths = [...kernel.disks.values(), ...kernel.stalePaths];
  if (command === SHOW_PATHS) return paths.map(({ name, wwid }) => `${name} ${wwid}\n`).join('');
  const stale = [...kernel.stalePaths].find(({ name }) => command === `del path ${name}`);
  if (stale) {
    kernel.stalePaths.delete(stale);
    return 'ok\n';
  }
  const disks = kernel.disksOf(/^add map (\S+)$/.exec(command)?.[1] ?? '');
  for (const disk of disks) kernel.addToMap(disk);
  return disks.length > 0 ? 'ok\n' : 'fail\n';
}

function iscsiadm(kernel: SimKernel, args: string[]): CommandResult {
  const option = (flag: string): string => args[args.indexOf(flag) + 1] ?? '';
  if (args.includes('--logout')) {
    const session = Number(option('-r'));
    if (!kernel.sessions.has(session)) return { exitCode: 21, output: 'iscsiadm: No matching sessions found' };
    kernel.logout(session);
    return { exitCode: 0, output: '' };
  }
  const key = targetKey({ portal: option('-p'), iqn: option('-T') });
  if ([...kernel.sessions.values()].some((session) => targetKey(session) === key)) {
    return { exitCode: 15, output: 'iscsiadm: Could not execute operation on all records: session exists' };
  }
  return kernel.nodeRecords.delete(key)
    ? { exitCode: 0, output: '' }
    : { exitCode: 21, output: 'iscsiadm: No records found' };
}
