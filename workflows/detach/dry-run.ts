// `unmoor detach --dry-run`. It schedules only activities that read.
import type { DetachInput } from '../../src/contract/detach-request.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';
import type { VolumePlan } from '../../src/host/detach/steps/plan.ts';
import { requireKnownFormat } from '../shared/failures.ts';
import { timed } from '../shared/request-time.ts';
import { readOnlySteps } from './host-steps.ts';
import { jobOf, tasksOf } from './jobs.ts';
import { searchVolumes } from './search.ts';

export async function planDetach(request: DetachInput): Promise<VolumePlan[]> {
  requireKnownFormat(request);
  const input = timed(request);
  const steps = readOnlySteps(input);
  const plan = (volumes: VolumeRequest[]): Promise<VolumePlan[]> =>
    steps.plan(jobOf(input, tasksOf(volumes, input.force)));
  if (input.volumes.length > 0) return plan(input.volumes);
  const search = await searchVolumes(input, steps.listVolumes);
  if (search.kind === 'found') return plan(search.volumes);
  if (search.ending.state === 'done') return plan([]);
  return [{ subject: input.instance ?? '', devices: [], ending: search.ending, steps: [] }];
}
