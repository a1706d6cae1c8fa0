// `unmoor delete --dry-run`. It schedules only activities that read, and describes the plan that a delete would follow.
import type { Ending } from '../../src/contract/report.ts';
import type { DeletePlan } from '../../src/vmax/delete/plan.ts';
import type { Deletion } from './deletion.ts';
import { inspect } from './inspect.ts';

export async function dryRunDelete(deletion: Deletion): Promise<Ending> {
  const found = await inspect(deletion);
  if (found.kind === 'renamed') return dryRunDelete(deletion);
  if (found.kind === 'gone') return { state: 'done', outcome: 'already-gone', message: found.message };
  if (found.kind === 'alive' || found.kind === 'refused') return { state: 'refused', blocker: found.blocker };

  const { place } = found;
  const device = `device ${place?.device} of array ${deletion.target.array} (${place?.gigabytes} GB)`;
  if (found.kind === 'ready') {
    return { state: 'done', outcome: 'would-delete', message: `${device}: ${describeSteps(found.plan).join(', ')}` };
  }
  if (!place) return { state: 'refused', blocker: found.blocker };
  return { state: 'done', outcome: 'would-wait', message: `${device}: ${found.blocker.message}` };
}

/** In the order of `tearDown`. */
function describeSteps({ targets, snapshots, origin, cloneSnapshot, groups, freesFirst }: DeletePlan): string[] {
  const steps: string[] = [];
  for (const { target } of targets) steps.push(`unlink its target ${target}`);
  for (const { name } of snapshots) steps.push(`terminate ${name}`);
  if (origin) steps.push(`unlink it from ${origin.source}${origin.symforce ? ' with symforce' : ''}`);
  if (cloneSnapshot) steps.push(`terminate ${cloneSnapshot.name}`);
  for (const group of groups) steps.push(`leave ${group}`);
  if (freesFirst) steps.push('deallocate');
  steps.push('delete');
  return steps;
}
