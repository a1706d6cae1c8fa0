// The messages for everything that blocks a detach or ends it early.

import type { Ended, Held } from '../../contract/job.ts';
import type { Blocker } from '../../contract/report.ts';
import { devicesOf, isClosable, isMdArray, mappingsOf } from '../topology/footprint.ts';
import { SWAP } from '../topology/host-disks.ts';
import type { DomainDisk } from '../topology/libvirt.ts';
import type { Survey } from '../topology/survey.ts';
import type { Disk, Mapping } from '../topology/sysfs.ts';
import { transportOf } from '../transports/registry.ts';
import type { PathVerdict } from '../transports/transport.ts';

const RETRYING = 'Retrying automatically';
const MAX_USERS_SHOWN = 5;

const held = (blocker: Blocker): Held => ({ kind: 'held', blocker });
const transient = (blocker: Blocker): Held => ({ kind: 'held', blocker, passing: true });
const refused = (blocker: Blocker): Ended => ({ kind: 'ended', ending: { state: 'refused', blocker } });
const forceCommand = (wwid: string): string => `unmoor force ${wwid} --reason "why"`;

export function superseded(message: string): Ended {
  return { kind: 'ended', ending: { state: 'superseded', message } };
}

export function done(outcome: string, message: string, writesLost?: boolean): Ended {
  return { kind: 'ended', ending: { state: 'done', outcome, message, writesLost } };
}

/** Names the volume's users. Empty if it has none. */
export function describeUse(survey: Survey): string {
  const label = (devno: string): string => {
    const device = devicesOf(survey).find((each) => each.devno === devno);
    if (!device) return devno;
    return 'dmName' in device ? `${device.name} (${device.dmName})` : device.name;
  };
  const named = survey.users.map((user) => {
    const device = label(user.devno);
    if (user.kind === 'process') return `${device} is open in ${user.command} (pid ${user.pid})`;
    if (user.kind === 'loop') return `${device} backs ${user.name}`;
    return `${device} is mounted at ${user.mountPoint}${user.pid === 1 ? '' : ` in the namespace of pid ${user.pid}`}`;
  });
  const swap = survey.hostMounts.includes(SWAP) ? ['it is in use as swap'] : [];
  const foreignHolders = survey.foreignHolders.map(({ name, dmName }) => `${name} (${dmName}) is built on it`);
  const unnamed = mappingsOf(survey)
    .filter(({ name, devno }) => survey.opens[name] && !survey.users.some((user) => user.devno === devno))
    .map(({ devno }) => `${label(devno)} is open in the kernel, or in a process that is opening or closing it`);
  const uses = [...new Set([...named, ...swap, ...foreignHolders, ...(swap.length > 0 ? [] : unnamed)])];
  const shown = uses.slice(0, MAX_USERS_SHOWN);
  if (uses.length > shown.length) shown.push(`and ${uses.length - shown.length} more`);
  return shown.join('; ');
}

function closeCommand(mapping: Mapping): string {
  return isMdArray(mapping) ? `mdadm --stop /dev/${mapping.name}` : `dmsetup remove ${mapping.dmName}`;
}

export function inUse(survey: Survey, mayForce: boolean): Held {
  const closing = survey.foreignHolders.filter(isClosable).map(closeCommand).join(' && ');
  const release = closing ? `Close what is built on it with "${closing}"` : 'Release it';
  const force = mayForce ? ` To cut its user off instead: ${forceCommand(survey.wwid)}` : '';
  return held({ code: 'in-use', message: describeUse(survey), next: `${release}. ${RETRYING}.${force}` });
}

export function awaitsSharers(wwids: string[]): Held {
  return held({
    code: 'in-use',
    message: `what is built on it also lies on ${wwids.join(', ')}, which has no usable path`,
    next: `${RETRYING} once that volume has been flushed. To see what blocks it: unmoor status`,
  });
}

export function guestRunning(survey: Survey, { instance, domain }: DomainDisk): Ended {
  return refused({
    code: 'guest-running',
    message: `instance ${instance} (domain ${domain}) is running with this disk: ${describeUse(survey)}`,
    next: `Detach the volume through Nova, or stop the guest first: openstack server stop ${instance}`,
  });
}

export function wwidClash(wwid: string, disks: Disk[], obstacle: 'one map' | 'no address'): Ended {
  const places = disks.map(({ name, address }) =>
    address ? `${name} on ${transportOf(address).describeExport(address)}` : name,
  );
  const joined = obstacle === 'one map' ? ', and multipath has joined them in one map' : '';
  const split = obstacle === 'one map' ? 'Stop their guests, remove the map with "multipath -f", and have' : 'Have';
  return refused({
    code: 'wwid-clash',
    message: `two volumes seem to have the WWID ${wwid}${joined}: ${places.join(', ')}`,
    next: `${split} the backend give each volume its own WWID. To detach one, give all of its targets: unmoor detach --connection-info FILE`,
  });
}

export function claimed(name: string): Held {
  return held({ code: 'in-use', message: `${name} has just been opened`, next: `${RETRYING} once it is closed.` });
}

export function noUsablePath(survey: Survey): Held {
  const words: Record<PathVerdict, string> = {
    foreign: 'now another volume',
    unmapped: 'unmapped',
    dead: 'down',
    'not-ready': 'not ready',
    unsure: 'not answering',
    ours: 'not in the map',
  };
  const paths = Object.entries(survey.verdicts).map(([name, verdict]) => `${name} is ${words[verdict]}`);
  const use = describeUse(survey);
  const queued = use ? `, and writes may be queued: ${use}` : '';
  return held({
    code: 'no-usable-path',
    message: `no usable path (${paths.join(', ') || 'the map has none'})${queued}`,
    next: `Restore a path. ${RETRYING}. To discard the unwritten data: ${forceCommand(survey.wwid)}`,
  });
}

export function otherInstance(wwid: string, users: string[]): Held {
  return held({
    code: 'other-instance',
    message: `it is in use by ${users.join(', ')}`,
    next: `Detach it from there through Nova. If that instance has left this host: unmoor detach INSTANCE --wwid ${wwid}`,
  });
}

export function pathUnsure(names: string[]): Held {
  return transient({
    code: 'path-unsure',
    message: `${names.join(', ')} neither answers nor has been failed by the kernel`,
    next: `${RETRYING} when the path recovers or times out.`,
  });
}

export function flushFailed(wwid: string, name: string, how: 'failed' | 'has not finished'): Held {
  return transient({
    code: 'flush-failed',
    message: `writing back ${name} ${how}`,
    next: `Check the paths and the kernel's log. ${RETRYING}. To discard the unwritten data: ${forceCommand(wwid)}`,
  });
}

export function callPending(what: string): Held {
  return transient({
    code: 'call-pending',
    message: `${what} has not finished`,
    next: `${RETRYING}. To list the tasks that are stuck in the kernel, run on the host: unmoor scan`,
  });
}

export function osBrickBusy(lock: string): Held {
  return transient({
    code: 'os-brick-busy',
    message: `an attach or detach by os-brick holds ${lock}`,
    next: `${RETRYING} when the lock is free. To see who holds it, run on the host: lslocks`,
  });
}

export function logoutFailed(message: string): Held {
  return transient({
    code: 'logout-failed',
    message,
    next: `${RETRYING}. Check that iscsid is running: systemctl status iscsid`,
  });
}

export function stepFailed(message: string): Held {
  return held({ code: 'step-failed', message, next: `Fix the cause. ${RETRYING}.` });
}

export function hostDisk(why: string): Ended {
  return refused({
    code: 'host-disk',
    message: `it belongs to the host itself: ${why}`,
    next: "Check the WWID: unmoor never removes the host's own disks. If a guest's disk is mounted there, unmount it.",
  });
}

export function stillExported(name: string): Ended {
  return refused({
    code: 'still-exported',
    message: `the target still serves it on ${name}, so it is not a leftover`,
    next: 'Unmap it on the array first, or remove it with "unmoor detach".',
  });
}

export function unidentified(message: string): Ended {
  return refused({
    code: 'unidentified',
    message,
    next: 'Name the volume with --wwid; "unmoor scan" and "multipath -ll" show the candidates.',
  });
}
