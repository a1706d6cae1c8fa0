// Logout: once the volume is gone, log out of its empty sessions, wait for multipathd, and write the tombstone.
import { setTimeout as sleep } from 'node:timers/promises';
import { REVIVED, type Result } from '../../../contract/job.ts';
import { footprintOf, isCutOff } from '../../topology/footprint.ts';
import { Sysfs } from '../../topology/sysfs.ts';
import { targetKey } from '../../transports/registry.ts';
import type { LoginTarget, OwedLogout } from '../../transports/transport.ts';
import { done } from '../blockers.ts';
import { catchAsBlocker, type Fenced, removeInstanceFromRecord, type Step, updatePin } from '../fence.ts';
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
  let gone = volumes.filter((volume) => !isBack(sysfs, volume));

  const loggingOut = gone.filter((volume) => idleTargets(sysfs, volume).length > 0);
  const idle = uniqueTargets(loggingOut.flatMap((volume) => idleTargets(sysfs, volume)));
  const { held, owed } = idle.length > 0 ? await logOut(step, idle) : { held: undefined, owed: [] };
  if (idle.length > 0) {
    const after = await snapshot(step);
    gone = gone.filter((volume) => !loggingOut.includes(volume) || !isBack(after, volume));
  }

  const finishing = held ? gone.filter((volume) => !loggingOut.includes(volume)) : gone;
  const removedWwids = finishing
    .filter(({ pin }) => pin.hadDevices)
    .map(({ pin }) => pin.wwid)
    .filter((wwid) => wwid !== undefined);
  const remark = await awaitMultipathd(step, new Set(removedWwids));
  return Promise.all(
    volumes.map((volume) => {
      if (finishing.includes(volume))
        return catchAsBlocker(() => finish(step, volume, [remark, ...owedRemarks(volume, owed)]));
      return held && gone.includes(volume) ? held : REVIVED;
    }),
  );
}

async function snapshot({ host }: Step): Promise<Sysfs> {
  return new Sysfs(await host.machine.files());
}

/**
 * A rescan can bring a volume back faster than the workflow moves from one step to the next. Such a volume is removed
 * again here, where the logout can follow at once. Returns the last snapshot.
 */
async function removeRescanned(step: Step, volumes: Fenced[]): Promise<Sysfs> {
  let sysfs = await snapshot(step);
  const until = Date.now() + REMOVE_AGAIN_MS;
  while (Date.now() < until) {
    const back = volumes.filter((volume) => volume.task.round > 0 && isBack(sysfs, volume));
    if (back.length === 0) break;
    await flush(step, back);
    const results = await removePaths(step, back);
    if (results.some(({ kind }) => kind !== 'passed')) await sleep(POLL_MS);
    sysfs = await snapshot(step);
  }
  return sysfs;
}

function idleTargets(sysfs: Sysfs, { pin }: Fenced): LoginTarget[] {
  return pin.finished ? [] : pin.targets.filter((target) => isIdle(sysfs, target));
}

function owedRemarks({ pin }: Fenced, owed: OwedLogout[]): string[] {
  const own = pin.targets.map(targetKey);
  return owed.filter(({ target }) => own.includes(targetKey(target))).map(describeOwed);
}

function isBack(sysfs: Sysfs, { pin, task }: Fenced): boolean {
  if (pin.wwid === undefined) return false;
  // Sessions are read first: a LUN that gets its disk in between is then seen by one check or the other.
  const sessions = pin.targets.flatMap((target) => sessionsOf(sysfs, target));
  const probing = sessions.map((session) => session.occupancy()).includes('probing');
  return (probing && task.round < PROBING_ROUNDS) || !isCutOff(footprintOf(sysfs, pin.wwid, pin));
}

async function finish(step: Step, volume: Fenced, remarks: (string | undefined)[]): Promise<Result> {
  const { task, pin, hold } = volume;
  if (task.volume.encryptedLink) await hold.act('removeDanglingLink', task.volume.encryptedLink);
  await Promise.all([removeInstanceFromRecord(step, pin), updatePin(step, volume, { finished: true })]);

  const say = (...sentences: (string | undefined)[]): string =>
    [...sentences, pin.remark, ...remarks].filter(Boolean).join('; ');
  if (pin.quarantine) {
    const { writesLost, users } = pin.quarantine;
    const writes = writesLost ? 'unwritten data was lost' : 'no writes were lost';
    return done('quarantined', say(`it is cut off, and ${writes}`, users), writesLost);
  }
  if (!pin.hadDevices) return done('already-gone', say('this host has no device of it'));
  const map = pin.wwid && footprintOf(await snapshot(step), pin.wwid, pin).map;
  if (map)
    return done(
      'quarantined',
      say(`${map.dmName} now returns I/O errors, and is removed when its last user closes it`),
    );
  return done('detached', say(`${pin.wwid} is gone from ${step.host.name}`));
}
