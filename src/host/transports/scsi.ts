// What iSCSI and Fibre Channel share: a path is an sd device, which is probed by INQUIRY and removed through sysfs.
import { LATE, within } from '../../util/deadline.ts';
import type { BlockDevice, DiskRef, Inquiry, Machine } from '../machine/machine.ts';
import type { PathCommands, PathDevice, PathVerdict } from './transport.ts';
import { presenceOf, wwidsOf } from './vpd.ts';

export const scsiCommands: PathCommands = {
  isPathName: (name) => name.startsWith('sd'),

  probe: async (machine, path, wwid, patienceMs) => verdictOn(wwid, await inquire(machine, path, patienceMs)),

  async readIdentity(machine, path, patienceMs) {
    const inquiry = await inquire(machine, path, patienceMs);
    if (inquiry === LATE) return LATE;
    if (inquiry.kind !== 'answered') return undefined;
    return presenceOf(inquiry.page83) === 'connected' ? inquiry.page83 : undefined;
  },

  listPorts: (machine, path, patienceMs) => ask(path, patienceMs, (disk) => machine.probe('listPorts', disk)),

  setPathState: (hold, path, state) => hold.act('setDiskState', diskRefOf(path), state),

  removePath: (hold, path, options) => hold.act('deleteDisk', diskRefOf(path), options),
};

/** Splits a disk's link in /sys/block into the session or remote port that it is under, and its LUN. */
export function parsePlace(place: string): { parent: string; lun: number } | undefined {
  const [, parent, lun] = /\/([^/]+)\/target[\d:]+\/\d+:\d+:\d+:(\d+)\//.exec(place) ?? [];
  return parent === undefined ? undefined : { parent, lun: Number(lun) };
}

function diskRefOf({ name, devno, page83, place }: DiskRef): DiskRef {
  return { name, devno, page83, place };
}

/** Sends no I/O down a path that the kernel has blocked or set offline. */
async function ask<Reply>(
  { name, devno, state }: PathDevice,
  patienceMs: number,
  send: (disk: BlockDevice) => Promise<Reply>,
): Promise<Reply | { kind: 'unreachable' } | typeof LATE> {
  if (state.includes('offline')) return { kind: 'unreachable' };
  if (state !== 'running') return LATE;
  return within(patienceMs, send({ name, devno }));
}

function inquire(machine: Machine, path: PathDevice, patienceMs: number): Promise<Inquiry | typeof LATE> {
  return ask(path, patienceMs, (disk) => machine.probe('inquire', disk));
}

function verdictOn(wwid: string, inquiry: Inquiry | typeof LATE): PathVerdict {
  if (inquiry === LATE) return 'unsure';
  if (inquiry.kind === 'unmapped') return 'unmapped';
  if (inquiry.kind !== 'answered') return 'dead';
  const live = wwidsOf(inquiry.page83);
  const presence = presenceOf(inquiry.page83);
  // Some arrays answer "not connected" for a LUN that does not exist. So does a port in the ALUA state "unavailable",
  // but that one still names the volume.
  if (presence === 'not-connected' && live.includes(wwid)) return 'dead';
  if (presence !== 'connected') return 'unmapped';
  if (live.length === 0) return 'dead';
  if (!live.includes(wwid)) return 'foreign';
  return inquiry.ready ? 'ours' : 'not-ready';
}
