// Verify: the map is gone only when no device has its uuid. It changes nothing, so it takes no lock.

import { type Outcome, PASSED, REVIVED, type Task } from '../../../contract/job.ts';
import { footprintOf, hasLiveMap } from '../../topology/footprint.ts';
import { snapshotOf } from '../../topology/snapshot.ts';
import { catchAsBlocker, type Step, storedPin } from '../fence.ts';

export async function verify({ host, job, handover }: Step): Promise<Outcome[]> {
  const sysfs = await snapshotOf(host);
  const check = async (task: Task): Promise<Outcome> => {
    const pin = handover.kept(task.subject)?.pin ?? storedPin(host, job, task);
    if (!pin?.wwid || !sysfs.mapOf(pin.wwid)) return PASSED;
    return hasLiveMap(footprintOf(sysfs, pin.wwid, pin)) ? REVIVED : PASSED;
  };
  return Promise.all(job.tasks.map((task) => catchAsBlocker(() => check(task))));
}
