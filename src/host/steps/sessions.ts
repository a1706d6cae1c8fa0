// Logging out of iSCSI sessions that have no LUN left, and deleting their node records.
import { callPending, logoutFailed, osBrickBusy } from '../blockers.ts';
import { LATE, within } from '../deadline.ts';
import { lockWithin, type Step } from '../fence.ts';
import type { Held } from '../job.ts';
import type { Hold } from '../machine.ts';
import { type Session, Sysfs, targetKey } from '../sysfs.ts';
import type { IscsiTarget } from '../volume.ts';

/** No such session, and no such record. */
const ALREADY_GONE = [2, 21];
/** iscsiadm gives up on a logout after 15 s. */
const LOGOUT_MS = 20_000;

export function sessionsOf(sysfs: Sysfs, target: IscsiTarget): Session[] {
  return sysfs.sessions().filter((session) => targetKey(session) === targetKey(target));
}

export function isIdle(sysfs: Sysfs, target: IscsiTarget): boolean {
  return sessionsOf(sysfs, target).every(({ id }) => sysfs.occupancy(id) === 'empty');
}

/** os-brick logs in and scans under its lock, so under that lock an empty session is nobody's. */
export async function logOut(step: Step, targets: IscsiTarget[]): Promise<Held | undefined> {
  const { host } = step;
  const hold = await lockWithin(host, [host.osBrickLock], step.patienceMs, step.signal);
  if (!hold) return osBrickBusy(host.osBrickLock);
  try {
    const sysfs = new Sysfs(await host.machine.files());
    const idle = targets.filter((target) => isIdle(sysfs, target));
    const held = await within(LOGOUT_MS, leave(step, hold, idle, sysfs));
    return held === LATE ? callPending('iscsiadm') : held;
  } finally {
    await hold.release();
  }
}

async function leave(step: Step, hold: Hold, targets: IscsiTarget[], sysfs: Sysfs): Promise<Held | undefined> {
  const failures = await Promise.all(targets.map((target) => endSessions(step, hold, sessionsOf(sysfs, target))));
  // One at a time, since iscsiadm fails if any record is deleted while it reads them all.
  for (const [at, target] of targets.entries()) failures[at] ??= await deleteNodeRecord(step, hold, target);
  return failures.find(Boolean);
}

async function endSessions({ host, audit }: Step, hold: Hold, sessions: Session[]): Promise<Held | undefined> {
  for (const { id, portal, iqn } of sessions) {
    audit('log out', { portal, iqn, session: id });
    const { output } = await hold.act('iscsiadm', ['-m', 'session', '-r', id, '--logout']);
    const files = await host.machine.files();
    if (files.list('/sys/class/iscsi_session').includes(`session${id}`))
      return logoutFailed(`logging out of ${iqn} at ${portal} failed: ${output.trim()}`);
  }
  return undefined;
}

async function deleteNodeRecord({ audit }: Step, hold: Hold, { portal, iqn }: IscsiTarget): Promise<Held | undefined> {
  audit('delete node record', { portal, iqn });
  const { exitCode, output } = await hold.act('iscsiadm', ['-m', 'node', '-T', iqn, '-p', portal, '-o', 'delete']);
  // A host without iscsiadm has no record either.
  if (!exitCode || ALREADY_GONE.includes(exitCode)) return undefined;
  return logoutFailed(`deleting the node record of ${iqn} at ${portal} failed: ${output.trim()}`);
}
