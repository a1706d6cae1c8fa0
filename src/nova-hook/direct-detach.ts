// The host worker's own attempt at a detach, for when Temporal or the control workers are down.
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunbookSteps } from '../../workflows/detach/context.ts';
import { detachVolumes } from '../../workflows/detach/procedure.ts';
import { type DetachInput, subjectOf } from '../contract/detach-request.ts';
import { type Item, isOpen } from '../contract/report.ts';
import { stepFailed } from '../host/detach/blockers.ts';
import { detachSteps } from '../host/detach/detach-steps.ts';
import type { Host } from '../host/host.ts';
import { messageOf } from '../util/errors.ts';
import { auditor, type Logger } from '../util/log.ts';

/**
 * Follows the workflow's procedure, under the same locks and with the same ticket, until each volume has ended or is
 * blocked, or `signal` aborts. A workflow that runs later carries on from what this has pinned.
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
  const allBlocked = new AbortController();
  const stopWaiting = AbortSignal.any([signal, allBlocked.signal]);
  const runbookSteps: RunbookSteps = {
    inspect: (job) => steps.inspect(job, attempt),
    flush: (job) => steps.flush(job, attempt),
    verify: (job) => steps.verify(job, attempt),
    removePaths: (job) => steps.removePaths(job, attempt),
    logout: (job) => steps.logout(job, attempt),
    watch: (job) => steps.watch(job, { ...attempt, signal: stopWaiting }),
  };
  await detachVolumes(input, runbookSteps, {
    show(...changed) {
      for (const item of changed) items.set(item.subject, item);
      const open = [...items.values()].filter(isOpen);
      if (open.every(({ state }) => state === 'blocked')) allBlocked.abort();
    },
    forceOn: () => undefined,
    waitOnBlocker: ({ watch }) => watch(),
    sleep: (ms) => sleep(ms, undefined, { signal: stopWaiting }).catch(() => undefined),
    blockerOf: (error) =>
      stepFailed(signal.aborted ? 'the time for a direct attempt ran out' : messageOf(error)).blocker,
    mustStop: () => stopWaiting.aborted,
  });
  return [...items.values()];
}
