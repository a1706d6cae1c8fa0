// Runs one step for a batch of volumes, and sends each volume on by its outcome.
import type { Blocker, Item } from '../../src/contract/report.ts';
import type { Answers, RunbookStep } from '../../src/host/detach/detach-steps.ts';
import { backOff } from '../shared/waiting.ts';
import { type DetachingVolume, type DetachRun, forceOf, itemOf, subjectsOf } from './context.ts';
import { jobOf } from './jobs.ts';
import { type StalledVolume, stalledVolume, waitThenRepeat } from './waits.ts';

/** How often a rescan may bring a volume back before the detach backs off, and before it shows as blocked. */
const BACK_OFF_FROM_ROUND = 3;
const BLOCKED_FROM_ROUND = 10;

const KEEPS_RETURNING: Blocker = {
  code: 'keeps-returning',
  message: 'a rescan brings the volume back each time it is removed',
  next: 'Stop whatever rescans this host. Retrying automatically.',
};

/** The volumes that did not pass a step. */
interface Dropouts {
  step: RunbookStep;
  parkAfterMs: number;
  ended: Item[];
  rescanned: DetachingVolume[];
  stalled: StalledVolume[];
}

export class Batch {
  readonly #run: DetachRun;
  #volumes: DetachingVolume[];
  /** Unset once it has run that step. */
  #startsAt: RunbookStep | undefined;
  #dropouts: Dropouts | undefined;

  constructor(run: DetachRun, startsAt: RunbookStep, volumes: DetachingVolume[]) {
    this.#run = run;
    this.#startsAt = startsAt;
    this.#volumes = volumes;
  }

  /** False for a step that the volumes had passed before this batch began, and when no volume is left. */
  needs(step: RunbookStep): boolean {
    if (this.#volumes.length === 0) return false;
    return this.#startsAt === undefined || this.#startsAt === step;
  }

  /** Only the volumes that pass stay in the batch. */
  run(step: RunbookStep): Promise<void> {
    this.#startsAt = undefined;
    // Stored histories fix this order: report the last step, start this one, then start the last step's dropouts.
    const dropouts = this.#dropouts;
    this.#dropouts = undefined;
    if (dropouts) {
      const running = this.#volumes.filter(({ round }) => round < BLOCKED_FROM_ROUND);
      const items = running.map((volume) => itemOf(volume, { state: 'running', step }));
      this.#run.supervisor.show(...dropouts.ended, ...items);
    }
    const answered = this.#tryUntilAnswered(step);
    if (dropouts) this.#branchOff(dropouts);
    return answered;
  }

  /** Deals with the dropouts of the last step that ran. */
  finish(): void {
    if (!this.#dropouts) return;
    this.#run.supervisor.show(...this.#dropouts.ended);
    this.#branchOff(this.#dropouts);
  }

  /** A step that throws blocks its volumes, and is tried again. */
  async #tryUntilAnswered(step: RunbookStep): Promise<void> {
    const { input, steps, supervisor } = this.#run;
    const volumes = this.#volumes;
    this.#volumes = [];
    for (let retries = 0; ; retries++) {
      for (const volume of volumes) volume.force = forceOf(this.#run, volume);
      try {
        return this.#sort(step, volumes, await steps[step](jobOf(input, volumes)));
      } catch (error) {
        showBlocked(this.#run, volumes, step, supervisor.blockerOf(error));
      }
      if (supervisor.mustStop()) return;
      await backOff(supervisor, subjectsOf(volumes), 'hostStep', retries);
    }
  }

  #sort(step: RunbookStep, volumes: DetachingVolume[], { outcomes, parkAfterMs }: Answers): void {
    const dropouts: Dropouts = { step, parkAfterMs, ended: [], rescanned: [], stalled: [] };
    for (const [at, volume] of volumes.entries()) {
      const outcome = outcomes[at];
      volume.wwid = volume.wwid ?? outcome?.wwid;
      const atNewStep = { ...volume, tries: 0, waitingSince: undefined };
      switch (outcome?.kind) {
        case 'passed':
          this.#volumes.push(atNewStep);
          break;
        case 'ended':
          dropouts.ended.push(itemOf(volume, outcome.ending));
          break;
        case 'held':
          volume.tries++;
          dropouts.stalled.push(stalledVolume(volume, outcome, parkAfterMs));
          break;
        default:
          dropouts.rescanned.push(atNewStep);
      }
    }
    this.#dropouts = dropouts;
  }

  #branchOff({ step, parkAfterMs, rescanned, stalled }: Dropouts): void {
    if (rescanned.length > 0) this.#run.branch(restartAtFlush(this.#run, rescanned));
    waitThenRepeat({ ...this.#run, step, parkAfterMs }, stalled);
  }
}

/** A rescan has brought these volumes back. */
async function restartAtFlush(run: DetachRun, volumes: DetachingVolume[]): Promise<void> {
  const { supervisor } = run;
  for (const volume of volumes) volume.round++;
  const round = Math.max(...volumes.map((volume) => volume.round));
  if (round >= BLOCKED_FROM_ROUND) showBlocked(run, volumes, 'flush', KEEPS_RETURNING);
  if (supervisor.mustStop()) return;
  if (round >= BACK_OFF_FROM_ROUND) {
    await backOff(supervisor, subjectsOf(volumes), 'rescan', round - BACK_OFF_FROM_ROUND);
  }
  run.startBatch('flush', volumes);
}

function showBlocked(run: DetachRun, volumes: DetachingVolume[], step: RunbookStep, blocker: Blocker): void {
  run.supervisor.show(...volumes.map((volume) => itemOf(volume, { state: 'blocked', step, blocker })));
}
