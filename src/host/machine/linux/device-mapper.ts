// Mappings are removed by the kernel's own call. Unlike `multipath -f` it never suspends, it refuses an open device
// atomically, and no daemon can carry it out late.
import { openSync, rmSync } from 'node:fs';
import type { Devices, MappingRef } from '../machine.ts';
import { devnoOf, ioctl, isNodeOf, restoreNode } from './block-device.ts';
import { linuxFiles } from './files.ts';
import { run } from './run.ts';

// struct dm_ioctl, from linux/dm-ioctl.h
const SIZE = 312;
const FIELD = { version: 0, dataSize: 12, dataStart: 16, openCount: 24, flags: 28, dev: 40, uuid: 176 };
const DM_DEV_REMOVE = 0xc138fd04;
const DM_DEV_STATUS = 0xc138fd07;
const DM_DEFERRED_REMOVE = 1 << 17;

let control: number | undefined;

/** Returns the kernel's reply, or undefined if it has no such mapping or that is open. */
async function call(request: number, { uuid, dmName }: MappingRef, flags = 0): Promise<Buffer | undefined> {
  control ??= openSync('/dev/mapper/control', 'r+');
  const data = Buffer.alloc(SIZE);
  data.writeUInt32LE(4, FIELD.version);
  data.writeUInt32LE(SIZE, FIELD.dataSize);
  data.writeUInt32LE(SIZE, FIELD.dataStart);
  data.writeUInt32LE(flags, FIELD.flags);
  data.write(uuid, FIELD.uuid, 128, 'latin1');
  const { code } = await ioctl(control, request, data);
  if (code === undefined) return data;
  if (code === 'ENXIO' || (code === 'EBUSY' && request === DM_DEV_REMOVE)) return undefined;
  throw new Error(`device-mapper could not ${request === DM_DEV_REMOVE ? 'remove' : 'read'} ${dmName}: ${code}`);
}

/** Undefined once this uuid no longer names this device. */
async function openCount(mapping: MappingRef): Promise<number | undefined> {
  const status = await call(DM_DEV_STATUS, mapping);
  if (status && devnoOf(status.readBigUInt64LE(FIELD.dev)) === mapping.devno)
    return status.readInt32LE(FIELD.openCount);
  return undefined;
}

async function dmsetup(...args: string[]): Promise<void> {
  const { exitCode, output } = await run('dmsetup', ['--noudevsync', ...args]);
  if (exitCode !== 0) throw new Error(`dmsetup ${args.join(' ')}: ${output.trim()}`);
}

export const deviceMapper = {
  openCounts: (mappings) => Promise.all(mappings.map(async (mapping) => (await openCount(mapping)) ?? 0)),

  async removeMapping(mapping, deferred) {
    if ((await openCount(mapping)) !== undefined) await call(DM_DEV_REMOVE, mapping, deferred ? DM_DEFERRED_REMOVE : 0);
    const stays = linuxFiles.read(`/sys/block/${mapping.name}/dm/uuid`)?.trim() === mapping.uuid;
    if (!stays || deferred) await restoreNode(mapping.name);
    if (stays) return 'open';
    // udev removes its own links, but a node made without udev would lead to the next device with this number.
    const node = `/dev/mapper/${mapping.dmName}`;
    if (isNodeOf(node, mapping.devno)) rmSync(node, { force: true });
    return 'gone';
  },

  resumeMapping: ({ uuid }) => dmsetup('resume', '--uuid', uuid),

  async isolateMapping(mapping, newName) {
    const { dmName } = mapping;
    // wipe_table goes only by name, and an alias can pass to another volume.
    if ((await openCount(mapping)) === undefined) return;
    await dmsetup('wipe_table', '--noflush', '--nolockfs', '--force', '--', dmName);
    if (dmName !== newName) await dmsetup('rename', '--', dmName, newName);
  },
} satisfies Partial<Devices>;
