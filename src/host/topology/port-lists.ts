// The ports that a disk's logical unit says it has. An array that numbers its ports as a whole gives two volumes with
// one WWID different port numbers, just as it gives two ports of one volume. Only these lists tell the cases apart.
import { LATE } from '../../util/deadline.ts';
import type { Host } from '../host.ts';
import { transportOf } from '../transports/registry.ts';
import type { Disk } from './sysfs.ts';

export interface PortLists {
  /** By disk name. A unit that keeps no list has `undefined`, and a disk that gave no answer has no entry. */
  answers: Map<string, number[] | undefined>;
  /** The disks that may still answer. */
  late: string[];
}

export async function askForPorts({ machine }: Host, disks: Disk[], patienceMs: number): Promise<PortLists> {
  const lists: PortLists = { answers: new Map(), late: [] };
  const ask = async (disk: Disk): Promise<void> => {
    if (!disk.address) return;
    const reply = await transportOf(disk.address).listPorts(machine, disk, patienceMs);
    if (reply === LATE) lists.late.push(disk.name);
    else if (reply.kind === 'listed') lists.answers.set(disk.name, reply.ports);
    else if (reply.kind === 'no-list') lists.answers.set(disk.name, undefined);
  };
  await Promise.all(disks.map(ask));
  return lists;
}

/** Whether the disk has answered, and its answer leaves room for one of these ports to be its unit's. */
export function mayHaveAnyOf({ answers }: PortLists, { name }: Disk, ports: number[]): boolean {
  return answers.has(name) && (answers.get(name)?.some((port) => ports.includes(port)) ?? true);
}

/** Whether one of these disks has a list that leaves out one of these ports. */
export function anyLacks({ answers }: PortLists, disks: Disk[], ports: number[]): boolean {
  const lists = disks.map(({ name }) => answers.get(name));
  return lists.some((list) => list !== undefined && ports.some((port) => !list.includes(port)));
}
