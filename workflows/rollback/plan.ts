// What the rollback and its dry run both conclude from a plan.

import type { Ending, Item } from '../../src/contract/report.ts';
import type { PlannedVolume, Site } from '../../src/openstack/rollback-plan.ts';
import type { Standing } from '../../src/openstack/standing.ts';

/** The result for an instance whose plan has no volumes. */
export function nothingToDo(instance: string, standing: Standing): Item {
  if ('blocker' in standing) return { subject: instance, state: 'refused', blocker: standing.blocker };
  const nova = standing.kind === 'gone' ? 'Nova has deleted the instance' : 'Nova lists no volume for the instance';
  return {
    subject: instance,
    state: 'done',
    outcome: 'already-gone',
    message: `${nova}, and Cinder has no attachment of it`,
  };
}

type Marks = Pick<PlannedVolume, 'deleteOnTermination' | 'inCinder'>;

export function keptBecause({ deleteOnTermination, inCinder }: Marks): Ending & { state: 'done' } {
  if (!inCinder) return { state: 'done', outcome: 'already-gone', message: 'Cinder does not know it' };
  return { state: 'done', outcome: 'kept', message: `it is detached and kept: ${reasonToKeep(deleteOnTermination)}` };
}

function reasonToKeep(deleteOnTermination: boolean | undefined): string {
  if (deleteOnTermination === undefined) return 'Nova no longer says whether it is marked delete-on-termination';
  return deleteOnTermination ? 'another instance has it attached' : 'it is not marked delete-on-termination';
}

/** How each of a volume's detaches ended, by attachment id. */
export type Detaches = Record<string, 'host-down' | { wwid?: string }>;

/** Where a rescan may have brought the volume back between its detach and its unmap. */
export function leftoverSites(volume: PlannedVolume, detaches: Detaches): Site[] {
  const sites = volume.formerSite ? [volume.formerSite] : [];
  for (const { id, site } of volume.attachments) {
    const detach = detaches[id];
    if (site && typeof detach === 'object') sites.push({ ...site, volume: { ...site.volume, wwid: detach.wwid } });
  }
  return sites;
}

/** A volume that Cinder has already forgotten may be on any of the arrays. */
export function deletesFromArray({ array, inCinder }: PlannedVolume, arrays: string[]): boolean {
  return inCinder ? array !== undefined && arrays.includes(array) : arrays.length > 0;
}
