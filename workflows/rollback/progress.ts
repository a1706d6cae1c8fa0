// What a rollback knows of one volume, and how far it has come with it.
import type { RollbackInput } from '../../src/contract/rollback-request.ts';
import type { PlannedVolume } from '../../src/openstack/rollback-plan.ts';
import type { Pinned } from '../../src/openstack/rollback-steps.ts';
import type { StepScope } from '../shared/openstack-steps.ts';
import type { Delegation } from './children.ts';
import type { Detaches } from './plan.ts';

/** How Cinder's own delete went: it dropped the volume's record, or left it in `error_deleting`. */
export type InCinder = 'forgotten' | 'stuck';

/** The steps that a volume has passed. A run that continued as new resumes from there. */
export interface RollbackProgress {
  detaches: Detaches;
  /** How many of its attachments are unmapped. */
  unmapped: number;
  /** How many of its hosts are cleared of leftovers. */
  cleared: number;
  inCinder?: InCinder;
  queuedDeletes?: string[];
  erased?: boolean;
  delegation: Delegation;
  /** What the final message must add, such as a skipped host. */
  notes: string[];
}

export function noProgress(): RollbackProgress {
  return { detaches: {}, unmapped: 0, cleared: 0, delegation: {}, notes: [] };
}

export interface VolumeRollback extends StepScope {
  input: RollbackInput;
  volume: PlannedVolume;
  pinned: Pinned;
  /** Unset if an earlier run made the plan. */
  plannedAt?: number;
  progress: RollbackProgress;
}
