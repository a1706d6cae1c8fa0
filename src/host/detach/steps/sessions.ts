// Logging out of iSCSI sessions that have no LUN left, and deleting their node records.

import type { Held } from '../../../contract/job.ts';
import type { IscsiTarget } from '../../../contract/volume.ts';
import { LATE, within } from '../../../util/deadline.ts';
import { ALREADY_GONE, ISCSIADM_LATE, ISCSIADM_MS, TARGET_UNREACHABLE } from '../../machine/iscsiadm-codes.ts';
import type { Hold } from '../../machine/machine.ts';
import { OwedLogouts } from '../../state/owed-logouts.ts';
import { type IscsiSession, Sysfs, targetKey } from '../../topology/sysfs.ts';
import { callPending, logoutFailed, osBrickBusy } from '../blockers.ts';
import { lockWithin, type Step } from '../fence.ts';

/** Time for a logout and then a node record, each to its limit. */
const LEAVE_MS = 2 * ISCSIADM_MS + 5000;

type Caller = Pick<Step, 'host' | 'audit' | 'signal' | 'patienceMs'>;

/** A logout that waiting would not bring about. The volume is gone all the same, so it is left for later. */
export interface Owed {
  kind: 'owed';
  target: IscsiTarget;
  cause: string;
  iscsiadmHangs: boolean;
}

type Failure = Held | Owed;

export function sessionsOf(sysfs: Sysfs, target: IscsiTarget): IscsiSession[] {
  return sysfs.sessions().filter((session) => targetKey(session) === targetKey(target));
}

export function isIdle(sysfs: Sysfs, target: IscsiTarget): boolean {
  return sessionsOf(sysfs, target).every(({ id }) => sysfs.occupancy(id) === 'empty');
}

/** os-brick logs in and scans under its lock, so under that lock an empty session is nobody's. */
export async function logOut(caller: Caller, targets: IscsiTarget[]): Promise<{ held?: Held; owed: Owed[] }> {
  const { host } = caller;
  const hold = await lockWithin(host, [host.osBrickLock], caller.patienceMs, caller.signal);
  if (!hold) return { held: osBrickBusy(host.osBrickLock), owed: [] };
  try {
    const sysfs = new Sysfs(await host.machine.files());
    const idle = targets.filter((target) => isIdle(sysfs, target));
    const failures = await within(LEAVE_MS, leave(caller, hold, idle, sysfs));
    if (failures === LATE) return { held: callPending('iscsiadm'), owed: [] };

    const ledger = new OwedLogouts(host.records);
    // A session that has a LUN again is logged out by that LUN's detach.
    const inUse = targets.filter((target) =>
      sessionsOf(sysfs, target).some(({ id }) => sysfs.occupancy(id) === 'used'),
    );
    for (const target of [...inUse, ...idle.filter((_, at) => !failures[at])]) ledger.settle(target);
    const owed = failures.filter((failure) => failure?.kind === 'owed');
    await Promise.all(owed.map(({ target }) => ledger.add(target)));
    return { held: failures.find((failure) => failure?.kind === 'held'), owed };
  } finally {
    await hold.release();
  }
}

export function describeOwed({ target, cause }: Owed): string {
  return `the logout from ${target.iqn} at ${target.portal} is left to the host worker, which keeps trying (${cause})`;
}

/** What went wrong for each target, in order. */
async function leave(
  caller: Caller,
  hold: Hold,
  targets: IscsiTarget[],
  sysfs: Sysfs,
): Promise<(Failure | undefined)[]> {
  const failures = await Promise.all(targets.map((target) => endSessions(caller, hold, sessionsOf(sysfs, target))));
  // One at a time, since iscsiadm fails if any record is deleted while it reads them all.
  for (const [at, target] of targets.entries()) {
    // Every attach on the host waits meanwhile, so an iscsiadm that hangs is not called again.
    const hung = failures.find((failure) => failure?.kind === 'owed' && failure.iscsiadmHangs);
    failures[at] ??= hung?.kind === 'owed' ? { ...hung, target } : await deleteNodeRecord(caller, hold, target);
  }
  return failures;
}

async function endSessions(
  { host, audit }: Caller,
  hold: Hold,
  sessions: IscsiSession[],
): Promise<Failure | undefined> {
  for (const { id, portal, iqn } of sessions) {
    audit('log out', { portal, iqn, session: id });
    const { exitCode = 0, output } = await hold.act('iscsiadm', ['-m', 'session', '-r', id, '--logout']);
    const files = await host.machine.files();
    if (!files.list('/sys/class/iscsi_session').includes(`session${id}`)) continue;
    const state = files.read(`/sys/class/iscsi_session/session${id}/state`)?.trim();
    const iscsiadmHangs = exitCode === ISCSIADM_LATE;
    // iscsid refuses to log out of a session that it is trying to reconnect.
    if (iscsiadmHangs || TARGET_UNREACHABLE.includes(exitCode) || state !== 'LOGGED_IN') {
      return { kind: 'owed', target: { portal, iqn }, cause: oneLine(output) || `it is ${state}`, iscsiadmHangs };
    }
    return logoutFailed(`logging out of ${iqn} at ${portal} failed: ${output.trim()}`);
  }
  return undefined;
}

async function deleteNodeRecord({ audit }: Caller, hold: Hold, target: IscsiTarget): Promise<Failure | undefined> {
  const { portal, iqn } = target;
  audit('delete node record', { portal, iqn });
  const { exitCode, output } = await hold.act('iscsiadm', ['-m', 'node', '-T', iqn, '-p', portal, '-o', 'delete']);
  // A host without iscsiadm has no record either.
  if (!exitCode || ALREADY_GONE.includes(exitCode)) return undefined;
  if (exitCode === ISCSIADM_LATE) return { kind: 'owed', target, cause: output, iscsiadmHangs: true };
  return logoutFailed(`deleting the node record of ${iqn} at ${portal} failed: ${output.trim()}`);
}

function oneLine(output: string): string {
  return output.trim().replaceAll('\n', ' ');
}
