// Flush: write data back, close unused layers top down, and remove the map. Under force, quarantine it.
import { setTimeout as sleep } from 'node:timers/promises';
import { PASSED, type Result } from '../../../contract/job.ts';
import type { Survey } from '../../topology/survey.ts';
import { type Mapping, Sysfs } from '../../topology/sysfs.ts';
import { addressKey } from '../../transports/registry.ts';
import { type DeviceAction, planFlush, quarantineOf } from '../actions.ts';
import { awaitsSharers } from '../blockers.ts';
import { isForced, type Manner } from '../decide.ts';
import { type Fenced, type Step, updatePin } from '../fence.ts';
import { awaitedSharers } from '../use.ts';
import { perform, whereAllowed } from './act.ts';
import { removeEncryptedLink, removeWwidLinks } from './links.ts';
import { termsOf } from './surveys.ts';

/** How long a quarantine waits for its writes, in all. */
const WRITE_BACK_MS = 10_000;
/** How long probes get to close a map whose reads have been failed. */
const RELEASE_MS = 10_000;
const POLL_MS = 20;

export function flush(step: Step, volumes: Fenced[]): Promise<Result[]> {
  return whereAllowed(step, volumes, async (volume, seen, manner) => {
    const plan = planFlush(seen, manner);
    await noteShutPaths(step, volume, seen, plan);
    await removeEncryptedLink(step, volume, seen);
    return manner === 'quarantine' ? quarantine(step, volume, seen) : remove(step, volume, seen, manner);
  });
}

/** One failed INQUIRY must not cost a path for good, should the volume stay after all. */
async function noteShutPaths(step: Step, volume: Fenced, seen: Survey, plan: DeviceAction[]): Promise<void> {
  const shut = plan.flatMap((action) => {
    const address = action.do === 'offline' && seen.verdicts[action.disk.name] === 'dead' && action.disk.address;
    return address ? addressKey(address) : [];
  });
  if (shut.length > 0) await updatePin(step, volume, { shut: [...new Set([...(volume.pin.shut ?? []), ...shut])] });
}

async function remove(step: Step, volume: Fenced, seen: Survey, manner: Manner): Promise<Result> {
  for (const action of planFlush(seen, manner)) {
    const held = await perform(step, volume, action);
    if (!held) continue;
    // A write-back that is only slow gets a second, patient try before force gives it up.
    const isHopeless = action.do === 'write back' && (volume.pin.writesLost || volume.task.tries > 0);
    if (!isHopeless || !isForced(termsOf(step.job, volume.task, volume.pin))) return held;
    await updatePin(step, volume, { writesLost: true });
    return quarantine(step, volume, seen);
  }
  const awaited = awaitedSharers(seen);
  if (awaited.length > 0) return awaitsSharers(awaited);
  if (seen.map && manner === 'release') await untilGone(step, seen.map);
  if (seen.map && !seen.quarantined) await removeWwidLinks(step, volume, seen, [seen.map.name]);
  return PASSED;
}

async function untilGone({ host, signal }: Step, { name, uuid }: Mapping): Promise<void> {
  const isThere = async (): Promise<boolean> => new Sysfs(await host.machine.files()).mapping(name)?.uuid === uuid;
  for (const until = Date.now() + RELEASE_MS; Date.now() < until && (await isThere()); ) {
    await sleep(POLL_MS, undefined, { signal });
  }
}

async function quarantine(step: Step, volume: Fenced, seen: Survey): Promise<Result> {
  const plan = planFlush(seen, 'quarantine');
  const until = Date.now() + WRITE_BACK_MS;
  const note = quarantineOf(seen, plan);
  for (const action of plan) {
    if (action.do === 'write back') {
      if (await perform(step, volume, action, until - Date.now())) note.writesLost = true;
      continue;
    }
    if (action.do !== 'offline') await keepNote();
    const held = await perform(step, volume, action, WRITE_BACK_MS);
    if (held) return held;
  }
  await keepNote();
  return PASSED;

  // Once the user is cut off, nothing on the host shows any longer whether writes were lost.
  function keepNote(): Promise<void> {
    const writesLost = note.writesLost || Boolean(volume.pin.writesLost || volume.pin.quarantine?.writesLost);
    return updatePin(step, volume, { quarantine: { ...note, writesLost } });
  }
}
