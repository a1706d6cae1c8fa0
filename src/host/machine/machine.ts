// The one interface between unmoor's host code and a kernel, real or simulated.

/** sysfs, procfs and libvirt's files. What does not exist is `undefined` or empty; any other failure throws. */
export interface Files {
  /** Decoded as Latin-1, so that binary attributes survive. */
  read(path: string): string | undefined;
  list(path: string): string[];
  link(path: string): string | undefined;
}

/** A block device. Its name and number get reused, so one is good only for the step that found it. */
export interface BlockDevice {
  /** The kernel's name: `sdb`, `sdb1`, `dm-3`. */
  name: string;
  /** `major:minor` */
  devno: string;
}

export interface MappingRef extends BlockDevice {
  dmName: string;
  uuid: string;
}

/** An md array is not device-mapper's, and is given a uuid in the same style. */
export const MD_UUID = 'MD-';

export interface DiskRef extends BlockDevice {
  /** The kernel's copy of VPD page 0x83. An action leaves the disk alone if this has changed. */
  page83: string;
  /** Its link in /sys/block, which ends in its SCSI address. That is all that tells two disks with no page apart. */
  place: string;
}

export type Inquiry =
  /** A unit that is not `ready` identifies itself but serves no I/O, as through a port in ALUA standby. */
  { kind: 'answered'; page83: string; ready: boolean } | { kind: 'unmapped' } | { kind: 'unreachable' };

/** The relative numbers of the ports through which a logical unit can be reached. */
export type PortList = { kind: 'listed'; ports: number[] } | { kind: 'no-list' } | { kind: 'unreachable' };

export type User = { devno: string } & (
  | { kind: 'process'; pid: number; command: string; readOnly: boolean; procLink: string }
  | { kind: 'mount'; pid: number; mountPoint: string }
  | { kind: 'loop'; name: string }
);

export interface CommandResult {
  /** Undefined if the program is not installed, or was stopped for taking too long. */
  exitCode?: number;
  output: string;
}

/** Calls that remove nothing. Any of them may block for ever; an identical call joins the one in flight. */
export interface Probes {
  /** Asks the target itself which volume is behind this disk. */
  inquire(disk: BlockDevice): Promise<Inquiry>;
  /** Asks the volume behind this disk which ports it has. */
  listPorts(disk: BlockDevice): Promise<PortList>;
  /** Open counts in the order given; 0 for a mapping that has gone, and for an md array, which shows none. */
  openCounts(mappings: MappingRef[]): Promise<number[]>;
  /** Reads every process's descriptors now, for a call of `users` that follows within a second. */
  beginSearch(search: string): Promise<void>;
  /** Openers in any namespace. `thorough` adds mounts, memory maps and loop devices. */
  users(devices: BlockDevice[], thorough: boolean, search?: string): Promise<User[]>;
  /**
   * Whether everything dirty reached the target. A clean device sees no I/O, unless `thorough`, which adds a mounted
   * file system and the target's own cache.
   */
  writeBack(device: BlockDevice, thorough: boolean): Promise<boolean>;
  /** multipathd's raw reply, or null if its socket can't be reached. */
  multipathd(command: string): Promise<string | null>;
  multipathdCli(command: string): Promise<CommandResult>;
}

/** Calls that change the host. Each keeps its lock until it returns, however long its caller waited. */
export interface Actions {
  /** The kernel refuses while it is open; `deferred` then removes it at the last close, unless it is an md array. */
  removeMapping(mapping: MappingRef, deferred: boolean): Promise<'gone' | 'open'>;
  resumeMapping(mapping: MappingRef): Promise<void>;
  /** Swaps in the error target, without flushing, and renames the mapping. */
  isolateMapping(mapping: MappingRef, newName: string): Promise<void>;
  setDiskState(disk: DiskRef, state: 'offline' | 'running'): Promise<void>;
  /** Unless `claimed` is allowed, holds the disk exclusively throughout, so that no map or mount can be on it. */
  deleteDisk(
    disk: DiskRef,
    options: { writeBack: boolean; claimed: boolean },
  ): Promise<'gone' | 'claimed' | 'unflushed'>;
  iscsiadm(args: string[]): Promise<CommandResult>;
  /** Only if its target is missing: its name may have passed to another volume. */
  removeDanglingLink(path: string): Promise<void>;
  /** Only if it still has this target. */
  removeLink(path: string, target: string): Promise<void>;
}

export type Devices = Probes & Actions;

export type DeviceCall<Calls extends Probes | Actions> = <Name extends keyof Calls & keyof Devices>(
  name: Name,
  ...args: Parameters<Devices[Name]>
) => Promise<Awaited<ReturnType<Devices[Name]>>>;

/** File locks that are held. */
export interface Hold {
  act: DeviceCall<Actions>;
  /** The locks go once every action under them has returned. */
  release(): Promise<void>;
}

export interface Machine {
  files(): Promise<Files>;
  probe: DeviceCall<Probes>;
  /** Takes all of these fcntl locks, or none. */
  tryLock(paths: string[]): Promise<Hold | undefined>;
  close(): void;
}
