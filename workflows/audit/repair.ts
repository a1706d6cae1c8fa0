// repairFinding: one repair that the audit has proposed. It never waits on a blocker: it is refused, and can be repeated.
import { proxyActivities } from '@temporalio/workflow';
import type { CinderRepairs } from '../../activities/audit/cinder-repairs.ts';
import type { DeviceRepairs } from '../../activities/audit/device-repairs.ts';
import { stepQueue } from '../../src/contract/delete-request.ts';
import { HEARTBEAT_TIMEOUT } from '../../src/contract/messages.ts';
import type { RepairInput } from '../../src/contract/repair.ts';
import type { Ending } from '../../src/contract/report.ts';
import { requireKnownFormat } from '../shared/failures.ts';

export async function repairFinding(input: RepairInput): Promise<Ending> {
  requireKnownFormat(input);
  const steps = proxyActivities<CinderRepairs & DeviceRepairs>({
    taskQueue: stepQueue('array' in input ? input.array : undefined),
    scheduleToStartTimeout: '5m',
    startToCloseTimeout: '30m',
    heartbeatTimeout: HEARTBEAT_TIMEOUT,
    retry: { initialInterval: '250ms', maximumAttempts: 4 },
  });
  switch (input.kind) {
    case 'stale-export': {
      const departures = await steps.planUnmap(input);
      if (!Array.isArray(departures)) return departures;
      if (!input.dryRun) return steps.unmapDevice({ ...input, departures });
      const groups = departures.map(({ group }) => group).join(', ');
      return { state: 'done', outcome: 'would-unmap', message: `device ${input.device} would leave ${groups}` };
    }
    case 'stale-snapshot':
      return steps.terminateStaleSnapshots(input);
    case 'stuck-volume':
      return steps.resetStuckVolume(input);
    case 'missing-device':
      return steps.dropMissingVolume(input);
  }
}
