// Inspect: pin each volume's WWID and generation, once for the life of the request.
import { z } from 'zod';
import { hostDisk } from '../blockers.ts';
import { hostsOwn } from '../decide.ts';
import { guarded, LOCK_BUSY, lockWithin, overtaken, type Step, settle, storedPin } from '../fence.ts';
import { footprintOf } from '../footprint.ts';
import type { Host } from '../host.ts';
import { pinOf, recordName, volumesOf } from '../identify.ts';
import { type Job, type Outcome, PASSED, type Task } from '../job.ts';
import { hostMounts } from '../survey.ts';
import { Sysfs } from '../sysfs.ts';
import { type VolumeRequest, volumeRequest } from '../volume.ts';

const found = z.object({ volumes: z.array(volumeRequest) });

/** The instance's volumes, as first found for this request. */
export async function findVolumes(host: Host, { ticket, instance = '' }: Job): Promise<VolumeRequest[]> {
  const known = host.records.pinned(ticket, instance, found);
  if (known) return known.volumes;
  const volumes = volumesOf(host, new Sysfs(await host.machine.files()), instance);
  await host.records.keep(ticket, instance, { format: 1, volumes, finished: true });
  return volumes;
}

export async function inspect(step: Step): Promise<Outcome[]> {
  const { host, job } = step;
  // The lock keeps a connect that is under way from being seen half done.
  const lock = (task: Task): ReturnType<typeof lockWithin> =>
    lockWithin(host, host.records.lockFiles(recordName(host, job, task.volume)), step.patienceMs, step.signal);
  const holds = await Promise.all(job.tasks.map((task) => guarded(async () => (await lock(task)) ?? LOCK_BUSY)));
  try {
    const sysfs = new Sysfs(await host.machine.files());
    const mountsOf = hostMounts(sysfs.files);
    const pinTask = async (task: Task): Promise<Outcome> => {
      const stored = storedPin(host, job, task);
      const pin = stored ?? (await pinOf(host, sysfs, job, task.volume));
      if ('kind' in pin) return pin;
      const footprint = pin.wwid === undefined ? undefined : footprintOf(sysfs, pin.wwid);
      const own = footprint && hostsOwn(footprint, mountsOf(footprint));
      if (own) return hostDisk(own);
      if (!stored) await host.records.keep(job.ticket, task.subject, pin);
      return { ...(await settle(step, pin, overtaken(host, job, task, pin) ?? PASSED)), wwid: pin.wwid };
    };
    return await Promise.all(
      job.tasks.map((task, at) => {
        const hold = holds[at];
        return hold && 'kind' in hold ? hold : guarded(() => pinTask(task));
      }),
    );
  } finally {
    for (const hold of holds) if ('release' in hold) await hold.release();
  }
}
