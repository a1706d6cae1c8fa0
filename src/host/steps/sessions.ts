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
    const results = await within(
      LOGOUT_MS,
      Promise.all(idle.map((target) => leave(step, hold, target, sessionsOf(sysfs, target)))),
    );
    return results === LATE ? callPending('iscsiadm') : results.find(Boolean);
  } finally {
    await hold.release();
  }
}

async function leave(
  { host, audit }: Step,
  hold: Hold,
  target: IscsiTarget,
  sessions: Session[],
): Promise<Held | undefined> {
  const { portal, iqn } = target;
  const failure = (what: string, output: string): Held =>
    logoutFailed(`${what} ${iqn} at ${portal} failed: ${output.trim()}`);
  for (const { id } of sessions) {
    audit('log out', { portal, iqn, session: id });
    const { output } = await hold.act('iscsiadm', ['-m', 'session', '-r', id, '--logout']);
    const files = await host.machine.files();
    if (files.list('/sys/class/iscsi_session').includes(`session${id}`)) return failure('logging out of', output);
  }
  audit('delete node record', { portal, iqn });
  const { exitCode, output } = await hold.act('iscsiadm', ['-m', 'node', '-T', iqn, '-p', portal, '-o', 'delete']);
  // A host without iscsiadm has no record either.
  return !exitCode || ALREADY_GONE.includes(exitCode) ? undefined : failure('deleting the node record of', output);
}
