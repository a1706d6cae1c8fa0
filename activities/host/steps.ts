// The detach steps, as activities on the host's own task queue.
import { type ZodType, z } from 'zod';
import { job, type Task } from '../../src/contract/job.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';
import {
  type Answers,
  type DetachSteps,
  detachSteps,
  type PlanSteps,
  planSteps,
  type RunbookStep,
  watchJob,
} from '../../src/host/detach/detach-steps.ts';
import { stepOf } from '../../src/host/detach/fence.ts';
import { type Change, type WatchManyJob, watchMany, watchManyJob } from '../../src/host/detach/steps/watch-many.ts';
import type { Host } from '../../src/host/host.ts';
import { unownedWwids } from '../../src/host/topology/unowned.ts';
import type { Logger } from '../../src/util/log.ts';
import { activity, type StepContext } from '../context.ts';
import { type FindRunAhead, joinStep, joinWatch, runAheadOf } from './ahead.ts';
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

export function hostActivities(host: Host, log: Logger, findRunAhead?: FindRunAhead): HostActivities {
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

  const runbook = (name: RunbookStep): DetachSteps[RunbookStep] =>
    onHost(timedJob, async (input, attempt) => {
      const run = (tasks: Task[]): Promise<Answers> => steps[name]({ ...input, tasks }, attempt);
      const ahead = runAheadOf(input, findRunAhead);
      const answers = await (ahead ? joinStep(host, ahead, name, input.tasks, run) : run(input.tasks));
      warnOfLostWrites(attempt.log, answers);
      return answers;
    });

  const watch = onHost(watchJob.extend(timing), async (input, attempt) => {
    const ahead = runAheadOf(input, findRunAhead);
    const waitedMs = ahead ? await joinWatch(ahead, input, attempt.signal) : 0;
    return steps.watch({ ...input, forMs: Math.max(0, input.forMs - waitedMs) }, attempt);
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
    watch,
    watchMany: onHost(watchManyJob.extend(timing), (input, attempt) => watchMany(stepOf(host, input, attempt), input)),
    listVolumes: search('listVolumes'),
    plan: onHost(timedJob, steps.plan),
    ping: async () => undefined,
  };
}

function warnOfLostWrites(log: Logger, { outcomes }: Answers): void {
  for (const outcome of outcomes) {
    if (outcome.kind !== 'ended' || outcome.ending.state !== 'done' || !outcome.ending.writesLost) continue;
    log.warn({ wwid: outcome.wwid }, `writes were lost: ${outcome.ending.message}`);
  }
}
