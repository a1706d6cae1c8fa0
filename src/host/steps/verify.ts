// Verify: the map is gone only when no device has its uuid.
import type { Fenced, Step } from '../fence.ts';
import { footprintOf, hasLiveMap } from '../footprint.ts';
import { PASSED, REVIVED, type Result } from '../job.ts';
import { Sysfs } from '../sysfs.ts';

export async function verify({ host }: Step, volumes: Fenced[]): Promise<Result[]> {
  const sysfs = new Sysfs(await host.machine.files());
  return volumes.map(({ pin: { wwid } }) =>
    wwid && sysfs.mapOf(wwid) && hasLiveMap(footprintOf(sysfs, wwid)) ? REVIVED : PASSED,
  );
}
