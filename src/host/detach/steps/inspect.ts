// Inspect: pin each volume's WWID and generation, once for the life of the request.
import { z } from 'zod';
import { type Job, type Outcome, PASSED, type Task } from '../../../contract/job.ts';
import { type VolumeRequest, volumeRequest } from '../../../contract/volume.ts';
import type { Host } from '../../host.ts';
import { footprintOf } from '../../topology/footprint.ts';
import { hostDiskReason, hostMounts } from '../../topology/host-disks.ts';
import { volumesOf } from '../../topology/instance-volumes.ts';
import { Sysfs } from '../../topology/sysfs.ts';
import { hostDisk } from '../blockers.ts';
import {
  catchAsBlocker,
  endingIfReconnected,
  LOCK_BUSY,
  lockVolume,
  removeInstanceIfKept,
  type Step,
  storedPin,
} from '../fence.ts';
import { identifyDisks, pinOf, recordName } from '../identify.ts';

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
  const lock = (task: Task): ReturnType<typeof lockVolume> =>
    lockVolume(step, task, host.records.lockFiles(recordName(host, job, task.volume), task.volume.wwid));
  const holds = await Promise.all(job.tasks.map((task) => catchAsBlocker(async () => (await lock(task)) ?? LOCK_BUSY)));
  const lookedAt = performance.now();
  const identified = await identifyDisks(step);
  const { sysfs } = identified;
  const mountsOf = hostMounts(sysfs.files);
  const pinTask = async (task: Task): Promise<Outcome> => {
    const stored = storedPin(host, job, task);
    const pin = stored ?? (await pinOf(step, identified, task.volume));
    if ('kind' in pin) return pin;
    const footprint = pin.wwid === undefined ? undefined : footprintOf(sysfs, pin.wwid, pin);
    const ownedByHost = footprint && hostDiskReason(host, sysfs.files, footprint, mountsOf(footprint));
    if (ownedByHost) return hostDisk(ownedByHost);
    if (!stored) {
      const others = job.tasks.filter((other) => other !== task).map(({ subject }) => subject);
      const companions = footprint?.foreignHolders.length ? others : undefined;
      await host.records.keep(job.ticket, task.subject, { ...pin, companions });
    }
    const result = endingIfReconnected(host, job, task, pin) ?? PASSED;
    await removeInstanceIfKept(step, pin, result);
    if (identified.allNamed) step.handover.snapshots.put(task.subject, sysfs, lookedAt);
    return { ...result, wwid: pin.wwid };
  };
  return Promise.all(
    job.tasks.map((task, at) => {
      const hold = holds[at];
      return hold && 'kind' in hold ? hold : catchAsBlocker(() => pinTask(task));
    }),
  );
}
