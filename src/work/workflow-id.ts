// The only code that reads meaning from a workflow id. A listing has no input, so for work that unmoor 0.1 started
// the id is all that tells a dry run from a delete, or the Cinder hook's delete from an operator's.

export interface ParsedWorkflowId {
  kind: 'delete' | 'dry-run' | 'other';
  /** The Cinder hook asked for the work. */
  fromHook: boolean;
}

/** Reads the ids that `deleteRequest` makes: `delete:VOLUME[:ARRAY][:DEVICE][:hook]` and `plan-delete:...`. */
export function parseWorkflowId(workflowId: string): ParsedWorkflowId {
  const fromHook = workflowId.endsWith(':hook');
  if (workflowId.startsWith('delete:')) return { kind: 'delete', fromHook };
  if (workflowId.startsWith('plan-')) return { kind: 'dry-run', fromHook };
  return { kind: 'other', fromHook };
}
