import type { Client } from '@temporalio/client';
import type { planDetach } from '../../workflows/detach/dry-run.ts';
import type { DetachInput } from '../contract/detach-request.ts';
import { CONTROL_QUEUE } from '../contract/messages.ts';
import { formatPlan, type VolumePlan } from '../host/detach/steps/plan.ts';
import { answerOf } from '../work/answer.ts';
import { exitOf } from './follow.ts';
import type { CommonOptions } from './options.ts';
import { EXIT, type ExitCode, print, worstExit } from './output.ts';

export async function showPlan(client: Client, input: DetachInput, options: CommonOptions): Promise<ExitCode> {
  const volumes = await askPlan(client, input);
  const text = volumes.map(formatPlan).join('\n\n') || `${input.host} has no SAN volume of this instance`;
  print(options, { dryRun: true, volumes }, text);
  return worstExit(volumes.map(({ subject, ending }) => (ending ? exitOf({ subject, ...ending }) : EXIT.done)));
}

/** Asks the host what the detach would do. */
export async function askPlan(client: Client, input: DetachInput): Promise<VolumePlan[]> {
  const workflowId = `plan:${input.host}:${input.ticket}`;
  const handle = await client.workflow.start<typeof planDetach>('planDetach', {
    workflowId,
    taskQueue: CONTROL_QUEUE,
    args: [input],
    workflowExecutionTimeout: '1m',
  });
  return answerOf(client, handle);
}
