// Logout: once the volume is gone, log out of its empty sessions, wait for multipathd, and write the tombstone.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Ended, REVIVED, type Result } from '../../../contract/job.ts';
import { footprintOf, isCutOff } from '../../topology/footprint.ts';
import { snapshotOf } from '../../topology/snapshot.ts';
import type { Sysfs } from '../../topology/sysfs.ts';
import { targetKey } from '../../transports/registry.ts';
import type { LoginTarget, OwedLogout } from '../../transports/transport.ts';
import { done } from '../blockers.ts';
import {
  catchAsBlocker,
  type Fenced,
  removeInstanceFromRecord,
  type Step,
  updatePin,
  withLostWrites,
} from '../fence.ts';
import { uniqueTargets } from '../identify.ts';
import { awaitMultipathd } from './await-multipathd.ts';
import { flush } from './flush.ts';
import { removePaths } from './remove-paths.ts';
import { describeOwed, isIdle, logOut, sessionsOf } from './sessions.ts';

/** How long this step itself keeps removing a volume that a rescan keeps bringing back. */
const REMOVE_AGAIN_MS = 5000;
const POLL_MS = 50;
/** After this many rounds, a LUN that still has no disk is taken to be another LUN, not this one coming back. */
const PROBING_ROUNDS = 3;

export async function logout(step: Step, volumes: Fenced[]): Promise<Result[]> {
  const sysfs = await removeRescanned(step, volumes);
  const gone = volumes.filter((volume) => !isBack(sysfs, volume));
  const loggingOut = gone.filter((volume) => idleTargets(sysfs, volume).length > 0);
  const idle = uniqueTargets(loggingOut.flatMap((volume) => idleTargets(sysfs, volume)));

  // multipathd catches up while the sessions close. A failure is thrown where its remark is awaited.
  const multipathdRemark = awaitMultipathd(step, removedWwids(gone));
  multipathdRemark.catch(() => undefined);
  const announced = new Set<Fenced>();
  const conclude = async (volume: Fenced, owed: OwedLogout[], owesLogout = false): Promise<Result> => {
    const { task, pin, hold } = volume;
    const remarks = owedRemarks(volume, owed);
    return catchAsBlocker(async () => {
      if (task.volume.encryptedLink) await hold.act('removeDanglingLink', task.volume.encryptedLink);
      // Nova need not wait for the rest: the locks keep a connect waiting, and a replay does it after a kill.
      const soFar = withLostWrites(volume, endingOf(step, sysfs, volume, remarks));
      if (!announced.has(volume)) await step.onGone?.(task, { ...soFar, wwid: pin.wwid });
      announced.add(volume);
      const ending = endingOf(step, sysfs, volume, [await multipathdRemark, ...remarks]);
      await markDetached(step, volume, owesLogout);
      return ending;
    });
  };

  let back: Fenced[] = [];
  const beforeNodeRecords = async (owed: OwedLogout[]): Promise<void> => {
    const after = await snapshot(step, loggingOut);
    back = loggingOut.filter((volume) => isBack(after, volume));
    const early = step.onGone ? gone.filter((volume) => !back.includes(volume)) : [];
    await Promise.all(early.map((volume) => conclude(volume, owed, loggingOut.includes(volume))));
  };
  const { held, owed } = idle.length > 0 ? await logOut(step, idle, beforeNodeRecords) : { held: undefined, owed: [] };
  return Promise.all(
    volumes.map((volume) => {
      if (!gone.includes(volume) || back.includes(volume)) return REVIVED;
      return held && loggingOut.includes(volume) ? held : conclude(volume, owed);
    }),
  );
}

/** Sessions are read first: a LUN that gets its disk in between is then seen by one check or the other. */
function snapshot({ host }: Step, volumes: Fenced[]): Promise<Sysfs> {
  return snapshotOf(host, (sysfs) => volumes.map((volume) => isProbing(sysfs, volume)));
}

function removedWwids(volumes: Fenced[]): Set<string> {
  const pins = volumes.map(({ pin }) => pin).filter(({ hadDevices }) => hadDevices);
  return new Set(pins.map(({ wwid }) => wwid).filter((wwid) => wwid !== undefined));
}

/**
 * A rescan can bring a volume back faster than the workflow moves from one step to the next. Such a volume is removed
 * again here, where the logout can follow at once. Returns the last snapshot.
 */
async function removeRescanned(step: Step, volumes: Fenced[]): Promise<Sysfs> {
  let sysfs = await snapshot(step, volumes);
  const until = Date.now() + REMOVE_AGAIN_MS;
  while (Date.now() < until) {
    const back = volumes.filter((volume) => volume.task.round > 0 && isBack(sysfs, volume));
    if (back.length === 0) break;
    await flush(step, back);
    const results = await removePaths(step, back);
    if (results.some(({ kind }) => kind !== 'passed')) await sleep(POLL_MS);
    sysfs = await snapshot(step, volumes);
  }
  return sysfs;
}

function idleTargets(sysfs: Sysfs, { pin }: Fenced): LoginTarget[] {
  return pin.finished && !pin.owesLogout ? [] : pin.targets.filter((target) => isIdle(sysfs, target));
}

function owedRemarks({ pin }: Fenced, owed: OwedLogout[]): string[] {
  const own = pin.targets.map(targetKey);
  return owed.filter(({ target }) => own.includes(targetKey(target))).map(describeOwed);
}

function isProbing(sysfs: Sysfs, { pin }: Fenced): boolean {
  const sessions = pin.targets.flatMap((target) => sessionsOf(sysfs, target));
  return sessions.map((session) => session.occupancy()).includes('probing');
}

function isBack(sysfs: Sysfs, volume: Fenced): boolean {
  const { pin, task } = volume;
  if (pin.wwid === undefined) return false;
  return (isProbing(sysfs, volume) && task.round < PROBING_ROUNDS) || !isCutOff(footprintOf(sysfs, pin.wwid, pin));
}

async function markDetached(step: Step, volume: Fenced, owesLogout: boolean): Promise<void> {
  const change = { finished: true, owesLogout: owesLogout || undefined };
  await Promise.all([removeInstanceFromRecord(step, volume.pin), updatePin(step, volume, change)]);
}

/** `sysfs` is the snapshot in which the volume was seen to be gone. */
function endingOf(step: Step, sysfs: Sysfs, { pin }: Fenced, remarks: (string | undefined)[]): Ended {
  const say = (...sentences: (string | undefined)[]): string =>
    [...sentences, pin.remark, ...remarks].filter(Boolean).join('; ');
  if (pin.quarantine) {
    const { writesLost, users } = pin.quarantine;
    const writes = writesLost ? 'unwritten data was lost' : 'no writes were lost';
    return done('quarantined', say(`it is cut off, and ${writes}`, users), writesLost);
  }
  if (!pin.hadDevices) return done('already-gone', say('this host has no device of it'));
  const map = pin.wwid && footprintOf(sysfs, pin.wwid, pin).map;
  if (map)
    return done(
      'quarantined',
      say(`${map.dmName} now returns I/O errors, and is removed when its last user closes it`),
    );
  return done('detached', say(`${pin.wwid} is gone from ${step.host.name}`));
}
