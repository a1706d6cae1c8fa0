// The host worker's own attempt at a detach, for when Temporal or the control workers are down.
import { setTimeout as sleep } from 'node:timers/promises';
import { detachVolumes } from '../../workflows/detach/procedure.ts';
import { type DetachInput, subjectOf } from '../contract/detach-request.ts';
import { type Item, isOpen } from '../contract/report.ts';
import { stepFailed } from '../host/detach/blockers.ts';
import { detachSteps } from '../host/detach/detach-steps.ts';
import type { Host } from '../host/host.ts';
import { messageOf } from '../util/errors.ts';
import { auditor, type Logger } from '../util/log.ts';

/**
 * Follows the workflow's procedure, under the same locks and with the same ticket, until each volume has ended or
 * parked, or `signal` aborts. A workflow that runs later carries on from what this has pinned.
 */
export async function detachDirectly(
  host: Host,
  input: DetachInput,
  log: Logger,
  signal: AbortSignal,
): Promise<Item[]> {
  const items = new Map<string, Item>(
    input.volumes.map(subjectOf).map((subject) => [subject, { subject, state: 'running', step: 'inspect' }]),
  );
  const steps = detachSteps(host);
  const attempt = { audit: auditor(log, input.origin), signal };
  const parked = (): boolean => [...items.values()].filter(isOpen).every(({ state }) => state === 'blocked');
  const ended = new AbortController();
  const waiting = AbortSignal.any([signal, ended.signal]);
  const bound = Object.fromEntries(
    Object.entries(steps).map(([name, step]) => [
      name,
      (job: never) => step(job, name === 'watch' ? { ...attempt, signal: waiting } : attempt),
    ]),
  );
  await detachVolumes(input, bound as Parameters<typeof detachVolumes>[1], {
    show(...changed) {
      for (const item of changed) items.set(item.subject, item);
      if (parked()) ended.abort();
    },
    forceOn: () => undefined,
    park: (watch) => watch(),
    sleep: (ms) => sleep(ms, undefined, { signal: waiting }).catch(() => undefined),
    explain: (error) => stepFailed(signal.aborted ? 'the time for a direct attempt ran out' : messageOf(error)).blocker,
    mustYield: () => waiting.aborted,
  });
  return [...items.values()];
}
