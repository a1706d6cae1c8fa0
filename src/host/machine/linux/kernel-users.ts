// What the kernel itself keeps a device open for, with no process and no entry in its `holders`.
import { LATE, within } from '../../../util/deadline.ts';
import type { BlockDevice, User } from '../machine.ts';
import { devnoOf, ioctl, withDevice } from './block-device.ts';
import { deviceAtSlowPath } from './device-at.ts';
import { linuxFiles as files } from './files.ts';

const LOOP_GET_STATUS64 = 0x4c05;
const LOOP_INFO_BYTES = 232;
const LOOP_RDEVICE_AT = 16;
const ANSWER_MS = 5000;
const TARGET = '/sys/kernel/config/target/core';
const NVMET = '/sys/kernel/config/nvmet/subsystems';

/** Something that has a file open, and a way to learn which device that is. */
interface Backed {
  name: string;
  device(): Promise<string | undefined | null>;
}

export interface KernelUser {
  name: string;
  /** As `deviceAt` spells it. */
  device: string;
}

/** Those whose answer is overdue. Only a file on a dead network file system is so slow, and that is no device. */
const overdue = new Set<string>();

/** Loop devices and the kernel's own storage targets. Unlike other holders, they don't claim a disk exclusively. */
export async function kernelUsers(): Promise<KernelUser[]> {
  const users = [...loops(), ...scsiBackstores(), ...nvmeNamespaces()].map(
    async ({ name, device }): Promise<KernelUser[]> => {
      if (overdue.has(name)) return [];
      const asking = device().finally(() => overdue.delete(name));
      const answer = await within(ANSWER_MS, asking);
      if (answer === LATE) overdue.add(name);
      return answer && answer !== LATE ? [{ name, device: answer }] : [];
    },
  );
  return (await Promise.all(users)).flat();
}

/** File systems that are live though no process has them mounted, as after `umount -l`. */
export function liveFileSystems(devices: BlockDevice[]): User[] {
  const btrfs = files.list('/sys/fs/btrfs').flatMap((id) => files.list(`/sys/fs/btrfs/${id}/devices`));
  const types = { btrfs, ext4: files.list('/sys/fs/ext4'), xfs: files.list('/sys/fs/xfs') };
  return Object.entries(types).flatMap(([type, names]) =>
    devices
      .filter(({ name }) => names.includes(name))
      .map(({ devno }): User => ({ kind: 'loop', devno, name: `a live ${type} file system with no visible mount` })),
  );
}

function loops(): Backed[] {
  return files.list('/sys/block').flatMap((name) => {
    const backing = name.startsWith('loop') && files.read(`/sys/block/${name}/loop/backing_file`)?.trim();
    return backing ? { name, device: async () => (await askLoop(name)) ?? deviceAtSlowPath(backing) } : [];
  });
}

/** The path in sysfs may be another namespace's, or deleted, so the loop device itself is asked. */
async function askLoop(name: string): Promise<string | undefined> {
  const devno = files.read(`/sys/block/${name}/dev`)?.trim() ?? '';
  return withDevice({ name, devno }, 0, async ({ fd }) => {
    const info = Buffer.alloc(LOOP_INFO_BYTES);
    if ((await ioctl(fd, LOOP_GET_STATUS64, info)).result !== 0) return undefined;
    return `block ${devnoOf(info.readBigUInt64LE(LOOP_RDEVICE_AT))}`;
  });
}

function scsiBackstores(): Backed[] {
  return files.list(TARGET).flatMap((hba) =>
    files.list(`${TARGET}/${hba}`).flatMap((store) => {
      const info = hba.startsWith('fileio') ? files.read(`${TARGET}/${hba}/${store}/info`) : undefined;
      const path = /\bFile: (\/\S+)/.exec(info ?? '')?.[1] ?? files.read(`${TARGET}/${hba}/${store}/udev_path`);
      return byPath(`the SCSI target's backstore ${hba}/${store}`, path);
    }),
  );
}

function nvmeNamespaces(): Backed[] {
  return files.list(NVMET).flatMap((subsystem) =>
    files.list(`${NVMET}/${subsystem}/namespaces`).flatMap((id) => {
      const setting = (name: string): string | undefined =>
        files.read(`${NVMET}/${subsystem}/namespaces/${id}/${name}`);
      if (setting('enable')?.trim() !== '1') return [];
      return byPath(`namespace ${id} of the NVMe target ${subsystem}`, setting('device_path'));
    }),
  );
}

function byPath(name: string, path: string | undefined): Backed[] {
  return path?.startsWith('/') ? [{ name, device: () => deviceAtSlowPath(path.trim()) }] : [];
}
