// Removes what a rescan has brought back of a detached volume, once the array has unmapped it.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { detachRequest } from '../../workflows/detach-request.ts';
import { messageOf } from '../errors.ts';
import type { Host } from '../host/host.ts';
import { deadTombstones } from '../host/scan.ts';
import type { RoleContext, Service } from './role.ts';
import { submit } from './work.ts';

const PRUNE_MS = 86_400_000;
/** A sweep that has ended with the device still there is not started over and over. */
const RESUBMIT_MS = 60_000;

export function startSweeper({ settings, log }: RoleContext, host: Host, client: Client): Service {
  const stop = new AbortController();
  let submitted = new Map<string, number>();
  let prunedAt = 0;

  async function sweep(): Promise<void> {
    const earlier = submitted;
    submitted = new Map();
    for (const { wwid, generation } of await deadTombstones(host)) {
      let at = earlier.get(wwid) ?? 0;
      if (Date.now() - at > RESUBMIT_MS) {
        at = Date.now();
        const request = detachRequest({
          format: 1,
          host: host.name,
          volumes: [{ wwid, generation, addresses: [] }],
          ticket: randomUUID(),
          requestedAt: at,
          leftoversOnly: true,
          origin: { by: `the tombstone sweep on ${host.name}` },
        });
        await client.withAbortSignal(stop.signal, () => submit(client, request));
      }
      submitted.set(wwid, at);
    }
    if (Date.now() - prunedAt > PRUNE_MS) {
      prunedAt = Date.now();
      await host.records.prune();
    }
  }

  const running = (async () => {
    while (await sleep(settings.host.sweep_interval, true, { signal: stop.signal }).catch(() => false)) {
      await sweep().catch((error: unknown) => log.warn({ error: messageOf(error) }, 'the tombstone sweep failed'));
    }
  })();
  return {
    async stop() {
      stop.abort();
      await running;
    },
  };
}
