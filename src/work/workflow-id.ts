// The only code that reads meaning from a workflow id. A listing has no input, so for work that unmoor 0.1 started
// the id is all that tells a dry run from a delete, or the Cinder hook's delete from an operator's.

export interface ParsedWorkflowId {
  kind: 'delete' | 'dry-run' | 'sweep' | 'other';
  /** The Cinder hook asked for the work. */
  fromHook: boolean;
}

/** Reads the ids that `deleteRequest` makes: `delete:VOLUME[:ARRAY][:DEVICE][:hook]` and `plan-delete:...`. */
export function parseWorkflowId(workflowId: string): ParsedWorkflowId {
  const fromHook = workflowId.endsWith(':hook');
  if (workflowId.startsWith('delete:')) return { kind: 'delete', fromHook };
  if (workflowId.startsWith('plan-')) return { kind: 'dry-run', fromHook };
  if (workflowId.startsWith('sweep:')) return { kind: 'sweep', fromHook };
  return { kind: 'other', fromHook };
}

const WORK_NAMES = {
  detachInstance: 'detach',
  deleteVmaxVolume: 'delete',
  rollbackInstance: 'rollback',
  finishNovaOperation: 'finish',
} as const;

export type WorkName = (typeof WORK_NAMES)[keyof typeof WORK_NAMES] | 'sweep';

/** What a table calls the work. */
export function workNameOf({ workflowId, workflowType }: { workflowId: string; workflowType: string }): WorkName {
  return parseWorkflowId(workflowId).kind === 'sweep' ? 'sweep' : WORK_NAMES[workflowType as keyof typeof WORK_NAMES];
}
