// Logging out of the targets whose sessions have no LUN left.

import type { Held } from '../../../contract/job.ts';
import { LATE, within } from '../../../util/deadline.ts';
import { OwedLogouts } from '../../state/owed-logouts.ts';
import { Sysfs } from '../../topology/sysfs.ts';
import { describeTarget, loginsOf, TRANSPORTS, targetKey } from '../../transports/registry.ts';
import type { HostSession, LoginTarget, LogoutResult, OwedLogout } from '../../transports/transport.ts';
import { callPending, logoutFailed, osBrickBusy } from '../blockers.ts';
import { lockWithin, type Step } from '../fence.ts';

type LogoutCaller = Pick<Step, 'host' | 'audit' | 'signal' | 'patienceMs'>;

export function sessionsOf(sysfs: Sysfs, target: LoginTarget): HostSession[] {
  return sysfs.sessions().filter((session) => targetKey(session.target) === targetKey(target));
}

export function isIdle(sysfs: Sysfs, target: LoginTarget): boolean {
  return sessionsOf(sysfs, target).every((session) => session.occupancy() === 'empty');
}

function isUsed(sysfs: Sysfs, target: LoginTarget): boolean {
  return sessionsOf(sysfs, target).some((session) => session.occupancy() === 'used');
}

/** os-brick logs in and scans under its lock, so under that lock no attach is about to use an empty session. */
export async function logOut(
  caller: LogoutCaller,
  targets: LoginTarget[],
): Promise<{ held?: Held; owed: OwedLogout[] }> {
  const { host, audit } = caller;
  const hold = await lockWithin(host, [host.osBrickLock], caller.patienceMs, caller.signal);
  if (!hold) return { held: osBrickBusy(host.osBrickLock), owed: [] };
  try {
    const sysfs = new Sysfs(await host.machine.files());
    const idle = targets.filter((target) => isIdle(sysfs, target));
    const results: LogoutResult[] = [];
    const disconnected: LoginTarget[] = [];
    for (const { logins } of TRANSPORTS) {
      if (!logins) continue;
      const own = idle.filter((target) => loginsOf(target) === logins);
      const disconnecting = logins.disconnect(
        { machine: host.machine, hold, audit },
        own.map((target) => ({ target, sessions: sessionsOf(sysfs, target) })),
      );
      const answers = await within(logins.disconnectMs, disconnecting);
      if (answers === LATE) return { held: callPending(logins.tool), owed: [] };
      results.push(...answers);
      disconnected.push(...own.filter((_, at) => answers[at]?.kind === 'done'));
    }

    const owedLogouts = new OwedLogouts(host.records);
    // A session that has a LUN again is logged out by that LUN's detach.
    const inUse = targets.filter((target) => isUsed(sysfs, target));
    for (const target of [...inUse, ...disconnected]) owedLogouts.remove(target);
    const owed = results.filter((result) => result.kind === 'owed');
    await Promise.all(owed.map(({ target }) => owedLogouts.add(target)));
    const failure = results.find((result) => result.kind === 'failed');
    return { held: failure && logoutFailed(failure.message), owed };
  } finally {
    await hold.release();
  }
}

export function describeOwed({ target, cause }: OwedLogout): string {
  return `the logout from ${describeTarget(target)} is left to the host worker, which keeps trying (${cause})`;
}
