// What a detach does with volumes that have met a blocker: it watches the blocker, then repeats the step.
import type { Held } from '../../src/contract/job.ts';
import { MANY_VOLUMES } from '../../src/contract/messages.ts';
import type { Blocker, Item } from '../../src/contract/report.ts';
import type { RunbookStep } from '../../src/host/detach/detach-steps.ts';
import type { Change } from '../../src/host/detach/steps/watch-many.ts';
import { backOff } from '../shared/waiting.ts';
import { type DetachingVolume, type DetachRun, forceOf, itemOf, subjectsOf } from './context.ts';
import { jobOf } from './jobs.ts';

/** How long a transient blocker counts as waiting. The kernel takes about half a minute to give up on a failed path. */
const TRANSIENT_MS = 60_000;
const LONGEST_WATCH_MS = 6 * 3_600_000;

/** A volume that has met a blocker. It is `waiting` until `blockedAt`, and `blocked` from then on. */
export interface StalledVolume {
  volume: DetachingVolume;
  blocker: Blocker;
  blockedAt: number;
}

interface StalledStep extends DetachRun {
  step: RunbookStep;
  /** The host's `park_after`. */
  parkAfterMs: number;
}

export function stalledVolume(volume: DetachingVolume, held: Held, parkAfterMs: number): StalledVolume {
  volume.waitingSince = volume.waitingSince ?? Date.now();
  const graceMs = held.passing ? TRANSIENT_MS : parkAfterMs;
  return { volume, blocker: held.blocker, blockedAt: volume.waitingSince + graceMs };
}

/** Each volume repeats the step as soon as its own blocker has cleared, or an operator signals. */
export function waitThenRepeat(run: StalledStep, stalled: StalledVolume[]): void {
  const { supervisor } = run;
  if (stalled.length > MANY_VOLUMES && supervisor.watchMany && !supervisor.isReplaying01?.()) {
    run.branch(waitTogether(run, stalled));
    return;
  }
  for (const one of stalled) run.branch(waitAlone(run, one));
}

async function waitAlone(run: StalledStep, first: StalledVolume): Promise<void> {
  const { input, steps, supervisor, step } = run;
  const { volume } = first;
  const isNewlyForced = (): boolean => forceOf(run, volume) !== volume.force;
  let stalled = first;
  let watchFailure: Blocker | undefined;
  while (!isNewlyForced()) {
    supervisor.show(stalledItem(step, stalled));
    if (supervisor.mustStop()) return;
    const job = { ...jobOf(input, [volume]), blocker: stalled.blocker, forMs: watchMs([stalled]) };
    const stillHeld = await supervisor
      .waitOnBlocker({
        subjects: [volume.subject],
        watch: () => steps.watch(job),
        wakeIf: () => isNewlyForced() || supervisor.mustStop(),
      })
      .catch((error: unknown): undefined => {
        watchFailure = supervisor.blockerOf(error);
      });
    if (!stillHeld) break;
    stalled = stalledVolume(volume, stillHeld, run.parkAfterMs);
  }
  if (watchFailure && !supervisor.mustStop() && !supervisor.isReplaying01?.()) {
    await backOffUnwatched(run, [stalled], watchFailure);
  }
  repeatStep(run, [stalled]);
}

/** One watch for many volumes, since a watch each would fill the history. */
async function waitTogether(run: StalledStep, first: StalledVolume[]): Promise<void> {
  const { supervisor, step } = run;
  let remaining = first;
  while (remaining.length > 0) {
    supervisor.show(...remaining.map((stalled) => stalledItem(step, stalled)));
    if (supervisor.mustStop()) return;
    const changes = await watchTogether(run, remaining);
    if (!changes) return repeatStep(run, remaining);

    const heldBySubject = new Map(changes.map(({ subject, held }) => [subject, held]));
    const cleared: StalledVolume[] = [];
    const stillStalled: StalledVolume[] = [];
    for (const stalled of remaining) {
      const held = heldBySubject.get(stalled.volume.subject);
      if (held === null) cleared.push(stalled);
      else if (held === undefined) stillStalled.push(stalled);
      else stillStalled.push(stalledVolume(stalled.volume, held, run.parkAfterMs));
    }
    repeatStep(run, cleared);
    remaining = stillStalled;
  }
}

/** Gives undefined when every volume is to repeat the step. */
async function watchTogether(run: StalledStep, stalled: StalledVolume[]): Promise<Change[] | undefined> {
  const { input, supervisor } = run;
  const volumes = volumesOf(stalled);
  const told = stalled.map(({ blocker: { code, message } }) => ({ code, message }));
  const job = { ...jobOf(input, volumes), told, forMs: watchMs(stalled) };
  try {
    return await supervisor.waitOnBlocker({
      subjects: subjectsOf(volumes),
      watch: async () => supervisor.watchMany?.(job),
      wakeIf: supervisor.mustStop,
    });
  } catch (error) {
    await backOffUnwatched(run, stalled, supervisor.blockerOf(error));
    return undefined;
  }
}

/** The watch itself has failed. The volumes say so, and back off before they repeat the step. */
async function backOffUnwatched(run: StalledStep, stalled: StalledVolume[], failure: Blocker): Promise<void> {
  const volumes = volumesOf(stalled);
  const retries = Math.min(...volumes.map(({ failedWatches = 0 }) => failedWatches));
  for (const volume of volumes) volume.failedWatches = retries + 1;
  const items = stalled.map((one) => {
    const blocker = { ...one.blocker, message: `${one.blocker.message}; ${failure.message}` };
    return stalledItem(run.step, { ...one, blocker });
  });
  run.supervisor.show(...items);
  await backOff(run.supervisor, subjectsOf(volumes), 'hostStep', retries);
}

function repeatStep(run: StalledStep, stalled: StalledVolume[]): void {
  const { step } = run;
  run.supervisor.show(...stalled.map(({ volume, blocker }) => itemOf(volume, { state: 'waiting', step, blocker })));
  run.startBatch(step, volumesOf(stalled));
}

/** A watch ends in time for the next of its volumes to be shown as blocked. */
function watchMs(stalled: StalledVolume[]): number {
  const untilBlocked = stalled.map(({ blockedAt }) => blockedAt - Date.now()).filter((ms) => ms > 0);
  return untilBlocked.length > 0 ? Math.min(...untilBlocked) : LONGEST_WATCH_MS;
}

function stalledItem(step: RunbookStep, { volume, blocker, blockedAt }: StalledVolume): Item {
  return itemOf(volume, { state: Date.now() < blockedAt ? 'waiting' : 'blocked', step, blocker });
}

function volumesOf(stalled: StalledVolume[]): DetachingVolume[] {
  return stalled.map(({ volume }) => volume);
}
