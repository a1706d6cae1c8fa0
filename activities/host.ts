import { Context } from '@temporalio/activity';
import {
  type Answers,
  type DetachSteps,
  detachSteps,
  type PlanSteps,
  planSteps,
  type RunbookStep,
  watchJob,
} from '../src/host/detach-steps.ts';
import type { Host } from '../src/host/host.ts';
import { type Job, job } from '../src/host/job.ts';
import type { Logger } from '../src/log.ts';
import { activity } from './context.ts';

/** Hears each step's answer as it is sent to Temporal. */
export type StepListener = (workflowId: string, step: RunbookStep, job: Job, answers: Answers) => void;

export function hostActivities(
  host: Host,
  log: Logger,
  onAnswer?: StepListener,
): DetachSteps & PlanSteps & { ping(): Promise<void> } {
  const steps = { ...detachSteps(host), ...planSteps(host) };
  const runbook = (name: RunbookStep): DetachSteps[RunbookStep] =>
    activity(log, job, async (input, attempt) => {
      const answers = await steps[name](input, attempt);
      onAnswer?.(Context.current().info.workflowExecution?.workflowId ?? '', name, input, answers);
      return answers;
    });
  return {
    findVolumes: activity(log, job, steps.findVolumes),
    inspect: runbook('inspect'),
    flush: runbook('flush'),
    verify: runbook('verify'),
    removePaths: runbook('removePaths'),
    logout: runbook('logout'),
    watch: activity(log, watchJob, steps.watch),
    listVolumes: activity(log, job, steps.listVolumes),
    plan: activity(log, job, steps.plan),
    ping: async () => undefined,
  };
}
