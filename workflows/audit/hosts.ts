// The workflows behind `unmoor hosts` and a scan from a controller. They schedule only activities that read.
import { ActivityFailure, ApplicationFailure, isCancellation, proxyActivities, rootCause } from '@temporalio/workflow';
import type { ReportActivities } from '../../activities/host/report.ts';
import type { FleetActivities } from '../../activities/openstack/fleet.ts';
import type { ComputeHost, HostAnswer, HostQuestion } from '../../src/contract/host-report.ts';
import { hostQueue } from '../../src/contract/messages.ts';
import type { Origin } from '../../src/contract/report.ts';
import { requireKnownFormat, timedOut } from '../shared/failures.ts';

/** Temporal allows a workflow's result 2 MB. */
const RESULT_BYTES = 1_800_000;

export async function listHosts(input: { format: 1; origin: Origin }): Promise<ComputeHost[]> {
  requireKnownFormat(input);
  const nova = proxyActivities<FleetActivities>({
    summary: "Ask Nova for the cloud's compute hosts",
    startToCloseTimeout: '40s',
    retry: { initialInterval: '200ms', maximumAttempts: 2 },
  });
  return nova.listComputeHosts(input);
}

/** An answer for each host, in order. It is null if it did not fit, and that host must be asked on its own. */
export async function surveyHosts(question: HostQuestion, hosts: string[]): Promise<(HostAnswer<unknown> | null)[]> {
  requireKnownFormat(question);
  const answers = await Promise.all(hosts.map((host) => askHost(host, question)));
  let room = RESULT_BYTES;
  return answers.map((answer) => {
    const { length } = new TextEncoder().encode(JSON.stringify(answer));
    if (length > room) return null;
    room -= length;
    return answer;
  });
}

async function askHost(host: string, question: HostQuestion): Promise<HostAnswer<unknown>> {
  const worker = proxyActivities<ReportActivities>({
    taskQueue: hostQueue(host),
    summary: 'Report, changing nothing',
    scheduleToStartTimeout: '5s',
    startToCloseTimeout: '20s',
    retry: { maximumAttempts: 1 },
  });
  try {
    return { worker: 'up', report: await worker.reportHost(question) };
  } catch (error) {
    if (!(error instanceof ActivityFailure) || isCancellation(error)) throw error;
    if (timedOut(error, 'SCHEDULE_TO_START')) return { worker: 'none', reason: 'no unmoor worker is running there' };
    if (timedOut(error, 'START_TO_CLOSE')) return { worker: 'failed', reason: 'its worker did not answer in 20 s' };
    // This is the SDK's answer for an activity that the worker does not have.
    if (error.cause instanceof ApplicationFailure && error.cause.type === 'NotFoundError') {
      return { worker: 'old', reason: 'its worker is unmoor 0.1, which cannot report. Upgrade it' };
    }
    return { worker: 'failed', reason: `its worker failed: ${rootCause(error)?.slice(0, 300)}` };
  }
}
