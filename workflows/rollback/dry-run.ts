// `unmoor rollback --dry-run`. It describes the plan that a rollback would follow, and does not import Temporal.
import type { Item } from '../../src/contract/report.ts';
import type { PlannedVolume, RollbackPlan } from '../../src/openstack/rollback-plan.ts';
import { type Detaches, keptBecause, leftoverSites, nothingToDo } from './plan.ts';

export function dryRunRollback(instance: string, { standing, volumes }: RollbackPlan): Item[] {
  return volumes.length > 0 ? volumes.map(describeVolume) : [nothingToDo(instance, standing)];
}

function describeVolume(volume: PlannedVolume): Item {
  const { volumeId: subject, refusal, inCinder, deleteOnTermination } = volume;
  if (refusal) return { subject, state: 'refused', blocker: refusal };
  if (!inCinder && !deleteOnTermination) return { subject, ...keptBecause(volume) };
  const outcome = deleteOnTermination ? 'would-delete' : 'would-keep';
  return { subject, state: 'done', outcome, message: `would ${describeSteps(volume).join(', then ')}` };
}

/** In the order of `release`. */
function describeSteps(volume: PlannedVolume): string[] {
  const steps: string[] = [];
  const detaches: Detaches = {};
  for (const { id, site } of volume.attachments) {
    if (!site) continue;
    steps.push(site.forcedDown ? `skip ${site.host}, which is forced down` : `detach on ${site.host}`);
    detaches[id] = site.forcedDown ? 'host-down' : {};
  }
  for (const { id } of volume.attachments) steps.push(`unmap attachment ${id}`);
  for (const { host, forcedDown } of leftoverSites(volume, detaches)) {
    if (!forcedDown) steps.push(`clear leftovers on ${host}`);
  }
  steps.push(volume.deleteOnTermination ? 'delete it, unless another instance has it attached' : 'keep it');
  return steps;
}
