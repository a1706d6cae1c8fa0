// Flush: write data back, close unused layers top down, and remove the map. Under force, quarantine it.
import { setTimeout as sleep } from 'node:timers/promises';
import { PASSED, type Result } from '../../../contract/job.ts';
import type { Survey } from '../../topology/survey.ts';
import { addressesOf, type Mapping, Sysfs } from '../../topology/sysfs.ts';
import { addressKey } from '../../transports/registry.ts';
import { type DeviceAction, planFlush, quarantineOf } from '../actions.ts';
import { awaitsSharers } from '../blockers.ts';
import { isForced, type RemovalMode } from '../decide.ts';
import { type Fenced, type Step, updatePin } from '../fence.ts';
import { awaitedSharers, useOf } from '../use.ts';
import { forEachRemovable, perform } from './act.ts';
import { removeEncryptedLink, removeWwidLinks } from './links.ts';
import { sight, termsOf } from './surveys.ts';

/** How long a quarantine waits for its writes, in all. */
const WRITE_BACK_MS = 10_000;
/** How long probes get to close a map whose reads have been failed. */
const RELEASE_MS = 10_000;
const POLL_MS = 20;

export async function flush(step: Step, volumes: Fenced[]): Promise<Result[]> {
  const { handover } = step;
  const early = volumes.map(({ task }) => handover.takeSighting(task.subject));
  const fresh = sight(
    step,
    volumes.filter((_, at) => !early[at]),
  ).values();
  const sightings = early.map((sighting) => sighting ?? fresh.next().value);
  const surveys = await Promise.all(sightings.map((sighting) => sighting?.survey));
  return forEachRemovable(step, volumes, surveys, async (volume, seen, mode) => {
    const plan = planFlush(seen, mode);
    await recordOfflinedPaths(step, volume, seen, plan);
    await removeEncryptedLink(step, volume, seen);
    if (mode === 'quarantine') return quarantine(step, volume, seen);
    const result = await remove(step, volume, seen, mode);
    const sighting = sightings[volumes.indexOf(volume)];
    if (result.kind === 'passed' && isPlain(volume, seen)) handover.note(volume.task.subject, { sighting });
    return result;
  });
}

/** Nothing was on it or used it, and every path answered for it. Only then does its survey outlive the flush. */
function isPlain({ pin }: Fenced, seen: Survey): boolean {
  const allAnswered = Object.values(seen.verdicts).every((verdict) => verdict === 'ours');
  const bare = seen.layers.length === 0 && seen.reassignedPaths.length === 0 && useOf(seen) === 'none';
  return allAnswered && bare && !seen.quarantined && !pin.quarantine;
}

/** Remembers the dead paths that the plan sets offline, so that they can be restored if the volume stays. */
async function recordOfflinedPaths(step: Step, volume: Fenced, seen: Survey, plan: DeviceAction[]): Promise<void> {
  const disks = plan.filter((action) => action.do === 'offline').map(({ disk }) => disk);
  const dead = addressesOf(disks.filter(({ name }) => seen.verdicts[name] === 'dead')).map(addressKey);
  if (dead.length > 0) await updatePin(step, volume, { shut: [...new Set([...(volume.pin.shut ?? []), ...dead])] });
}

async function remove(step: Step, volume: Fenced, seen: Survey, mode: RemovalMode): Promise<Result> {
  for (const action of planFlush(seen, mode)) {
    const held = await perform(step, volume, action);
    if (!held) continue;
    // A write-back that is only slow gets a second, longer try before force discards the data.
    const cannotWriteBack = action.do === 'write back' && (volume.pin.writesLost || volume.task.tries > 0);
    if (!cannotWriteBack || !isForced(termsOf(step.job, volume.task, volume.pin))) return held;
    await updatePin(step, volume, { writesLost: true });
    return quarantine(step, volume, seen);
  }
  const awaited = awaitedSharers(seen);
  if (awaited.length > 0) return awaitsSharers(awaited);
  if (seen.map && mode === 'release') await untilGone(step, seen.map);
  if (seen.map && !seen.quarantined) await removeWwidLinks(step, volume, seen, [seen.map.name]);
  return PASSED;
}

async function untilGone({ host, signal }: Step, { name, uuid }: Mapping): Promise<void> {
  const isThere = async (): Promise<boolean> => new Sysfs(await host.machine.files()).mapping(name)?.uuid === uuid;
  const until = Date.now() + RELEASE_MS;
  while (Date.now() < until && (await isThere())) {
    await sleep(POLL_MS, undefined, { signal });
  }
}

async function quarantine(step: Step, volume: Fenced, seen: Survey): Promise<Result> {
  const plan = planFlush(seen, 'quarantine');
  const until = Date.now() + WRITE_BACK_MS;
  const note = quarantineOf(seen, plan);
  for (const action of plan) {
    if (action.do === 'write back') {
      const failed = await perform(step, volume, action, until - Date.now());
      if (failed) note.writesLost = true;
      continue;
    }
    if (action.do !== 'offline') await recordQuarantine();
    const held = await perform(step, volume, action, WRITE_BACK_MS);
    if (held) return held;
  }
  await recordQuarantine();
  return PASSED;

  // Stored before the map is isolated: afterwards, nothing on the host shows whether writes were lost.
  function recordQuarantine(): Promise<void> {
    const writesLost = note.writesLost || Boolean(volume.pin.writesLost || volume.pin.quarantine?.writesLost);
    return updatePin(step, volume, { quarantine: { ...note, writesLost } });
  }
}
