// The start and the end of every step, for a tracer that is preloaded into the worker.
import { channel } from 'node:diagnostics_channel';
import type { Job } from '../../contract/job.ts';

export interface StepEvent {
  /** Such as `before flush`. */
  point: string;
  job: Job;
  /** Keeps the step at this point until `work` has settled. */
  waitFor(work: Promise<unknown>): void;
}

const steps = channel('unmoor:step');

export async function announce(point: string, job: Job): Promise<void> {
  const awaited: Promise<unknown>[] = [];
  steps.publish({ point, job, waitFor: (work) => void awaited.push(work) } satisfies StepEvent);
  await Promise.allSettled(awaited);
}
