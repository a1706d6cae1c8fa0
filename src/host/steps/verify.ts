// Verify: the map is gone only when no device has its uuid. It changes nothing, so it takes no lock.
import { type Step, storedPin } from '../fence.ts';
import { footprintOf, hasLiveMap } from '../footprint.ts';
import { type Outcome, PASSED, REVIVED } from '../job.ts';
import { Sysfs } from '../sysfs.ts';

export async function verify({ host, job }: Step): Promise<Outcome[]> {
  const sysfs = new Sysfs(await host.machine.files());
  return job.tasks.map((task) => {
    const wwid = storedPin(host, job, task)?.wwid;
    return wwid && sysfs.mapOf(wwid) && hasLiveMap(footprintOf(sysfs, wwid)) ? REVIVED : PASSED;
  });
}
