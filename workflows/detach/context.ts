// What the parts of the detach runbook share.
import type { DetachInput } from '../../src/contract/detach-request.ts';
import type { Task } from '../../src/contract/job.ts';
import type { Blocker, Ending, Force, Item, Progress } from '../../src/contract/report.ts';
import type { DetachSteps, RunbookStep } from '../../src/host/detach/detach-steps.ts';
import type { Change, WatchManyJob } from '../../src/host/detach/steps/watch-many.ts';
import type { Waiter } from '../shared/waiting.ts';

export type RunbookSteps = Omit<DetachSteps, 'findVolumes'>;

/** Whoever runs the runbook: the workflow, or the host worker. */
export interface Supervisor extends Waiter {
  show(...items: Item[]): void;
  forceOn(subject: string): Force | undefined;
  /** Turns a step's error into a blocker, or rethrows it. */
  blockerOf(error: unknown): Blocker;
  /** When true, waiting and blocked volumes are left as they are: the history is full, or the time is up. */
  mustStop(): boolean;
  isReplaying01?(): boolean;
  /** Without it, each volume has a watch of its own. */
  watchMany?(job: WatchManyJob): Promise<Change[]>;
}

export interface DetachRun {
  input: DetachInput;
  steps: RunbookSteps;
  supervisor: Supervisor;
  /** Takes the volumes through the runbook from `step` on, as a branch. */
  startBatch(step: RunbookStep, volumes: DetachingVolume[]): void;
  /** The detach lasts until this work has ended too. */
  branch(work: Promise<void>): void;
}

export interface DetachingVolume extends Task {
  wwid?: string;
  /** When it first met a blocker at its current step. */
  waitingSince?: number;
  failedWatches?: number;
}

export function itemOf({ subject, wwid }: DetachingVolume, status: Progress | Ending): Item {
  return { subject, wwid, ...status };
}

export function subjectsOf(volumes: DetachingVolume[]): string[] {
  return volumes.map(({ subject }) => subject);
}

export function forceOf({ supervisor, input }: DetachRun, { subject }: DetachingVolume): Force | undefined {
  return supervisor.forceOn(subject) ?? input.force;
}
