// Where iscsid runs, and so which iscsiadm may talk to it. The two exchange raw structs with no version, and a request
// that is shorter than iscsid expects hangs it for good.
import { posix } from 'node:path';
import type { Files } from './machine.ts';
import { FIRST_PROCESS, findProgram, isSamePlace, rootOf, THIS_PROCESS } from './roots.ts';

const CAP_SYS_ADMIN = 1n << 21n;
const LISTENING_SOCKET = /^\S+ \S+ \S+ 00010000 \S+ \S+ +(\d+) @ISCSIADM_ABSTRACT_NAMESPACE$/m;

/** open-iscsi is built to keep its node records under one of these. */
export const DATABASE_ROOTS = ['/var/lib/iscsi', '/etc/iscsi'];

/** `on-demand` means that systemd holds its socket, and starts it at the first request. */
export type Iscsid = { state: 'running'; pid: string } | { state: 'on-demand' | 'stopped' };

export interface IscsiadmHome {
  /** The process among whose files iscsiadm is run. */
  pid: string;
  /** Its path there, if it is installed. */
  program?: string;
}

export function findIscsid(files: Files): Iscsid {
  const pid = files.list('/proc').find((name) => /^\d+$/.test(name) && isIscsid(files, name));
  if (pid) return { state: 'running', pid };
  return { state: systemdHoldsSocket(files) ? 'on-demand' : 'stopped' };
}

/**
 * Anyone can name a process iscsid, and a program among its files is about to be run as root. So it counts only if it
 * already has all of root's powers over this host, as the kernel requires of a real one.
 */
export function isIscsid(files: Files, pid: string): boolean {
  if (files.read(`/proc/${pid}/comm`) !== 'iscsid\n') return false;
  const status = files.read(`/proc/${pid}/status`) ?? '';
  const isRoot = /^Uid:(\s+0){4}$/m.test(status);
  // Root in an unprivileged container lacks this.
  const isAdmin = (BigInt(`0x${/^CapEff:\s+(\w+)/m.exec(status)?.[1] ?? 0}`) & CAP_SYS_ADMIN) !== 0n;
  if (!isRoot || !isAdmin) return false;
  // A link to a set-uid program gives root's process any name, but not any program.
  const program = posix.basename(files.link(`/proc/${pid}/exe`) ?? '');
  if (!/^iscsid( \(deleted\))?$/.test(program)) return false;
  const isHosts = (namespace: string): boolean =>
    files.link(`/proc/${pid}/ns/${namespace}`) === files.link(`/proc/${FIRST_PROCESS}/ns/${namespace}`);
  // Powers in another user namespace are none here, and iscsid's socket belongs to a network namespace.
  return isHosts('user') && isHosts('net');
}

function systemdHoldsSocket(files: Files): boolean {
  const [, inode] = LISTENING_SOCKET.exec(files.read('/proc/net/unix') ?? '') ?? [];
  if (!inode) return false;
  const descriptors = `/proc/${FIRST_PROCESS}/fd`;
  return files.list(descriptors).some((fd) => files.link(`${descriptors}/${fd}`) === `socket:[${inode}]`);
}

/**
 * An iscsid that is not running is taken to be the host's. One that systemd has sandboxed has the host's programs in a
 * namespace of its own, where the node records may be read-only, so the same programs are used outside it.
 */
export function iscsiadmHome(files: Files, iscsid: Iscsid): IscsiadmHome {
  const owner = iscsid.state === 'running' ? iscsid.pid : FIRST_PROCESS;
  const pid = [THIS_PROCESS, FIRST_PROCESS].find((other) => isSamePlace(files, other, owner, '/usr/sbin')) ?? owner;
  return { pid, program: findProgram(files, pid, 'iscsiadm') };
}

/** The directories in which that iscsiadm may have node records, as this process reaches them. */
export function nodeDatabases(files: Files): string[] {
  const { pid } = iscsiadmHome(files, findIscsid(files));
  return DATABASE_ROOTS.map((dir) => `${rootOf(pid)}${dir}/nodes`);
}
