// Logging out of the targets whose sessions have no LUN left.

import type { Held } from '../../../contract/job.ts';
import { LATE, within } from '../../../util/deadline.ts';
import { OwedLogouts } from '../../state/owed-logouts.ts';
import { snapshotOf } from '../../topology/snapshot.ts';
import type { Sysfs } from '../../topology/sysfs.ts';
import { describeTarget, loginsOf, targetKey } from '../../transports/registry.ts';
import type { HostSession, LoginTarget, LogoutContext, LogoutResult, OwedLogout } from '../../transports/transport.ts';
import { callPending, logoutFailed, osBrickBusy } from '../blockers.ts';
import { lockWithin, type Step } from '../fence.ts';

type LogoutCaller = Pick<Step, 'host' | 'audit' | 'signal' | 'patienceMs'>;

/** How the last call for a target has ended. */
interface Progress {
  target: LoginTarget;
  result: LogoutResult | typeof LATE;
}

export function sessionsOf(sysfs: Sysfs, target: LoginTarget): HostSession[] {
  return sysfs.sessions().filter((session) => targetKey(session.target) === targetKey(target));
}

export function isIdle(sysfs: Sysfs, target: LoginTarget): boolean {
  return sessionsOf(sysfs, target).every((session) => session.occupancy() === 'empty');
}

function isUsed(sysfs: Sysfs, target: LoginTarget): boolean {
  return sessionsOf(sysfs, target).some((session) => session.occupancy() === 'used');
}

/**
 * os-brick logs in and scans under its lock, so under that lock no attach is about to use an empty session.
 * `beforeNodeRecords` runs under it too, once no logout has failed.
 */
export async function logOut(
  caller: LogoutCaller,
  targets: LoginTarget[],
  beforeNodeRecords?: (owed: OwedLogout[]) => Promise<void>,
): Promise<{ held?: Held; owed: OwedLogout[] }> {
  const { host, audit } = caller;
  const hold = await lockWithin(host, [host.osBrickLock], caller.patienceMs, caller.signal);
  if (!hold) return { held: osBrickBusy(host.osBrickLock), owed: [] };
  try {
    const context = { machine: host.machine, hold, audit };
    const sysfs = await snapshotOf(host);
    const idle = targets.filter((target) => isIdle(sysfs, target));
    // A session that has a LUN again is logged out by that LUN's detach.
    const inUse = targets.filter((target) => isUsed(sysfs, target));
    const closing = idle.map(async (target): Promise<Progress> => {
      const logins = loginsOf(target);
      return { target, result: await within(logins.callMs, logins.logOut(context, sessionsOf(sysfs, target))) };
    });
    const progress = await Promise.all(closing);
    if (!blockerOf(progress)) await beforeNodeRecords?.(owedIn(progress));
    await deleteNodeRecords(context, progress);

    const owedLogouts = new OwedLogouts(host.records);
    const disconnected = progress.filter(isDone).map(({ target }) => target);
    for (const target of [...inUse, ...disconnected]) owedLogouts.remove(target);
    const owed = owedIn(progress);
    await Promise.all(owed.map(({ target }) => owedLogouts.add(target)));
    return { held: blockerOf(progress), owed };
  } finally {
    await hold.release();
  }
}

/** One at a time, since iscsiadm fails if any record is deleted while it reads them all. */
async function deleteNodeRecords(context: LogoutContext, progress: Progress[]): Promise<void> {
  for (const each of progress.filter(isDone)) {
    const { target } = each;
    const logins = loginsOf(target);
    // Every attach on the host waits meanwhile, so a program that has hung is not called again.
    if (progress.some(({ result }) => result === LATE)) each.result = LATE;
    else {
      const hung = owedIn(progress).find(({ timedOut }) => timedOut);
      each.result = hung ? { ...hung, target } : await within(logins.callMs, logins.forget(context, target));
    }
  }
}

function isDone({ result }: Progress): boolean {
  return result !== LATE && result.kind === 'done';
}

function owedIn(progress: Progress[]): OwedLogout[] {
  return progress.map(({ result }) => result).filter((result) => result !== LATE && result.kind === 'owed');
}

function blockerOf(progress: Progress[]): Held | undefined {
  for (const { target, result } of progress) {
    if (result === LATE) return callPending(loginsOf(target).tool);
    if (result.kind === 'failed') return logoutFailed(result.message);
  }
  return undefined;
}

export function describeOwed({ target, cause }: OwedLogout): string {
  return `the logout from ${describeTarget(target)} is left to the host worker, which keeps trying (${cause})`;
}
