// Remove paths: delete the volume's disks, all at once, provided that nothing has been built on them again.
import { planRemoval } from '../decide.ts';
import type { Fenced, Step } from '../fence.ts';
import { hasLiveMap } from '../footprint.ts';
import { PASSED, REVIVED, type Result } from '../job.ts';
import { perform, whereAllowed } from './act.ts';

export function removePaths(step: Step, volumes: Fenced[]): Promise<Result[]> {
  return whereAllowed(step, volumes, async (volume, seen, forced) => {
    const unflushed = forced ? !volume.pin.quarantine : seen.layers.length > 0 && !seen.quarantined;
    if (hasLiveMap(seen) || unflushed) return REVIVED;
    const plan = planRemoval(seen, forced);
    for (const kind of ['offline', 'delete']) {
      const actions = plan.filter((action) => action.do === kind);
      const held = (await Promise.all(actions.map((action) => perform(step, volume, action)))).find(Boolean);
      if (held) return held;
    }
    return PASSED;
  });
}
