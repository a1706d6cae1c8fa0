import { literal } from './markdown.ts';
import type { Origin } from './report.ts';
import type { Timed, WorkRequest } from './request.ts';

export interface RollbackInput extends Timed {
  format: 1;
  instance: string;
  /** Its detaches derive their tickets from this, and take its request time, so that no retry makes them newer. */
  ticket: string;
  origin: Origin;
}

export function rollbackRequest(input: RollbackInput): WorkRequest {
  const { instance } = input;
  return {
    workflowType: 'rollbackInstance',
    workflowId: `rollback:${instance}`,
    input,
    summary: `Roll back instance ${literal(instance)}`,
    subjects: [instance],
    instance,
  };
}
