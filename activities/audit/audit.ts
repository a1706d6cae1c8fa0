// The audit, as one activity. The listings are far too large for a history, so they never leave this worker.
import type { Client } from '@temporalio/client';
import { z } from 'zod';
import { audit } from '../../src/audit/audit.ts';
import { deviceKey, type Sources } from '../../src/audit/look.ts';
import { pack } from '../../src/audit/packing.ts';
import { arraySerial } from '../../src/contract/array-names.ts';
import { type AuditPart, FINDING_KINDS, type Unaudited } from '../../src/contract/audit.ts';
import { origin } from '../../src/contract/names.ts';
import { required } from '../../src/openstack/cloud.ts';
import type { Logger } from '../../src/util/log.ts';
import { listDevices } from '../../src/vmax/unisphere/inventory.ts';
import { queueEntryOf } from '../../src/work/array-queue.ts';
import { openExecutions, toFound } from '../../src/work/find-work.ts';
import { askHosts } from '../../src/work/fleet.ts';
import type { ArrayAccess } from '../array/access.ts';
import { activity } from '../context.ts';

const auditInput = z.object({
  format: z.literal(1),
  origin,
  settleMs: z.number().nonnegative(),
  stuckAfterMs: z.number().nonnegative(),
  skip: z.array(z.enum(FINDING_KINDS)),
  /** Unset, it is all that no other control worker has. */
  array: arraySerial.optional(),
  /** The room for its findings. */
  bytes: z.number(),
});

export interface AuditActivities {
  /** `elsewhere` are the arrays that only other control workers have. */
  auditArrays(input: z.infer<typeof auditInput>): Promise<AuditPart & { elsewhere: string[] }>;
}

export function auditActivities(log: Logger, access: ArrayAccess, client: Client): AuditActivities {
  return {
    auditArrays: activity(log, auditInput, async (input, { signal }) => {
      const { array } = input;
      const serials = array ? [array] : access.ownSerials();
      const elsewhere = array ? [] : (await access.fleet.servedArrays()).filter((serial) => !serials.includes(serial));
      const sources: Sources = {
        cloud: () => required(access.cloud()),
        serials,
        listDevices: async (serial) => (await access.open(serial)).failover.through(listDevices),
        askHosts: (hosts) => askHosts(client, hosts, 'inventory', input.origin),
        openWork: () => namesInOpenWork(client),
      };
      const covers = (serial: string): boolean => (array ? serial === array : !elsewhere.includes(serial));
      const { findings, unaudited, ...coverage } = await audit(sources, { ...input, covers, signal });
      const faulty = access
        .faultyBackends()
        .filter(({ serial }) => covers(serial ?? ''))
        .map(({ name, serial, message }): Unaudited => ({ source: 'array', name: serial ?? name, reason: message }));
      return { ...(await pack(findings, input.bytes)), unaudited: [...faulty, ...unaudited], ...coverage, elsewhere };
    }),
  };
}

async function namesInOpenWork(client: Client): Promise<Set<string>> {
  const names = (await openExecutions(client)).flatMap((info) => {
    const { instance, items } = toFound(info);
    const { array, device } = queueEntryOf(info) ?? {};
    return [
      instance,
      array && device && deviceKey(array, device),
      ...items.flatMap((item) => [item.subject, item.wwid]),
    ];
  });
  return new Set(names.filter((name) => name !== undefined));
}
