// The detach steps, as activities on the host's own task queue.
import { Context } from '@temporalio/activity';
import { type ZodType, z } from 'zod';
import { type Job, job, type Outcome } from '../../src/contract/job.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';
import {
  type Answers,
  type DetachSteps,
  detachSteps,
  type PlanSteps,
  planSteps,
  type RunbookStep,
  type StepTime,
  watchJob,
} from '../../src/host/detach/detach-steps.ts';
import { stepOf } from '../../src/host/detach/fence.ts';
import { type Change, type WatchManyJob, watchMany, watchManyJob } from '../../src/host/detach/steps/watch-many.ts';
import type { Host } from '../../src/host/host.ts';
import { unownedWwids } from '../../src/host/topology/unowned.ts';
import type { Logger } from '../../src/util/log.ts';
import { activity, type StepContext } from '../context.ts';
import { HostClock } from './clock.ts';

/** When Temporal accepted the request, by Temporal's clock. Without it, `requestedAt` is already this host's time. */
const timing = { acceptedAt: z.number().optional() };
const timedJob = job.extend(timing);
const searchJob = timedJob.extend({ listUnowned: z.boolean().optional() });
type SearchJob = z.infer<typeof searchJob>;

/** A control worker of unmoor 0.1 does not ask for `unowned`, and takes a plain list. */
type FoundVolumes = VolumeRequest[] | { volumes: VolumeRequest[]; unowned: string[] };

export type HostActivities = Omit<DetachSteps, 'findVolumes'> & {
  findVolumes(job: SearchJob): Promise<FoundVolumes>;
  listVolumes(job: SearchJob): Promise<FoundVolumes>;
  watchMany(job: WatchManyJob): Promise<Change[]>;
  plan: PlanSteps['plan'];
  ping(): Promise<void>;
};

/** A step that the host worker has run without waiting to be asked. */
export interface StepRun extends StepTime {
  outcome: Outcome;
}

/** Waits for a step that the host worker is running or about to. Undefined for each task that it has left. */
export type RanAhead = (
  step: RunbookStep,
  job: Job,
  workflow: { runId: string; cancelled: AbortSignal },
) => Promise<(StepRun | undefined)[]>;

export function hostActivities(host: Host, log: Logger, ranAhead?: RanAhead): HostActivities {
  const steps = { ...detachSteps(host), ...planSteps(host) };
  const clock = new HostClock();

  /** The step is given `requestedAt` by this host's clock, which is the one that stamps its connects. */
  const onHost = <Input extends z.infer<typeof timedJob>, Result>(
    schema: ZodType<Input>,
    work: (input: Input, context: StepContext) => Promise<Result>,
  ): ((input: Input) => Promise<Result>) =>
    activity(log, schema, async (input, context) => {
      const requestedAt = input.acceptedAt === undefined ? input.requestedAt : await clock.toHostTime(input.acceptedAt);
      return work({ ...input, requestedAt }, context);
    });

  /** A record is given as it is, with no fence: the step is over, whatever has been connected since. */
  const runbook = (name: RunbookStep): DetachSteps[RunbookStep] =>
    onHost(timedJob, async (input, attempt): Promise<Answers> => {
      const runs = (await ranAhead?.(name, input, callingWorkflow())) ?? [];
      const first = runs.find((run) => run !== undefined);
      if (!first) return steps[name](input, attempt);
      const tasks = input.tasks.filter((_, at) => !runs[at]);
      const { outcomes: rest } = tasks.length > 0 ? await steps[name]({ ...input, tasks }, attempt) : { outcomes: [] };
      return {
        outcomes: runs.flatMap((run) => (run ? [run.outcome] : rest.splice(0, 1))),
        parkAfterMs: host.parkAfterMs,
        ranAhead: { startedAt: first.startedAt, ms: first.ms },
      };
    });

  const search = (name: 'findVolumes' | 'listVolumes'): HostActivities['findVolumes'] =>
    onHost(searchJob, async (input, attempt): Promise<FoundVolumes> => {
      const volumes = await steps[name](input, attempt);
      return input.listUnowned ? { volumes, unowned: await unownedWwids(host) } : volumes;
    });

  return {
    findVolumes: search('findVolumes'),
    inspect: runbook('inspect'),
    flush: runbook('flush'),
    verify: runbook('verify'),
    removePaths: runbook('removePaths'),
    logout: runbook('logout'),
    watch: onHost(watchJob.extend(timing), steps.watch),
    watchMany: onHost(watchManyJob.extend(timing), (input, attempt) => watchMany(stepOf(host, input, attempt), input)),
    listVolumes: search('listVolumes'),
    plan: onHost(timedJob, steps.plan),
    ping: async () => undefined,
  };
}

/** An attempt is also aborted when it times out or the worker stops, and neither means that the detach is unwanted. */
function callingWorkflow(): Parameters<RanAhead>[2] {
  const context = Context.current();
  const cancel = new AbortController();
  context.cancellationSignal.addEventListener('abort', () => {
    if (context.cancellationDetails?.cancelRequested) cancel.abort();
  });
  return { runId: context.info.workflowExecution?.runId ?? '', cancelled: cancel.signal };
}
