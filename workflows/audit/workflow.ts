// auditCloud: has each array audited by a control worker that has it. It schedules only activities that read.
import { proxyActivities } from '@temporalio/workflow';
import type { AuditActivities } from '../../activities/audit/audit.ts';
import type { AuditInput, AuditPart } from '../../src/contract/audit.ts';
import { watchQueue } from '../../src/contract/delete-request.ts';
import { failedStep, requireKnownFormat, timedOut } from '../shared/failures.ts';

/** Temporal allows a result 2 MB, which must also name every host that is down. */
const FINDINGS_BYTES = 1_700_000;

export interface AuditResult {
  parts: AuditPart[];
  /** The arrays whose control worker did not audit them. */
  failures: { array: string; reason: string }[];
}

/** The steps' queue can have a long backlog of deletes, and the waits' queue has none. */
function workerFor(array?: string): AuditActivities {
  return proxyActivities({
    taskQueue: watchQueue(array),
    summary: `Audit ${array ? `array ${array}` : 'the cloud'}, changing nothing`,
    scheduleToStartTimeout: array ? '30s' : undefined,
    startToCloseTimeout: '1h',
    heartbeatTimeout: '20s',
    retry: { maximumAttempts: 3 },
  });
}

export async function auditCloud(input: AuditInput): Promise<AuditResult> {
  requireKnownFormat(input);
  const { elsewhere, ...first } = await workerFor().auditArrays({ ...input, bytes: FINDINGS_BYTES });
  const result: AuditResult = { parts: [first], failures: [] };
  const bytes = (FINDINGS_BYTES - first.packedFindings.length) / elsewhere.length;
  const auditOne = async (array: string): Promise<void> => {
    try {
      result.parts.push(await workerFor(array).auditArrays({ ...input, array, bytes }));
    } catch (error) {
      const absent = timedOut(error, 'SCHEDULE_TO_START');
      result.failures.push({ array, reason: absent ? 'its control worker is not running' : failedStep(error).message });
    }
  };
  await Promise.all(elsewhere.map(auditOne));
  return result;
}
