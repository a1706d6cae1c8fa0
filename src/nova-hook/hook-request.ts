// One request of the hook's, from its arrival until its workflow has closed. Each change goes to the journal.
import { EventEmitter, once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { RunAhead } from '../../activities/host/ahead.ts';
import { detachRequest } from '../contract/detach-request.ts';
import type { Job, Outcome, Task } from '../contract/job.ts';
import { isOpen } from '../contract/report.ts';
import type { Answers, RunbookStep } from '../host/detach/detach-steps.ts';
import type { Attempt } from '../host/detach/fence.ts';
import type { Journal, JournalEntry, StepRecord } from './journal.ts';

export class HookRequest implements RunAhead {
  readonly workflowId: string;
  readonly #journal: Journal;
  #entry: JournalEntry;
  #saved: JournalEntry | undefined;
  #durable = false;
  #ended = false;
  /** The volumes that the host worker is taking through the runbook. One that waits on a blocker is not among them. */
  readonly #moving = new Set<string>();
  readonly #steps = new EventEmitter().setMaxListeners(0);
  /** Stops the host worker's own run, while there is one. */
  running: AbortController | undefined;

  constructor(journal: Journal, entry: JournalEntry) {
    this.#journal = journal;
    this.#entry = entry;
    this.workflowId = detachRequest(entry.input).workflowId;
  }

  get entry(): JournalEntry {
    return this.#entry;
  }

  /** Something of it may still be removed. */
  get isUnfinished(): boolean {
    const { closed, withdrawn, direct } = this.#entry;
    return !closed && !withdrawn && (direct?.some(isOpen) ?? true);
  }

  /** Nova's operation has failed, or may have without this worker's answer, and Temporal does not know of it yet. */
  get owesOperation(): boolean {
    const { input, finishing } = this.#entry;
    return input.thenRepeat !== undefined && !finishing && !this.running;
  }

  /** From now on it must outlast a power cut too, at the price of a disk write for each change. */
  makeDurable({ isOnDisk = false } = {}): void {
    if (this.#durable) return;
    this.#durable = true;
    if (!isOnDisk) this.#save();
  }

  update(change: Partial<JournalEntry>): void {
    this.#entry = { ...this.#entry, ...change };
    if (!isDeepStrictEqual(this.#entry, this.#saved)) this.#save();
  }

  #save(): void {
    if (!this.#ended) this.#journal.save(this.#entry, { flush: this.#durable });
    this.#saved = this.#entry;
  }

  end(): void {
    this.#journal.remove(this.#entry);
    this.#ended = true;
  }

  cancel(): void {
    this.running?.abort(new Error('the detach was cancelled'));
  }

  /** Says that these volumes are about to take a step, so that the workflow waits for it. */
  expect(subjects: string[]): void {
    for (const subject of subjects) this.#moving.add(subject);
  }

  /** Leaves these volumes to the workflow. */
  leave(subjects: string[]): void {
    for (const subject of subjects) this.#moving.delete(subject);
    this.#steps.emit('change');
  }

  /** Runs a step and keeps its answers. They reach the disk with the next update. */
  async record(
    step: RunbookStep,
    { tasks }: Job,
    run: (onGone: Attempt['onGone']) => Promise<Answers>,
  ): Promise<Answers> {
    const [startedAt, began] = [new Date().toISOString(), performance.now()];
    const noted: StepRecord[] = [];
    const note = ({ subject, round, tries }: Task, outcome: Outcome, partial?: true): void => {
      const ms = Math.round(performance.now() - began);
      noted.push({ step, subject, round, tries, outcome, startedAt, ms, partial });
    };
    const keepNoted = (): void => {
      this.#entry = { ...this.#entry, steps: [...(this.#entry.steps ?? []), ...noted.splice(0)] };
    };
    let outcomes: Outcome[] = [];
    this.expect(tasks.map(({ subject }) => subject));
    try {
      const answers = await run((task, outcome) => {
        note(task, outcome, true);
        keepNoted();
      });
      outcomes = answers.outcomes;
      for (const [at, task] of tasks.entries()) if (outcomes[at]) note(task, outcomes[at]);
      keepNoted();
      return answers;
    } finally {
      this.leave(tasks.filter((_, at) => outcomes[at]?.kind !== 'passed').map(({ subject }) => subject));
    }
  }

  /**
   * Whether this run of the workflow may have the recorded steps. Only the first that asks may: a reset or
   * `unmoor retry` means that the host is to look again.
   */
  isClaimedBy(runId: string): boolean {
    const { runId: claimant, joins, accepted } = this.#entry;
    // A request that joins another still has its signals to deliver.
    if (claimant === undefined) this.update({ runId, accepted: accepted || !joins });
    return this.#entry.runId === runId;
  }

  /** The step's record, once the host worker has got that far. Undefined if it will not. */
  async recordOf(step: RunbookStep, { subject, round, tries }: Task): Promise<StepRecord | undefined> {
    // An operator's `retry` makes the workflow count more tries than the host worker did.
    const matches = (record: StepRecord): boolean =>
      record.step === step && record.round === round && (record.tries === tries || record.outcome.kind !== 'held');
    for (;;) {
      const records = this.#recordsOf(subject).filter(matches);
      const whole = records.find(({ partial }) => !partial);
      if (whole || !this.#moving.has(subject)) return whole ?? records[0];
      await once(this.#steps, 'change');
    }
  }

  /** Waits while the host worker itself watches the blocker that the task has met, and then goes on from there. */
  async whileWatching({ subject, tries }: Task, signal: AbortSignal): Promise<void> {
    const isWatching = (): boolean => {
      const last = this.#recordsOf(subject).at(-1);
      if (!this.running || !last) return false;
      return this.#moving.has(subject) || (last.outcome.kind === 'held' && last.tries + 1 === tries);
    };
    while (isWatching() && !signal.aborted) await once(this.#steps, 'change', { signal }).catch(() => undefined);
  }

  #recordsOf(subject: string): StepRecord[] {
    return this.#entry.steps?.filter((record) => record.subject === subject) ?? [];
  }
}
