// Removes the devices of volumes that the array has unmapped: brought back by a rescan, or never disconnected.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { detachRequest } from '../contract/detach-request.ts';
import { wwid as wwidName } from '../contract/names.ts';
import type { RoleContext, Service } from '../daemon/service.ts';
import type { Host } from '../host/host.ts';
import { findLeftovers, type Leftover } from '../host/sweep.ts';
import { messageOf } from '../util/errors.ts';
import { submit } from '../work/work.ts';

const PRUNE_MS = 86_400_000;
/** A sweep that has ended with the device still there is not started over and over. */
const RESUBMIT_MS = 60_000;
/** A volume that was never detached is left for this many sweeps, in case its disconnect is only late. */
const PATIENT_SWEEPS = 2;

interface SweepCandidate {
  sweeps: number;
  submittedAt: number;
}

export function startSweeper({ settings, log }: RoleContext, host: Host, client: Client): Service {
  const stop = new AbortController();
  let sightings = new Map<string, SweepCandidate>();
  let prunedAt = 0;

  async function clear({ wwid, generation }: Leftover, requestedAt: number): Promise<void> {
    const request = detachRequest({
      format: 1,
      host: host.name,
      volumes: [{ wwid, generation, addresses: [] }],
      ticket: randomUUID(),
      requestedAt,
      leftoversOnly: true,
      origin: { by: `the sweep on ${host.name}` },
    });
    await client.withAbortSignal(stop.signal, () => submit(client, request));
  }

  async function sweep(): Promise<void> {
    const began = Date.now();
    const leftovers = (await findLeftovers(host)).filter(({ wwid }) => wwidName.safeParse(wwid).success);
    const earlier = sightings;
    sightings = new Map();
    for (const leftover of leftovers) {
      const sighting = earlier.get(leftover.wwid) ?? { sweeps: 0, submittedAt: 0 };
      sightings.set(leftover.wwid, sighting);
      sighting.sweeps++;
      const isDue = leftover.tombstone || sighting.sweeps > PATIENT_SWEEPS;
      if (!isDue || began - sighting.submittedAt < RESUBMIT_MS) continue;
      await clear(leftover, began);
      sighting.submittedAt = began;
    }
    if (Date.now() - prunedAt > PRUNE_MS) {
      prunedAt = Date.now();
      await host.records.prune();
    }
  }

  const running = (async () => {
    while (await sleep(settings.host.sweep_interval, true, { signal: stop.signal }).catch(() => false)) {
      await sweep().catch((error: unknown) => log.warn({ error: messageOf(error) }, 'the sweep failed'));
    }
  })();
  return {
    async stop() {
      stop.abort();
      await running;
    },
  };
}
