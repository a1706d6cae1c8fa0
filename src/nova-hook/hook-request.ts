// One request of the hook's, from its arrival until its workflow has closed. Each change goes to the journal.
import { EventEmitter, once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { detachRequest } from '../contract/detach-request.ts';
import type { Job, Task } from '../contract/job.ts';
import { isOpen } from '../contract/report.ts';
import type { Answers, RunbookStep } from '../host/detach/detach-steps.ts';
import type { Journal, JournalEntry, StepRecord } from './journal.ts';

export class HookRequest {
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
  async record(step: RunbookStep, { tasks }: Job, run: () => Promise<Answers>): Promise<Answers> {
    const [startedAt, began] = [new Date().toISOString(), performance.now()];
    let outcomes: Answers['outcomes'] = [];
    this.expect(tasks.map(({ subject }) => subject));
    try {
      const answers = await run();
      outcomes = answers.outcomes;
      const time = { startedAt, ms: Math.round(performance.now() - began) };
      const records = tasks.flatMap(({ subject, round, tries }, at): StepRecord[] => {
        const outcome = outcomes[at];
        return outcome ? [{ step, subject, round, tries, outcome, ...time }] : [];
      });
      this.#entry = { ...this.#entry, steps: [...(this.#entry.steps ?? []), ...records] };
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
  async recordOf(step: RunbookStep, task: Task): Promise<StepRecord | undefined> {
    for (;;) {
      const found = this.#find(step, task);
      if (found || !this.#moving.has(task.subject)) return found;
      await once(this.#steps, 'change');
    }
  }

  /** An operator's `retry` makes the workflow count more tries than the host worker did. */
  #find(step: RunbookStep, { subject, round, tries }: Task): StepRecord | undefined {
    return this.#entry.steps?.find(
      (record) =>
        record.subject === subject &&
        record.step === step &&
        record.round === round &&
        (record.tries === tries || record.outcome.kind !== 'held'),
    );
  }
}
