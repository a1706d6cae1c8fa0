// The detach steps as plain functions of their input, for activities and for the host worker that runs ahead of them.
import { z } from 'zod';
import { type Held, type Job, job, type Outcome, type Result } from '../../contract/job.ts';
import type { VolumeRequest } from '../../contract/volume.ts';
import type { Host } from '../host.ts';
import { volumesOf } from '../topology/instance-volumes.ts';
import { Sysfs } from '../topology/sysfs.ts';
import { type Attempt, type Fenced, type Step, stepOf, underFence } from './fence.ts';
import { announce } from './step-events.ts';
import { flush } from './steps/flush.ts';
import { findVolumes, inspect } from './steps/inspect.ts';
import { logout } from './steps/logout.ts';
import { plan, type VolumePlan } from './steps/plan.ts';
import { removePaths } from './steps/remove-paths.ts';
import { verify } from './steps/verify.ts';
import { watch } from './steps/watch.ts';

export const watchJob = job.extend({
  tasks: job.shape.tasks.length(1),
  blocker: z.object({ code: z.string(), message: z.string(), next: z.string() }),
  forMs: z.number().nonnegative(),
});
export type WatchJob = z.infer<typeof watchJob>;

/** A step's answers are in the order of its tasks. */
export interface Answers {
  outcomes: Outcome[];
  /** How long this host lets a volume be in use before its detach is reported as blocked. */
  parkAfterMs: number;
  /** When the step really ran, if that was before the workflow asked for it. */
  ranAhead?: StepTime;
}

export interface StepTime {
  /** In ISO 8601, by the host's clock. */
  startedAt: string;
  ms: number;
}

export type RunbookStep = 'inspect' | 'flush' | 'verify' | 'removePaths' | 'logout';

/** `Extra` is what a caller passes after the input. */
export type DetachSteps<Extra extends unknown[] = []> = Record<
  RunbookStep,
  (job: Job, ...extra: Extra) => Promise<Answers>
> & {
  findVolumes(job: Job, ...extra: Extra): Promise<VolumeRequest[]>;
  watch(job: WatchJob, ...extra: Extra): Promise<Held | null>;
};

export type PlanSteps = {
  listVolumes(job: Job): Promise<VolumeRequest[]>;
  plan(job: Job): Promise<VolumePlan[]>;
};

export function detachSteps(host: Host): DetachSteps<[Attempt]> {
  const answering =
    (name: RunbookStep, work: (step: Step) => Promise<Outcome[]>) =>
    async (input: Job, attempt: Attempt): Promise<Answers> => {
      const step = stepOf(host, input, attempt);
      let outcomes: Outcome[] = [];
      await announce(`before ${name}`, input);
      try {
        outcomes = await work(step);
      } finally {
        const stopping = input.tasks.filter((_, at) => !step.goesOn || outcomes[at]?.kind !== 'passed');
        await Promise.all(stopping.map(({ subject }) => step.handover.letGo(subject)));
      }
      await announce(`after ${name}`, input);
      return { outcomes, parkAfterMs: host.parkAfterMs };
    };
  const fenced =
    (work: (step: Step, volumes: Fenced[]) => Promise<Result[]>) =>
    (step: Step): Promise<Outcome[]> =>
      underFence(step, (volumes) => work(step, volumes));
  return {
    findVolumes: (input) => findVolumes(host, input),
    inspect: answering('inspect', inspect),
    flush: answering('flush', fenced(flush)),
    verify: answering('verify', verify),
    removePaths: answering('removePaths', fenced(removePaths)),
    logout: answering('logout', fenced(logout)),
    async watch(input, attempt) {
      const [task] = input.tasks;
      return task ? watch(stepOf(host, input, attempt), task, input.blocker, input.forMs) : null;
    },
  };
}

export function planSteps(host: Host): PlanSteps {
  return {
    listVolumes: async ({ instance = '' }) => volumesOf(host, new Sysfs(await host.machine.files()), instance),
    plan: (input) => plan(host, input),
  };
}
