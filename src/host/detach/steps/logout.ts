// Logout: with the volume seen to be gone, leave its empty sessions, wait for multipathd, and write the tombstone.
import { setTimeout as sleep } from 'node:timers/promises';
import { REVIVED, type Result } from '../../../contract/job.ts';
import type { Pin } from '../../state/record-formats.ts';
import { footprintOf, isCutOff } from '../../topology/footprint.ts';
import { Sysfs } from '../../topology/sysfs.ts';
import { targetKey } from '../../transports/registry.ts';
import { done } from '../blockers.ts';
import { type Fenced, guarded, leaveRecord, type Step, updatePin } from '../fence.ts';
import { uniqueTargets } from '../identify.ts';
import { awaitMultipathd } from './await-multipathd.ts';
import { flush } from './flush.ts';
import { removePaths } from './remove-paths.ts';
import { describeOwed, isIdle, logOut, sessionsOf } from './sessions.ts';

const CHASE_MS = 5000;
/** A LUN that never gets a disk is another LUN, not this one coming back. */
const PROBING_ROUNDS = 3;

export async function logout(step: Step, volumes: Fenced[]): Promise<Result[]> {
  const look = async (): Promise<Sysfs> => new Sysfs(await step.host.machine.files());
  let sysfs = await look();
  // A rescan that is quicker than the hop between two steps is chased here, where the logout can follow at once.
  for (const until = Date.now() + CHASE_MS; Date.now() < until; sysfs = await look()) {
    const back = volumes.filter((volume) => volume.task.round > 0 && isBack(sysfs, volume));
    if (back.length === 0) break;
    await flush(step, back);
    if ((await removePaths(step, back)).some(({ kind }) => kind !== 'passed')) await sleep(50);
  }
  let gone = volumes.filter((volume) => !isBack(sysfs, volume));

  const idleOf = ({ pin }: Fenced): Pin['targets'] =>
    pin.finished ? [] : pin.targets.filter((target) => isIdle(sysfs, target));
  const leaving = gone.filter((volume) => idleOf(volume).length > 0);
  const idle = uniqueTargets(leaving.flatMap(idleOf));
  const { held, owed } = idle.length > 0 ? await logOut(step, idle) : { held: undefined, owed: [] };
  const owedBy = ({ pin }: Fenced): string[] =>
    owed.filter(({ target }) => pin.targets.map(targetKey).includes(targetKey(target))).map(describeOwed);
  if (idle.length > 0) {
    sysfs = await look();
    gone = gone.filter((volume) => !leaving.includes(volume) || !isBack(sysfs, volume));
  }

  const finishing = new Set(held ? gone.filter((volume) => !leaving.includes(volume)) : gone);
  const remark = await awaitMultipathd(
    step,
    new Set([...finishing].flatMap(({ pin }) => (pin.hadDevices ? pin.wwid : []))),
  );
  return Promise.all(
    volumes.map((volume) => {
      if (finishing.has(volume)) return guarded(() => finish(step, volume, [remark, ...owedBy(volume)]));
      return held && gone.includes(volume) ? held : REVIVED;
    }),
  );
}

function isBack(sysfs: Sysfs, { pin, task }: Fenced): boolean {
  if (pin.wwid === undefined) return false;
  // Sessions are read first: a LUN that gets its disk in between is then seen by one check or the other.
  const sessions = pin.targets.flatMap((target) => sessionsOf(sysfs, target));
  const probing = sessions.filter((session) => session.occupancy() === 'probing').length > 0;
  return (probing && task.round < PROBING_ROUNDS) || !isCutOff(footprintOf(sysfs, pin.wwid, pin));
}

async function finish(step: Step, volume: Fenced, remarks: (string | undefined)[]): Promise<Result> {
  const { task, pin, hold } = volume;
  if (task.volume.encryptedLink) await hold.act('removeDanglingLink', task.volume.encryptedLink);
  await Promise.all([leaveRecord(step, pin), updatePin(step, volume, { finished: true })]);

  const say = (...sentences: (string | undefined)[]): string =>
    [...sentences, pin.remark, ...remarks].filter(Boolean).join('; ');
  if (pin.quarantine) {
    const { writesLost, users } = pin.quarantine;
    const writes = writesLost ? 'unwritten data was lost' : 'no writes were lost';
    return done('quarantined', say(`it is cut off, and ${writes}`, users), writesLost);
  }
  if (!pin.hadDevices) return done('already-gone', say('this host has no device of it'));
  const map = pin.wwid && footprintOf(new Sysfs(await step.host.machine.files()), pin.wwid, pin).map;
  if (map) return done('quarantined', say(`${map.dmName} leads nowhere, and goes at its last close`));
  return done('detached', say(`${pin.wwid} is gone from ${step.host.name}`));
}
