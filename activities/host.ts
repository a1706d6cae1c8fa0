import { type DetachSteps, detachSteps, type PlanSteps, planSteps, watchJob } from '../src/host/detach-steps.ts';
import type { Host } from '../src/host/host.ts';
import { job } from '../src/host/job.ts';
import type { Logger } from '../src/log.ts';
import { activity } from './context.ts';

export function hostActivities(host: Host, log: Logger): DetachSteps & PlanSteps & { ping(): Promise<void> } {
  const steps = { ...detachSteps(host), ...planSteps(host) };
  return {
    findVolumes: activity(log, job, steps.findVolumes),
    inspect: activity(log, job, steps.inspect),
    flush: activity(log, job, steps.flush),
    verify: activity(log, job, steps.verify),
    removePaths: activity(log, job, steps.removePaths),
    logout: activity(log, job, steps.logout),
    watch: activity(log, watchJob, steps.watch),
    listVolumes: activity(log, job, steps.listVolumes),
    plan: activity(log, job, steps.plan),
    ping: async () => undefined,
  };
}
