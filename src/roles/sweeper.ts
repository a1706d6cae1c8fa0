// Removes the devices of volumes that the array has unmapped: brought back by a rescan, or never disconnected.
import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { detachRequest } from '../contract/detach-request.ts';
import { wwid as wwidName } from '../contract/names.ts';
import { periodic, type RoleContext, type Service } from '../daemon/service.ts';
import type { Host } from '../host/host.ts';
import { findLeftovers, type SweepCandidate } from '../host/sweep.ts';
import { messageOf } from '../util/errors.ts';
import { submit } from '../work/work.ts';

const PRUNE_MS = 86_400_000;
/** A sweep that has ended with the device still there is not started over and over. */
const RESUBMIT_MS = 60_000;
/** A volume that was never detached is left for this many sweeps, in case its disconnect is only late. */
const GRACE_SWEEPS = 2;

interface Sighting {
  sweeps: number;
  submittedAt: number;
}

export function startSweeper({ settings, log }: RoleContext, host: Host, client: Client): Service {
  let candidates = new Map<string, Sighting>();
  let prunedAt = 0;

  async function clear(
    { wwid, generation }: SweepCandidate,
    requestedAt: number,
    stopping: AbortSignal,
  ): Promise<void> {
    const request = detachRequest({
      format: 1,
      host: host.name,
      volumes: [{ wwid, generation, addresses: [] }],
      ticket: randomUUID(),
      requestedAt,
      leftoversOnly: true,
      origin: { by: `the sweep on ${host.name}` },
    });
    await client.withAbortSignal(stopping, () => submit(client, request));
  }

  async function sweep(stopping: AbortSignal): Promise<void> {
    const began = Date.now();
    const leftovers = (await findLeftovers(host)).filter(({ wwid }) => wwidName.safeParse(wwid).success);
    const earlier = candidates;
    candidates = new Map();
    for (const leftover of leftovers) {
      const candidate = earlier.get(leftover.wwid) ?? { sweeps: 0, submittedAt: 0 };
      candidates.set(leftover.wwid, candidate);
      candidate.sweeps++;
      const isDue = leftover.tombstone || candidate.sweeps > GRACE_SWEEPS;
      if (!isDue || began - candidate.submittedAt < RESUBMIT_MS) continue;
      await clear(leftover, began, stopping);
      candidate.submittedAt = began;
    }
    if (Date.now() - prunedAt > PRUNE_MS) {
      prunedAt = Date.now();
      await host.records.prune();
    }
  }

  return periodic(settings.host.sweep_interval, sweep, (error) =>
    log.warn({ error: messageOf(error) }, 'the sweep failed'),
  );
}
