// Which volumes `unmoor delete --stuck` takes.
import { z } from 'zod';
import type { Settings } from '../config/settings.ts';
import { duration } from '../config/values.ts';
import type { StuckVolume } from '../openstack/cinder-check.ts';
import { validate } from '../util/errors.ts';

export interface StuckFilter {
  project?: string;
  olderThan?: string;
}

const projectId = z
  .string()
  .transform((id) => plainId(id.trim()))
  .pipe(z.string().regex(/^[0-9a-f]{32,64}$/, 'must be a project\'s id, as "openstack project show NAME" gives it'));

/** A bare number would be seconds, and take far more than was meant. */
const age = z.string().regex(/[a-z]/i, 'needs a unit, as in 12h or 7d').pipe(duration);

function plainId(id: string): string {
  return id.toLowerCase().replaceAll('-', '');
}

export async function findStuck(
  settings: Settings,
  arrays: string[] | undefined,
  filter: StuckFilter,
): Promise<StuckVolume[]> {
  const project = validate(projectId.optional(), filter.project, '--project');
  const ageMs = validate(age.optional(), filter.olderThan, '--older-than');
  const [{ cloudOf }, { required }, { stuckVolumes }] = await Promise.all([
    import('../openstack/cloud-source.ts'),
    import('../openstack/cloud.ts'),
    import('../openstack/cinder-check.ts'),
  ]);
  const cloud = required(cloudOf(settings));
  const all = await stuckVolumes(cloud, arrays ?? (await cloud.cinder.arrays()));
  return all
    .filter((volume) => project === undefined || plainId(volume.project ?? '') === project)
    .filter((volume) => ageMs === undefined || Date.now() - volume.changedAt >= ageMs);
}
