// The input of a step on the host.
import { type DetachInput, subjectOf } from '../../src/contract/detach-request.ts';
import type { Job, Task } from '../../src/contract/job.ts';
import type { Force } from '../../src/contract/report.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';

export function jobOf({ ticket, requestedAt, instance, leftoversOnly, origin }: DetachInput, volumes: Task[]): Job {
  const tasks = volumes.map(({ subject, volume, force, tries, round }) => ({ subject, volume, force, tries, round }));
  return { format: 1, ticket, requestedAt, instance, leftoversOnly, origin, tasks };
}

/** A volume that is named twice gets one task. */
export function tasksOf(volumes: VolumeRequest[], force?: Force): Task[] {
  const bySubject = new Map(volumes.map((volume) => [subjectOf(volume), volume]));
  return [...bySubject].map(([subject, volume]) => ({ subject, volume, force, tries: 0, round: 0 }));
}
