// What a scenario can do to a compute host and its array, and see of them, from outside the product.
// The lab's guest and the simulator both implement it. Devices go by their kernel names: sdc, dm-3.
import type { Address, IscsiTarget } from '../../../src/contract/volume.ts';

export type { Address };
export type IscsiPort = IscsiTarget & { transport: 'iscsi' };
export type Port = IscsiPort | { transport: 'fc'; wwpn: string };

/**
 * How multipath.conf treats a volume: a map named by its WWID, a map named mpathX, no map, a map named by another
 * `uid_attribute`, or a map without the ALUA handler, which takes no disk that lacks a page 0x83.
 */
export type Policy = 'multipath' | 'alias' | 'blacklisted' | 'by-wwn' | 'by-t10' | 'no-alua';

export interface Login {
  scan?: 'manual' | 'auto';
  sessionsPerPortal?: number;
  /** Find the portals by sendtargets. */
  discovery?: boolean;
}

export interface Observation {
  /** `wwid` is the one that sysfs has cached, and empty if it has none. */
  disks: { name: string; wwid: string; state: string }[];
  maps: { name: string; alias: string; uuid: string; slaves: string[]; suspended: boolean }[];
  /** md arrays. */
  arrays: { name: string; slaves: string[] }[];
  sessions: (IscsiTarget & { name: string })[];
  nodeRecords: IscsiTarget[];
}

export interface Use {
  release(): Promise<void>;
}

/** A process with a device open. It reads and writes the block that `Rig.stored` shows. */
export interface Opener extends Use {
  pid: number;
  command: string;
  /** Buffered: it stays dirty until somebody flushes it. */
  write(text: string): Promise<void>;
  /** `ok`, or the error's name. Waits for as long as the map queues. */
  fsync(): Promise<string>;
  /** Past the page cache. Gives the text, the error's name, or `EOF` from a deleted disk, which has no size. */
  read(): Promise<string>;
}

export interface ArraySide {
  /** A new IQN, on new portals or on those of `sharing`. */
  iscsiTarget(options?: { portals?: number; ipv6?: boolean; sharing?: IscsiPort[] }): Promise<IscsiPort[]>;
  /** The fabric's two target ports, which all scenarios share. */
  fcTarget(): Promise<Port[]>;
  /** Gives the new volume's WWID. With `wwid`, it is a recycled device: the same WWID, and blank. */
  createVolume(options?: { policy?: Policy; wwid?: string }): Promise<string>;
  /** Another volume with this WWID. Gives the name that stands for its WWID in the calls below. */
  createTwin(wwid: string): Promise<string>;
  map(wwid: string, addresses: Address[]): Promise<void>;
  /** From everywhere, unless `addresses` says where. */
  unmap(wwid: string, addresses?: Address[]): Promise<void>;
  /** The text in the volume's backing store. */
  stored(wwid: string): Promise<string>;
  /** Puts all the volume's ports in this ALUA state. */
  setAccess(wwid: string, state: 'active' | 'standby' | 'unavailable'): Promise<void>;
  /** Gives the volume a write cache, and reserves it for the nexus of this disk alone. */
  reserve(wwid: string, disk: string): Promise<void>;
  /** Drops the portals' packets. */
  cut(ports: IscsiPort[]): Promise<void>;
  restore(ports: IscsiPort[]): Promise<void>;
}

export interface Initiator {
  login(ports: IscsiPort[], options?: Login): Promise<void>;
  /** Scans just these LUNs, as os-brick does. With `wwid`, multipathd is first allowed to map that volume. */
  scanLuns(addresses: Address[], wwid?: string): Promise<void>;
  /** Scans so that the kernel reads no VPD page of the new disks, and gives their names. It disturbs other scans. */
  scanNameless(addresses: Address[], wwid?: string): Promise<string[]>;
  /** Has multipathd build the map from disks that are there already, as os-brick does. */
  adoptPaths(wwid: string): Promise<void>;
  /** Scans every LUN of these ports. */
  rescan(ports: Port[]): Promise<void>;
  /** Returns once udev has let go of these devices. */
  settle(devices: string[]): Promise<void>;
  setOffline(disk: string): Promise<void>;
  deleteDisks(disks: string[]): Promise<void>;
  /** Removes a map and its disks' by-id links, behind the product's back. */
  removeMap(map: string): Promise<void>;
  suspend(map: string): Promise<void>;
  /** `stopped` leaves the programs in place; `absent` takes them away too. */
  setMultipathd(state: 'running' | 'frozen' | 'stopped' | 'absent'): Promise<void>;
  /** The next attempt to delete a node record of this IQN exits 6. Gives a test of whether that has happened. */
  failNodeDelete(iqn: string): Promise<() => Promise<boolean>>;
  holdBrickLock(): Promise<Use>;
  addLocalDisk(): Promise<Use & { wwid: string }>;
}

export interface Users {
  /** `contained` puts the user in mount and pid namespaces of its own, with a private /dev. */
  open(device: string, options?: { contained?: boolean }): Promise<Opener>;
  /** Runs blkid on a map, over and over. */
  probeRepeatedly(map: string): Promise<Use>;
  /** Runs blkid on a map once, as udev does. Returns when it is stuck; releasing it waits for its end. */
  probeOnce(map: string): Promise<Use>;
  /** Sets the host up to mount something here. */
  declareMount(mountPoint: string, where: 'fstab' | 'unit'): Promise<Use>;
  mount(device: string, options?: { contained?: boolean; mountPoint?: string }): Promise<Use & { mountPoint: string }>;
  swapOn(device: string): Promise<Use>;
  /** Each of these three stacks a device on top, and gives its kernel name. */
  partition(device: string): Promise<string>;
  encrypt(device: string): Promise<string>;
  activateLvm(devices: string[]): Promise<string>;
  /** An md mirror. */
  assembleArray(devices: string[]): Promise<Use & { name: string }>;
  /** Puts a libvirt domain's XML where libvirt keeps it. Releasing it undefines the domain. */
  defineDomain(name: string, xml: string, state: 'running' | 'shut off'): Promise<Use>;
}

export interface Observer {
  observe(): Promise<Observation>;
  /** The paths that multipathd knows. */
  daemonPaths(): Promise<{ name: string; wwid: string }[]>;
  /** The commands of the tasks in uninterruptible sleep. */
  stuckTasks(): Promise<string[]>;
  /** The kernel names of every disk, map and session removed so far, in order. */
  removals(): Promise<string[]>;
}

export interface Rig extends ArraySide, Initiator, Users, Observer {
  /** A power cut. The host comes back with the sessions that still have node records, and all their LUNs. */
  reboot(): Promise<void>;
}

export const samePort = (a: Port | IscsiTarget, b: Port | IscsiTarget) => portName(a) === portName(b);
export const portName = (port: Port | IscsiTarget) => ('wwpn' in port ? port.wwpn : `${port.portal} ${port.iqn}`);
export const at = (ports: Port[], lun: number): Address[] => ports.map((port) => ({ ...port, lun }));
