// The detach runbook. It knows nothing of Temporal, so the host worker can follow it alone when Temporal is down.
import type { Answers, DetachSteps, RunbookStep, WatchJob } from '../src/host/detach-steps.ts';
import type { Held, Job, Task } from '../src/host/job.ts';
import type { VolumeRequest } from '../src/host/volume.ts';
import type { Blocker, Ending, Force, Item } from '../src/report.ts';
import { type DetachInput, subjectOf } from './detach-request.ts';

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
  /** Waits for `watch`, or gives undefined when an operator signals or `wake` holds. */
  park<T>(watch: () => Promise<T>, wake?: () => boolean): Promise<T | undefined>;
  sleep(ms: number): Promise<void>;
  /** Explains a step that threw, or rethrows. */
  explain(error: unknown): Blocker;
  /** When true, volumes that are held up are left as they stand. */
  mustYield(): boolean;
}

interface Volume extends Task {
  wwid?: string;
  heldSince?: number;
  parked?: boolean;
}

export function jobOf({ ticket, requestedAt, instance, leftoversOnly, origin }: DetachInput, tasks: Task[]): Job {
  return { format: 1, ticket, requestedAt, instance, leftoversOnly, origin, tasks };
}

export function tasksOf(volumes: VolumeRequest[], force?: Force): Task[] {
  const bySubject = new Map(volumes.map((volume) => [subjectOf(volume), volume]));
  return [...bySubject].map(([subject, volume]) => ({ subject, volume, force, tries: 0, round: 0 }));
}

/** Volumes that are ready for the same step share it. One that is held up goes on alone, and delays no other. */
export function detachVolumes(input: DetachInput, steps: DetachSteps, supervisor: Supervisor): Promise<void> {
  return advance('inspect', tasksOf(input.volumes));

  async function advance(step: RunbookStep, volumes: Volume[]): Promise<void> {
    if (volumes.length === 0) return;
    const answers = await attempt(step, volumes);
    if (!answers) return;
    const [passed, revived, ended]: [Volume[], Volume[], Item[]] = [[], [], []];
    const waits = volumes.map((volume, at) => {
      const outcome = answers.outcomes[at];
      volume.wwid ??= outcome?.wwid;
      if (outcome?.kind === 'held') return () => waitOut(step, volume, outcome, answers.parkAfterMs);
      if (outcome?.kind === 'ended') ended.push(endingOf(volume, outcome.ending));
      else (outcome?.kind === 'passed' ? passed : revived).push({ ...volume, tries: 0, heldSince: undefined });
      return undefined;
    });
    const moving = passed.filter(({ round }) => round < PATIENT_ROUNDS);
    supervisor.show(
      ...ended,
      ...moving.map((volume): Item => ({ ...nameOf(volume), state: 'running', step: AFTER[step] })),
    );
    await Promise.all([advance(AFTER[step], passed), loopBack(revived), ...waits.map((wait) => wait?.())]);
  }

  /** A rescan has brought something back. */
  async function loopBack(volumes: Volume[]): Promise<void> {
    if (volumes.length === 0) return;
    const round = Math.max(...volumes.map((volume) => ++volume.round));
    if (round >= PATIENT_ROUNDS) showBlocked(volumes, 'flush', KEEPS_RETURNING);
    if (supervisor.mustYield()) return;
    if (round > 2) await supervisor.park(() => supervisor.sleep(Math.min(100 * round, 5000)));
    await advance('flush', volumes);
  }

  /** Watches until the cause has gone or an operator signals, then tries the step again. */
  async function waitOut(step: RunbookStep, volume: Volume, first: Held, parkAfterMs: number): Promise<void> {
    const force = forceOf(volume);
    let blocker = first.blocker;
    volume.tries++;
    volume.heldSince ??= Date.now();
    for (let held: Held | null | undefined = first; held && force === volume.force; ) {
      blocker = held.blocker;
      const left: number = volume.heldSince + (held.passing ? PASSING_MS : parkAfterMs) - Date.now();
      volume.parked ||= left <= 0;
      supervisor.show({ ...nameOf(volume), state: left > 0 ? 'waiting' : 'blocked', step, blocker });
      if (supervisor.mustYield()) return;
      const job: WatchJob = { ...jobOf(input, [taskOf(volume)]), blocker, forMs: left > 0 ? left : LONGEST_WATCH_MS };
      held = await supervisor
        .park(
          () => steps.watch(job),
          () => forceOf(volume) !== force || supervisor.mustYield(),
        )
        .catch((error: unknown) => void supervisor.explain(error));
    }
    supervisor.show({ ...nameOf(volume), state: 'waiting', step, blocker });
    await advance(step, [volume]);
  }

  /** A step that throws is no reason to give up: it parks, and is tried less and less often. */
  async function attempt(step: RunbookStep, volumes: Volume[]): Promise<Answers | undefined> {
    for (let failures = 0; ; failures++) {
      for (const volume of volumes) volume.force = forceOf(volume);
      try {
        return await steps[step](jobOf(input, volumes.map(taskOf)));
      } catch (error) {
        showBlocked(volumes, step, supervisor.explain(error));
      }
      if (supervisor.mustYield()) return undefined;
      await supervisor.park(() => supervisor.sleep(Math.min(1000 * 2 ** failures, 60_000)));
    }
  }

  function forceOf({ subject }: Volume): Force | undefined {
    return supervisor.forceOn(subject) ?? input.force;
  }

  function showBlocked(volumes: Volume[], step: RunbookStep, blocker: Blocker): void {
    for (const volume of volumes) volume.parked = true;
    supervisor.show(...volumes.map((volume): Item => ({ ...nameOf(volume), state: 'blocked', step, blocker })));
  }

  /** Nova gave up when the detach parked, and does not know that it has finished since. */
  function endingOf(volume: Volume, ending: Ending): Item {
    const repeat = ending.state === 'done' && volume.parked && input.thenRepeat;
    return {
      ...nameOf(volume),
      ...(repeat ? { ...ending, message: `${ending.message}. Now repeat: ${repeat}` } : ending),
    };
  }
}

function nameOf({ subject, wwid }: Volume): Pick<Item, 'subject' | 'wwid'> {
  return { subject, wwid };
}

function taskOf({ subject, volume, force, tries, round }: Volume): Task {
  return { subject, volume, force, tries, round };
}
