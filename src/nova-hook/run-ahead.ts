// The host worker's own pass through the runbook, which starts at once and needs no Temporal.
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import type { RunbookSteps } from '../../workflows/detach/context.ts';
import { detachVolumes } from '../../workflows/detach/procedure.ts';
import { type DetachInput, subjectOf } from '../contract/detach-request.ts';
import type { Job } from '../contract/job.ts';
import { type Item, isOpen } from '../contract/report.ts';
import { stepFailed } from '../host/detach/blockers.ts';
import { type Answers, detachSteps, type RunbookStep } from '../host/detach/detach-steps.ts';
import { type Attempt, stepOf } from '../host/detach/fence.ts';
import { Handover } from '../host/detach/handover.ts';
import { watchMany } from '../host/detach/steps/watch-many.ts';
import type { Host } from '../host/host.ts';
import { messageOf } from '../util/errors.ts';
import { auditor, type Logger } from '../util/log.ts';

/** As for an activity. A device agent that has died, for one, is started again by the next try. */
const TRIES = 3;
const RETRY_MS = 50;

export interface AheadOptions {
  log: Logger;
  /** No step begins to remove anything once this has aborted. */
  signal: AbortSignal;
  /** Wraps each step. `run` takes a listener for volumes that are gone before the step has ended. */
  around?(step: RunbookStep, job: Job, run: (onGone?: Attempt['onGone']) => Promise<Answers>): Promise<Answers>;
  /** Hears where the volumes are. One that is gone counts as done here, though its records are still to be written. */
  onProgress?(items: Item[]): void;
}

export function startingItems({ volumes }: DetachInput): Item[] {
  return [...new Set(volumes.map(subjectOf))].map((subject) => ({ subject, state: 'running', step: 'inspect' }));
}

/**
 * Follows the workflow's procedure with the workflow's ticket, until each volume has ended or is blocked, or `signal`
 * aborts. A volume stays locked from step to step for as long as it passes them.
 */
export async function runAhead(host: Host, input: DetachInput, options: AheadOptions): Promise<Item[]> {
  const { log, signal, around = (_step, _job, run) => run(), onProgress } = options;
  const items = new Map(startingItems(input).map((item) => [item.subject, item]));
  const gone = new Map<string, Item>();
  const report = (): void => onProgress?.([...items.values()].map((item) => gone.get(item.subject) ?? item));
  const allBlocked = new AbortController();
  const stopWaiting = AbortSignal.any([signal, allBlocked.signal]);

  const steps = detachSteps(host);
  const handover = new Handover();
  const audit = auditor(log, input.origin);
  const runStep = (step: RunbookStep) => (job: Job) =>
    around(step, job, (listener) => {
      const attempt: Attempt = {
        audit: (action, about) => audit(action, { step, ...about }),
        signal,
        handover,
        async onGone(task, outcome) {
          await listener?.(task, outcome);
          gone.set(task.subject, { subject: task.subject, wwid: outcome.wwid, ...outcome.ending });
          report();
          // The answer goes out first.
          await setImmediate();
        },
      };
      return withRetries(() => steps[step](job, attempt), signal);
    });
  const watching: Attempt = { audit, signal: stopWaiting };
  const runbookSteps: RunbookSteps = {
    inspect: runStep('inspect'),
    flush: runStep('flush'),
    verify: runStep('verify'),
    removePaths: runStep('removePaths'),
    logout: runStep('logout'),
    watch: (job) => steps.watch(job, watching),
  };
  await detachVolumes(input, runbookSteps, {
    show(...changed) {
      for (const item of changed) items.set(item.subject, item);
      const open = [...items.values()].filter(isOpen);
      if (open.every(({ state }) => state === 'blocked')) allBlocked.abort();
      report();
    },
    forceOn: () => undefined,
    waitOnBlocker: ({ watch }) => watch(),
    sleep: (ms) => sleep(ms, undefined, { signal: stopWaiting }).catch(() => undefined),
    blockerOf: (error) => stepFailed(messageOf(signal.aborted ? signal.reason : error)).blocker,
    mustStop: () => stopWaiting.aborted,
    watchMany: (job) => watchMany(stepOf(host, job, watching), job),
  });
  return [...items.values()];
}

async function withRetries(step: () => Promise<Answers>, signal: AbortSignal): Promise<Answers> {
  for (let tries = 1; ; tries++) {
    try {
      return await step();
    } catch (error) {
      if (tries === TRIES || signal.aborted) throw error;
    }
    await sleep(RETRY_MS);
  }
}
