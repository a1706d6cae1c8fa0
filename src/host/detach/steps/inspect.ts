// Inspect: pin each volume's WWID and generation, once for the life of the request.
import { z } from 'zod';
import { type Job, type Outcome, PASSED, type Result, type Task } from '../../../contract/job.ts';
import { type VolumeRequest, volumeRequest } from '../../../contract/volume.ts';
import type { Host } from '../../host.ts';
import type { Pin } from '../../state/record-formats.ts';
import { footprintOf } from '../../topology/footprint.ts';
import { hostDiskReason, hostMounts } from '../../topology/host-disks.ts';
import { volumesOf } from '../../topology/instance-volumes.ts';
import { beginSearch } from '../../topology/survey.ts';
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
import { willStayFresh } from '../handover.ts';
import { identifyDisks, pinOf, recordName } from '../identify.ts';
import { sight } from './surveys.ts';

const foundVolumes = z.object({ volumes: z.array(volumeRequest) });

/** The instance's volumes, as first found for this request. */
export async function findVolumes(host: Host, { ticket, instance = '' }: Job): Promise<VolumeRequest[]> {
  const known = host.records.pinned(ticket, instance, foundVolumes);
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
  const search = step.goesOn ? beginSearch(host) : undefined;
  const identified = await identifyDisks(step);
  const { sysfs } = identified;
  const mountsOf = hostMounts(sysfs.files);
  const identify = async (task: Task): Promise<Identified | Result> => {
    const stored = storedPin(host, job, task);
    const pin = stored ?? (await pinOf(step, identified, task.volume));
    if ('kind' in pin) return pin;
    const footprint = pin.wwid === undefined ? undefined : footprintOf(sysfs, pin.wwid, pin);
    const ownedByHost = footprint && hostDiskReason(host, sysfs.files, footprint, mountsOf(footprint));
    if (ownedByHost) return hostDisk(ownedByHost);
    const others = (): string[] => job.tasks.filter((other) => other !== task).map(({ subject }) => subject);
    const companions = footprint?.foreignHolders.length ? others() : undefined;
    return { task, pin: stored ?? { ...pin, companions }, isNew: !stored };
  };
  const found = await Promise.all(
    job.tasks.map((task, at) => {
      const hold = holds[at];
      return hold && 'kind' in hold ? hold : catchAsBlocker(() => identify(task));
    }),
  );
  const volumes = found.filter((each) => 'task' in each);
  // The flush's survey only reads, so it can be made while the pins go to disk. That of companions needs their pins.
  const canSurvey = identified.allNamed && !volumes.some(({ pin }) => pin.companions);
  if (step.goesOn && canSurvey && willStayFresh(lookedAt)) {
    const sightings = sight(step, volumes, { snapshot: sysfs, search }, lookedAt);
    for (const [at, { task }] of volumes.entries()) step.handover.note(task.subject, { sighting: sightings[at] });
  }
  return Promise.all(found.map((each) => ('task' in each ? catchAsBlocker(() => keepPin(step, each)) : each)));
}

interface Identified {
  task: Task;
  pin: Pin;
  isNew: boolean;
}

async function keepPin(step: Step, { task, pin, isNew }: Identified): Promise<Outcome> {
  const { host, job, handover } = step;
  if (isNew) await host.records.keep(job.ticket, task.subject, pin);
  const result = endingIfReconnected(host, job, task, pin) ?? PASSED;
  await removeInstanceIfKept(step, pin, result);
  // A request that does not name its volume in full was locked by other files than its later steps are.
  const hasItsLocks = handover.kept(task.subject)?.paths === host.records.lockFiles(pin.volume, pin.wwid).join();
  if (hasItsLocks) handover.note(task.subject, { pin });
  return { ...result, wwid: pin.wwid };
}
