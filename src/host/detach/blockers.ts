// Everything that holds a detach up or ends it early, in the operator's words.

import type { Ended, Held } from '../../contract/job.ts';
import type { Blocker } from '../../contract/report.ts';
import { devicesOf, isArray, isClosable, mappingsOf } from '../topology/footprint.ts';
import type { DomainDisk } from '../topology/libvirt.ts';
import type { Survey } from '../topology/survey.ts';
import type { Disk, Mapping } from '../topology/sysfs.ts';
import { transportOf } from '../transports/registry.ts';

const BY_ITSELF = 'The detach goes on by itself';

const held = (blocker: Blocker): Held => ({ kind: 'held', blocker });
const passing = (blocker: Blocker): Held => ({ kind: 'held', blocker, passing: true });
const refused = (blocker: Blocker): Ended => ({ kind: 'ended', ending: { state: 'refused', blocker } });
const forcing = (wwid: string): string => `unmoor force ${wwid} --reason "why"`;

export function superseded(message: string): Ended {
  return { kind: 'ended', ending: { state: 'superseded', message } };
}

export function done(outcome: string, message: string, writesLost?: boolean): Ended {
  return { kind: 'ended', ending: { state: 'done', outcome, message, writesLost } };
}

/** Who has the volume, by name. */
export function describeUse(survey: Survey): string {
  const label = (devno: string): string => {
    const device = devicesOf(survey).find((each) => each.devno === devno);
    return device && 'dmName' in device ? `${device.name} (${device.dmName})` : (device?.name ?? devno);
  };
  const named = survey.users.map((user) => {
    const device = label(user.devno);
    if (user.kind === 'process') return `${device} is open in ${user.command} (pid ${user.pid})`;
    if (user.kind === 'loop') return `${device} backs ${user.name}`;
    return `${device} is mounted at ${user.mountPoint}${user.pid === 1 ? '' : ` in the namespace of pid ${user.pid}`}`;
  });
  const swap = survey.hostMounts.includes('swap') ? ['it is in use as swap'] : [];
  const foreignHolders = survey.foreignHolders.map(({ name, dmName }) => `${name} (${dmName}) is built on it`);
  const unnamed = mappingsOf(survey)
    .filter(({ name, devno }) => survey.opens[name] && !survey.users.some((user) => user.devno === devno))
    .map(({ devno }) => `${label(devno)} is open in the kernel, or in a process that is opening or closing it`);
  const uses = [...new Set([...named, ...swap, ...foreignHolders, ...(swap.length > 0 ? [] : unnamed)])];
  return uses.slice(0, 5).join('; ') + (uses.length > 5 ? `; and ${uses.length - 5} more` : '');
}

function closeCommand(mapping: Mapping): string {
  return isArray(mapping) ? `mdadm --stop /dev/${mapping.name}` : `dmsetup remove ${mapping.dmName}`;
}

export function inUse(survey: Survey, mayForce: boolean): Held {
  const closing = survey.foreignHolders.filter(isClosable).map(closeCommand).join(' && ');
  const release = closing ? `Close what is built on it with "${closing}"` : 'Release it';
  const force = mayForce ? ` To cut its user off instead: ${forcing(survey.wwid)}` : '';
  return held({ code: 'in-use', message: describeUse(survey), next: `${release}. ${BY_ITSELF} then.${force}` });
}

export function awaitsSharers(wwids: string[]): Held {
  return held({
    code: 'in-use',
    message: `what is built on it also lies on ${wwids.join(', ')}, which has no usable path`,
    next: `${BY_ITSELF} once that volume's detach has. "unmoor status" shows what holds that up.`,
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
  return held({ code: 'in-use', message: `${name} has just been opened`, next: `${BY_ITSELF} once it is released.` });
}

export function noUsablePath(survey: Survey): Held {
  const words = {
    foreign: 'now another volume',
    unmapped: 'unmapped',
    dead: 'down',
    'not-ready': 'not ready',
    unsure: 'silent',
    ours: 'not in the map',
  };
  const paths = Object.entries(survey.verdicts).map(([name, verdict]) => `${name} is ${words[verdict]}`);
  const use = describeUse(survey);
  return held({
    code: 'no-usable-path',
    message: `no usable path (${paths.join(', ') || 'the map has none'})${use && `, and writes may be queued: ${use}`}`,
    next: `Restore a path. ${BY_ITSELF} then. To give up what is unwritten: ${forcing(survey.wwid)}`,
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
  return passing({
    code: 'path-unsure',
    message: `${names.join(', ')} neither answers nor has been failed by the kernel`,
    next: `${BY_ITSELF} when the path recovers or times out.`,
  });
}

export function flushFailed(wwid: string, name: string, how: 'failed' | 'has not finished'): Held {
  return passing({
    code: 'flush-failed',
    message: `writing back ${name} ${how}`,
    next: `Check the paths and the kernel's log. ${BY_ITSELF} when the data can be written. To give it up: ${forcing(wwid)}`,
  });
}

export function callPending(what: string): Held {
  return passing({
    code: 'call-pending',
    message: `${what} has not finished`,
    next: `${BY_ITSELF} when it has. "unmoor scan" lists tasks that are stuck in the kernel.`,
  });
}

export function osBrickBusy(lock: string): Held {
  return passing({
    code: 'os-brick-busy',
    message: `an attach or detach by os-brick holds ${lock}`,
    next: `${BY_ITSELF} when the lock is free. "lslocks" names its holder.`,
  });
}

export function logoutFailed(message: string): Held {
  return passing({
    code: 'logout-failed',
    message,
    next: 'It is tried again by itself. Check that iscsid is running.',
  });
}

export function stepFailed(message: string): Held {
  return held({ code: 'step-failed', message, next: `${BY_ITSELF} once the cause is mended.` });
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
    message: `the target still serves it on ${name}, so it is no leftover`,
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
