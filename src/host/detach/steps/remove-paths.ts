// Remove paths: delete the volume's disks, all at once, provided that nothing has been built on them again.

import { isDeepStrictEqual } from 'node:util';
import { type Held, PASSED, REVIVED, type Result } from '../../../contract/job.ts';
import { hasLiveMap, nameOf } from '../../topology/footprint.ts';
import { snapshotOf } from '../../topology/snapshot.ts';
import type { Survey } from '../../topology/survey.ts';
import type { Sysfs } from '../../topology/sysfs.ts';
import { type DeviceAction, planRemoval } from '../actions.ts';
import { isForced } from '../decide.ts';
import type { Fenced, Step } from '../fence.ts';
import { forEachRemovable, perform } from './act.ts';
import { removeWwidLinks } from './links.ts';
import { surveyPins, termsOf } from './surveys.ts';

export async function removePaths(step: Step, volumes: Fenced[]): Promise<Result[]> {
  return forEachRemovable(step, volumes, await surveysOf(step, volumes), async (volume, seen, mode) => {
    const unflushed = mode === 'quarantine' ? !volume.pin.quarantine : seen.layers.length > 0 && !seen.quarantined;
    if (hasLiveMap(seen) || unflushed) return REVIVED;
    const plan = planRemoval(seen, mode);
    for (const kind of ['offline', 'delete']) {
      const actions = plan.filter((action) => action.do === kind);
      const results = await Promise.all(actions.map((action) => performOrForce(step, volume, action)));
      const held = results.find((result) => result !== undefined);
      if (held) return held;
    }
    await removeWwidLinks(step, volume, seen, seen.paths.map(nameOf));
    return PASSED;
  });
}

/** The flush's survey where that still stands, and a new one for every other volume. */
async function surveysOf(step: Step, volumes: Fenced[]): Promise<(Survey | undefined)[]> {
  const flushed = await Promise.all(volumes.map(({ task }) => step.handover.takeSighting(task.subject)?.survey));
  const snapshot = await snapshotOf(step.host);
  const standing = flushed.map((seen) => afterFlush(snapshot, seen));
  const pins = volumes.filter((_, at) => !standing[at]).map(({ pin }) => pin);
  const fresh = (await surveyPins(step, pins, { snapshot })).values();
  return standing.map((seen) => seen ?? fresh.next().value);
}

/** The survey without its map, provided that each path is still the same disk and now has nothing on it. */
function afterFlush(sysfs: Sysfs, seen: Survey | undefined): Survey | undefined {
  if (!seen) return undefined;
  const paths = seen.paths.map((disk) => ({ ...disk, holders: [] }));
  const unchanged = paths.every((disk) => isDeepStrictEqual(sysfs.disk(disk.name), disk));
  return unchanged ? { ...seen, map: undefined, opens: {}, paths } : undefined;
}

/** Force deletes a disk whose pages could not be written. */
async function performOrForce(step: Step, volume: Fenced, action: DeviceAction): Promise<Held | undefined> {
  if (action.do !== 'delete' || !isForced(termsOf(step.job, volume.task, volume.pin))) {
    return perform(step, volume, action);
  }
  const held = await perform(step, volume, action);
  return held?.blocker.code === 'flush-failed' ? perform(step, volume, { ...action, writeBack: false }) : held;
}
