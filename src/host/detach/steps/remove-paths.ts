// Remove paths: delete the volume's disks, all at once, provided that nothing has been built on them again.

import { type Held, PASSED, REVIVED, type Result } from '../../../contract/job.ts';
import { hasLiveMap, nameOf } from '../../topology/footprint.ts';
import { type DeviceAction, planRemoval } from '../actions.ts';
import { isForced } from '../decide.ts';
import type { Fenced, Step } from '../fence.ts';
import { forEachRemovable, perform } from './act.ts';
import { removeWwidLinks } from './links.ts';
import { termsOf } from './surveys.ts';

export function removePaths(step: Step, volumes: Fenced[]): Promise<Result[]> {
  return forEachRemovable(step, volumes, async (volume, seen, mode) => {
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

/** Force deletes a disk whose pages could not be written. */
async function performOrForce(step: Step, volume: Fenced, action: DeviceAction): Promise<Held | undefined> {
  if (action.do !== 'delete' || !isForced(termsOf(step.job, volume.task, volume.pin))) {
    return perform(step, volume, action);
  }
  const held = await perform(step, volume, action);
  return held?.blocker.code === 'flush-failed' ? perform(step, volume, { ...action, writeBack: false }) : held;
}
