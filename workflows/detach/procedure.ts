// The detach runbook. It knows nothing of Temporal, so the host worker can follow it alone when Temporal is down.

import { type DetachInput, subjectOf } from '../../src/contract/detach-request.ts';
import type { Held, Job, Task } from '../../src/contract/job.ts';
import { MANY_VOLUMES } from '../../src/contract/messages.ts';
import type { Blocker, Force, Item } from '../../src/contract/report.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';
import type { Answers, DetachSteps, RunbookStep, WatchJob } from '../../src/host/detach/detach-steps.ts';
import type { Change, WatchManyJob } from '../../src/host/detach/steps/watch-many.ts';

const AFTER: Record<RunbookStep, RunbookStep> = {
  inspect: 'flush',
  flush: 'verify',
  verify: 'removePaths',
  removePaths: 'logout',
  // It passes only by ending the volume's detach.
  logout: 'logout',
};

/** A path that has just failed takes the kernel about half a minute to give up on. */
const PASSING_MS = 60_000;
const LONGEST_WATCH_MS = 6 * 3_600_000;
const PATIENT_ROUNDS = 10;

const KEEPS_RETURNING: Blocker = {
  code: 'keeps-returning',
  message: 'a rescan brings the volume back each time it is removed',
  next: 'Stop whatever rescans this host. The detach goes on by itself then.',
};

/** Whoever runs the procedure: the workflow, or the host worker. */
export interface Supervisor {
  show(...items: Item[]): void;
  forceOn(subject: string): Force | undefined;
  /** Waits for `watch`, or gives undefined when `wake` holds or there is a signal that `subjects` have not heard. */
  park<T>(watch: () => Promise<T>, wake: () => boolean, subjects: string[]): Promise<T | undefined>;
  sleep(ms: number): Promise<void>;
  /** Explains a step that threw, or rethrows. */
  explain(error: unknown): Blocker;
  /** When true, volumes that are held up are left as they stand. */
  mustYield(): boolean;
  /** True while a history is replayed that was recorded before this change to the procedure. */
  predates?(change: 'shared-watch' | 'watch-faults'): boolean;
  /** Without it, each volume that is held up is watched alone. */
  watchMany?(job: WatchManyJob): Promise<Change[]>;
}

type Steps = Omit<DetachSteps, 'findVolumes'>;

interface DetachingVolume extends Task {
  wwid?: string;
  heldSince?: number;
  failedWatches?: number;
}

/** A volume that is held up. It is `waiting` until `parksAt`, and `blocked` from then on. */
interface HoldUp {
  volume: DetachingVolume;
  blocker: Blocker;
  parksAt: number;
}

export function jobOf({ ticket, requestedAt, instance, leftoversOnly, origin }: DetachInput, tasks: Task[]): Job {
  return { format: 1, ticket, requestedAt, instance, leftoversOnly, origin, tasks };
}

export function tasksOf(volumes: VolumeRequest[], force?: Force): Task[] {
  const bySubject = new Map(volumes.map((volume) => [subjectOf(volume), volume]));
  return [...bySubject].map(([subject, volume]) => ({ subject, volume, force, tries: 0, round: 0 }));
}

/** Volumes that are ready for the same step share it. One that is held up goes on alone, and delays no other. */
export function detachVolumes(input: DetachInput, steps: Steps, supervisor: Supervisor): Promise<void> {
  return advance('inspect', tasksOf(input.volumes));

  async function advance(step: RunbookStep, volumes: DetachingVolume[]): Promise<void> {
    if (volumes.length === 0) return;
    const answers = await attempt(step, volumes);
    if (!answers) return;
    const { outcomes, parkAfterMs } = answers;
    const [passed, revived, ended]: [DetachingVolume[], DetachingVolume[], Item[]] = [[], [], []];
    const held = new Map<DetachingVolume, Held>();
    for (const [at, volume] of volumes.entries()) {
      const outcome = outcomes[at];
      volume.wwid ??= outcome?.wwid;
      if (outcome?.kind === 'held') held.set(volume, outcome);
      else if (outcome?.kind === 'ended') ended.push({ ...nameOf(volume), ...outcome.ending });
      else (outcome?.kind === 'passed' ? passed : revived).push({ ...volume, tries: 0, heldSince: undefined });
    }
    const moving = passed.filter(({ round }) => round < PATIENT_ROUNDS);
    supervisor.show(
      ...ended,
      ...moving.map((volume): Item => ({ ...nameOf(volume), state: 'running', step: AFTER[step] })),
    );
    await Promise.all([advance(AFTER[step], passed), loopBack(revived), ...waitFor(step, held, parkAfterMs)]);
  }

  function waitFor(step: RunbookStep, held: Map<DetachingVolume, Held>, parkAfterMs: number): Promise<void>[] {
    for (const volume of held.keys()) volume.tries++;
    if (held.size > MANY_VOLUMES && supervisor.watchMany && !supervisor.predates?.('shared-watch')) {
      const holdUps = [...held].map(([volume, cause]) => holdUpOf(volume, cause, parkAfterMs));
      return [waitOutTogether(step, holdUps, parkAfterMs)];
    }
    return [...held].map(([volume, cause]) => waitOut(step, volume, cause, parkAfterMs));
  }

  /** A rescan has brought something back. */
  async function loopBack(volumes: DetachingVolume[]): Promise<void> {
    if (volumes.length === 0) return;
    const round = Math.max(...volumes.map((volume) => ++volume.round));
    if (round >= PATIENT_ROUNDS) showBlocked(volumes, 'flush', KEEPS_RETURNING);
    if (supervisor.mustYield()) return;
    if (round > 2) await rest(volumes, Math.min(100 * round, 5000));
    await advance('flush', volumes);
  }

  /** Watches until the cause has gone or an operator signals, then tries the step again. */
  async function waitOut(step: RunbookStep, volume: DetachingVolume, first: Held, parkAfterMs: number): Promise<void> {
    const force = forceOf(volume);
    let holdUp = holdUpOf(volume, first, parkAfterMs);
    let fault: Blocker | undefined;
    for (let held: Held | null | undefined = first; held && force === volume.force; ) {
      holdUp = holdUpOf(volume, held, parkAfterMs);
      supervisor.show(itemOf(step, holdUp));
      if (supervisor.mustYield()) return;
      const job: WatchJob = { ...jobOf(input, [taskOf(volume)]), blocker: held.blocker, forMs: watchMs([holdUp]) };
      held = await supervisor
        .park(
          () => steps.watch(job),
          () => forceOf(volume) !== force || supervisor.mustYield(),
          [volume.subject],
        )
        .catch((error: unknown): undefined => {
          fault = supervisor.explain(error);
        });
    }
    if (fault && !supervisor.mustYield() && !supervisor.predates?.('watch-faults')) {
      await restUnwatched(step, [holdUp], fault);
    }
    supervisor.show(retrying(step, holdUp));
    await advance(step, [volume]);
  }

  /** The same for many volumes, under one watch. Each goes on as soon as its own cause has gone. */
  async function waitOutTogether(step: RunbookStep, holdUps: HoldUp[], parkAfterMs: number): Promise<void> {
    if (holdUps.length === 0) return;
    supervisor.show(...holdUps.map((holdUp) => itemOf(step, holdUp)));
    if (supervisor.mustYield()) return;
    const changes = await watchTogether(step, holdUps);
    const news = new Map(changes?.map(({ subject, held }) => [subject, held]));
    const [ready, stillHeld]: [HoldUp[], HoldUp[]] = [[], []];
    for (const holdUp of holdUps) {
      const held = news.get(holdUp.volume.subject);
      if (!changes || held === null) ready.push(holdUp);
      else stillHeld.push(held ? holdUpOf(holdUp.volume, held, parkAfterMs) : holdUp);
    }
    supervisor.show(...ready.map((holdUp) => retrying(step, holdUp)));
    await Promise.all([advance(step, volumesOf(ready)), waitOutTogether(step, stillHeld, parkAfterMs)]);
  }

  /** Gives undefined when every volume is to be tried again. */
  async function watchTogether(step: RunbookStep, holdUps: HoldUp[]): Promise<Change[] | undefined> {
    const volumes = volumesOf(holdUps);
    const told = holdUps.map(({ blocker: { code, message } }) => ({ code, message }));
    const job: WatchManyJob = { ...jobOf(input, volumes.map(taskOf)), told, forMs: watchMs(holdUps) };
    try {
      return await supervisor.park(
        async () => supervisor.watchMany?.(job),
        supervisor.mustYield,
        volumes.map(subjectOfTask),
      );
    } catch (error) {
      await restUnwatched(step, holdUps, supervisor.explain(error));
      return undefined;
    }
  }

  /** While the watch fails, the volumes say so, and their step is tried less and less often. */
  async function restUnwatched(step: RunbookStep, holdUps: HoldUp[], fault: Blocker): Promise<void> {
    const volumes = volumesOf(holdUps);
    const failures = Math.min(...volumes.map(({ failedWatches = 0 }) => failedWatches));
    for (const volume of volumes) volume.failedWatches = failures + 1;
    const withFault = (blocker: Blocker): Blocker => ({ ...blocker, message: `${blocker.message}; ${fault.message}` });
    supervisor.show(...holdUps.map((holdUp) => itemOf(step, { ...holdUp, blocker: withFault(holdUp.blocker) })));
    await rest(volumes, backOffMs(failures));
  }

  /** A step that throws is no reason to give up: it parks, and is tried less and less often. */
  async function attempt(step: RunbookStep, volumes: DetachingVolume[]): Promise<Answers | undefined> {
    for (let failures = 0; ; failures++) {
      for (const volume of volumes) volume.force = forceOf(volume);
      try {
        return await steps[step](jobOf(input, volumes.map(taskOf)));
      } catch (error) {
        showBlocked(volumes, step, supervisor.explain(error));
      }
      if (supervisor.mustYield()) return undefined;
      await rest(volumes, backOffMs(failures));
    }
  }

  function forceOf({ subject }: DetachingVolume): Force | undefined {
    return supervisor.forceOn(subject) ?? input.force;
  }

  function showBlocked(volumes: DetachingVolume[], step: RunbookStep, blocker: Blocker): void {
    supervisor.show(...volumes.map((volume): Item => ({ ...nameOf(volume), state: 'blocked', step, blocker })));
  }

  function rest(volumes: DetachingVolume[], ms: number): Promise<void> {
    const never = (): boolean => false;
    return supervisor.park(() => supervisor.sleep(ms), never, volumes.map(subjectOfTask));
  }
}

function backOffMs(failures: number): number {
  return Math.min(1000 * 2 ** failures, 60_000);
}

function holdUpOf(volume: DetachingVolume, { blocker, passing }: Held, parkAfterMs: number): HoldUp {
  volume.heldSince ??= Date.now();
  return { volume, blocker, parksAt: volume.heldSince + (passing ? PASSING_MS : parkAfterMs) };
}

/** A watch ends in time for the next of its volumes to be shown as blocked. */
function watchMs(holdUps: HoldUp[]): number {
  const untilParked = holdUps.map(({ parksAt }) => parksAt - Date.now()).filter((ms) => ms > 0);
  return untilParked.length > 0 ? Math.min(...untilParked) : LONGEST_WATCH_MS;
}

function itemOf(step: RunbookStep, { volume, blocker, parksAt }: HoldUp): Item {
  return { ...nameOf(volume), state: Date.now() < parksAt ? 'waiting' : 'blocked', step, blocker };
}

function retrying(step: RunbookStep, { volume, blocker }: HoldUp): Item {
  return { ...nameOf(volume), state: 'waiting', step, blocker };
}

const volumesOf = (holdUps: HoldUp[]): DetachingVolume[] => holdUps.map(({ volume }) => volume);
const subjectOfTask = ({ subject }: Task): string => subject;

function nameOf({ subject, wwid }: DetachingVolume): Pick<Item, 'subject' | 'wwid'> {
  return { subject, wwid };
}

function taskOf({ subject, volume, force, tries, round }: DetachingVolume): Task {
  return { subject, volume, force, tries, round };
}
