// The host worker's answer to `unmoor hosts`, `scan --host` and the audit. It changes nothing.
import {
  type HostHealth,
  type HostInventory,
  type HostQuestion,
  hostQuestion,
} from '../../src/contract/host-report.ts';
import type { Host } from '../../src/host/host.ts';
import { inventoryOf, scanHost } from '../../src/host/scan.ts';
import type { Logger } from '../../src/util/log.ts';
import { activity } from '../context.ts';

export type WorkerFacts = Omit<HostHealth, 'leftovers'>;

export interface ReportActivities {
  reportHost(question: HostQuestion): Promise<HostHealth | HostInventory>;
}

export function reportActivities(host: Host, log: Logger, workerFacts: () => Promise<WorkerFacts>): ReportActivities {
  return {
    reportHost: activity(log, hostQuestion, async ({ about }): Promise<HostHealth | HostInventory> => {
      if (about === 'inventory') return inventoryOf(host);
      const [facts, leftovers] = await Promise.all([workerFacts(), scanHost(host, { fromElsewhere: true })]);
      return { ...facts, leftovers };
    }),
  };
}
