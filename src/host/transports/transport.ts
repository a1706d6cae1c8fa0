// What a detach needs from a storage transport. To add one, implement `Transport` and list it in registry.ts.
import type { Address, IscsiTarget } from '../../contract/volume.ts';
import type { LATE } from '../../util/deadline.ts';
import type { Audit } from '../../util/log.ts';
import type { DiskRef, Files, Hold, Machine, PortList } from '../machine/machine.ts';

/** One path to a volume, with the kernel's state for it. */
export interface PathDevice extends DiskRef {
  state: string;
}

export type PathVerdict =
  /** The target answered with this volume's identity. */
  | 'ours'
  /** The target answered with this volume's identity, but serves no I/O through this port for now. */
  | 'not-ready'
  /** The target answered with another volume's identity. */
  | 'foreign'
  /** The target said that there is no such LUN. */
  | 'unmapped'
  /** The kernel has failed the path, or the answer identifies no volume. */
  | 'dead'
  /** The target has not answered, and the kernel has not failed the path yet. */
  | 'unsure';

export interface PathRemoval {
  /** Write back the path's dirty pages first, and keep the path if that fails. */
  writeBack: boolean;
  /** Remove it even if something holds it exclusively. */
  claimed: boolean;
}

/** The calls on a single path. They depend on the command set, so transports can share them. */
export interface PathCommands {
  /** Whether a block device with this kernel name could be a path. A local disk can have such a name too. */
  isPathName(name: string): boolean;
  /** Asks the target whether the path still leads to this volume. No answer within `patienceMs` is `unsure`. */
  probe(machine: Machine, path: PathDevice, wwid: string, patienceMs: number): Promise<PathVerdict>;
  /** Asks the target for the identity page of a path for which the kernel has none. */
  readIdentity(machine: Machine, path: PathDevice, patienceMs: number): Promise<string | typeof LATE | undefined>;
  /** Asks the target which ports the path's volume has. */
  listPorts(machine: Machine, path: PathDevice, patienceMs: number): Promise<PortList | typeof LATE>;
  setPathState(hold: Hold, path: DiskRef, state: 'offline' | 'running'): Promise<void>;
  removePath(hold: Hold, path: DiskRef, options: PathRemoval): Promise<'gone' | 'claimed' | 'unflushed'>;
}

export interface Transport<Own extends Address = Address> extends PathCommands {
  view(files: Files): TransportView<Own>;

  // Pins store these three keys, so their spelling must not change.
  /** Identifies one LUN through one port. */
  addressKey(address: Own): string;
  /** Identifies one LUN of one target, through any of that target's ports. */
  exportKey(address: Own): string;
  /** Identifies a LUN number on every port. Only for a transport whose host also finds ports that Cinder did not name. */
  fabricKey?(address: Own): string;

  /** The port and LUN, for messages. */
  describePath(address: Own): string;
  /** The target and LUN, for messages. */
  describeExport(address: Own): string;

  /** Absent if the host has no connection of its own to close. */
  logins?: Logins<Own>;
}

/** One transport's part of a sysfs snapshot. It reads on demand, and no file twice. */
export interface TransportView<Own extends Address = Address> {
  /** `place` is a block device's link in /sys/block. Undefined if the device is not on this transport. */
  addressAt(place: string): Own | undefined;
  /** A request's address, spelled as this host's devices would have it. */
  resolve(address: Own): Promise<Own[]>;
  sessions(): HostSession[];
}

/** What the host logs in to. Pins and owed logouts store it in this form. */
export type LoginTarget = IscsiTarget;

/** One of the host's connections to a target. */
export interface HostSession {
  id: string;
  /** The kernel's name for it. */
  name: string;
  target: LoginTarget;
  state: string;
  /** `probing` means that it has LUNs, none of which has a disk yet. */
  occupancy(): 'empty' | 'probing' | 'used';
}

/** A logout that can't succeed until the target or the host's daemon is back. The host worker retries it later. */
export interface OwedLogout {
  kind: 'owed';
  target: LoginTarget;
  cause: string;
  /** The program itself hung, and was killed. */
  timedOut?: boolean;
}

export type LogoutResult = { kind: 'done' } | { kind: 'failed'; message: string } | OwedLogout;

export interface LogoutContext {
  machine: Machine;
  /** os-brick's connect lock. */
  hold: Hold;
  audit: Audit;
}

/** Closing the connections that a detach leaves empty. */
export interface Logins<Own extends Address = Address> {
  targetOf(address: Own): LoginTarget;
  targetKey(target: LoginTarget): string;
  describeTarget(target: LoginTarget): string;
  /** Closes a target's sessions, all empty, of which there may be none. `done` means that they were seen to be gone. */
  logOut(context: LogoutContext, sessions: HostSession[]): Promise<LogoutResult>;
  /** Deletes the node record by which the host would log in again. */
  forget(context: LogoutContext, target: LoginTarget): Promise<LogoutResult>;
  /** The longest that either should take. */
  callMs: number;
  /** The program that they run, for messages. */
  tool: string;
  /** The command with which an operator closes this session. */
  logoutCommand(session: HostSession): string;
  /** The targets that the host rescans unasked, which brings detached volumes back. */
  autoScans(files: Files): { target: string; cause: string; remedy: string }[];
}
