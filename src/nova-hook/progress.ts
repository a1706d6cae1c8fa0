// What this host's own activities have found, which the hook can know without asking Temporal.
import type { StepListener } from '../../activities/host/steps.ts';
import type { Job } from '../contract/job.ts';
import type { Item } from '../contract/report.ts';
import type { Answers, RunbookStep } from '../host/detach/detach-steps.ts';

export interface FollowedDetach {
  /** When a step last let a volume through. */
  movedAt: number;
  /** Resolves once every volume has been seen gone and has its tombstone. */
  detached: Promise<Item[]>;
  stop(): void;
}

type Listener = (step: RunbookStep, job: Job, answers: Answers) => void;

export class StepAnswers {
  readonly #listeners = new Map<Listener, string>();

  readonly note: StepListener = (workflowId, step, job, answers) => {
    for (const [listener, followed] of this.#listeners) if (followed === workflowId) listener(step, job, answers);
  };

  follow(workflowId: string, subjects: string[]): FollowedDetach {
    const items = new Map<string, Item>();
    let finish: (all: Item[]) => void;
    const followed: FollowedDetach = {
      movedAt: 0,
      detached: new Promise((resolve) => {
        finish = resolve;
      }),
      stop: () => void this.#listeners.delete(listener),
    };
    const listener: Listener = (step, { tasks }, { outcomes }) => {
      tasks.forEach(({ subject }, at) => {
        const outcome = outcomes[at];
        if (outcome?.kind === 'passed') followed.movedAt = Date.now();
        // Only the logout's answer is on disk, and so the same if Temporal loses it and asks again.
        if (step === 'logout' && outcome?.kind === 'ended' && outcome.ending.state === 'done') {
          items.set(subject, { subject, wwid: outcome.wwid, ...outcome.ending });
        }
      });
      const all = subjects.map((subject) => items.get(subject)).filter((item) => item !== undefined);
      if (all.length === subjects.length) finish(all);
    };
    this.#listeners.set(listener, workflowId);
    return followed;
  }
}
