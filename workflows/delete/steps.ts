// The delete's steps on the array. Each is one activity, and records what it may have destroyed.
import { CancellationScope } from '@temporalio/workflow';
import type { ArrayStepInput } from '../../activities/array/inputs.ts';
import type { ArrayActivities, ArrayOutcome } from '../../activities/array/steps.ts';
import type { DeleteStep } from '../../src/contract/delete-request.ts';
import type { LinkRef, SnapshotRef } from '../../src/vmax/delete/snapvx.ts';
import type { Deletion } from './deletion.ts';
import type { Loss } from './memory.ts';
import { askBeforeErasing, mustAskBeforeErasing } from './replay-0.1.ts';
import { stepActivities, whileServed } from './routing.ts';
import { waitForDeallocation } from './waits.ts';

type UndoneOutcome = Exclude<ArrayOutcome, { kind: 'done' }>;

/** A step did not get done: it met a blocker, or the array no longer matches the plan. */
export class Setback extends Error {
  readonly outcome: UndoneOutcome;

  constructor(outcome: UndoneOutcome) {
    super(`a step of the delete ended as ${outcome.kind}`);
    this.outcome = outcome;
  }
}

type StepCall = (array: ArrayActivities, input: ArrayStepInput) => Promise<ArrayOutcome>;

/** The steps of one pass. */
export class ArraySteps {
  readonly #deletion: Deletion;
  readonly #startedAt = Date.now();
  /** The storage groups that each step expects the volume to be in. */
  #groups: string[];
  #erasing = false;

  constructor(deletion: Deletion, groups: string[]) {
    this.#deletion = deletion;
    this.#groups = groups;
  }

  unlinkTarget(link: LinkRef): Promise<void> {
    return this.#run('unlink', (array, input) => array.unlinkTarget({ ...input, link }));
  }

  terminateSnapshot(snapshot: SnapshotRef): Promise<void> {
    return this.#run('terminate snapshots', (array, input) => array.terminateSnapshot({ ...input, snapshot }));
  }

  async unlinkFromSource(link: LinkRef & { symforce: boolean }): Promise<void> {
    const { memory } = this.#deletion;
    const call: StepCall = (array, input) => array.unlinkFromSource({ ...input, link });
    const outcome = await this.#attempt('unlink', call, link.symforce ? 'copy' : undefined);
    // A site can forbid symforce, and the delete then waits for the copy like any other.
    memory.symforceRefused = link.symforce && outcome.kind === 'held' && outcome.blocker.code === 'write-refused';
    if (memory.symforceRefused) memory.perhapsLost = undefined;
    if (outcome.kind !== 'done') throw new Setback(outcome);
  }

  /** Terminates the temporary snapshot that the volume was cloned from, if there is one. */
  async terminateCloneSnapshot(): Promise<void> {
    const { memory } = this.#deletion;
    if (memory.cloneSnapshot) await this.terminateSnapshot(memory.cloneSnapshot);
    memory.cloneSnapshot = undefined;
  }

  async leaveStorageGroups(): Promise<void> {
    await this.#run('leave storage groups', (array, input) => array.leaveStorageGroups(input));
    this.#groups = [];
  }

  async deallocate(): Promise<void> {
    await this.#erase('deallocate', (array, input) => array.deallocateVolume(input), 'data');
    const result = await waitForDeallocation(this.#deletion);
    if (result !== 'over') throw new Setback({ kind: 'changed' });
  }

  deleteVolume(): Promise<void> {
    return this.#erase('delete', (array, input) => array.deleteVolume(input), 'device');
  }

  /** It can't be cancelled: a cancellation this late would report that the device stays behind. */
  confirmDeleted(): Promise<void> {
    return CancellationScope.nonCancellable(() => this.#run('confirm', (array, input) => array.confirmDeleted(input)));
  }

  async #erase(step: DeleteStep, call: StepCall, destroys: Loss): Promise<void> {
    if (!this.#erasing && mustAskBeforeErasing(this.#deletion, this.#startedAt)) {
      const blocker = await askBeforeErasing(this.#deletion);
      if (blocker) throw new Setback({ kind: 'held', blocker });
    }
    this.#erasing = true;
    await this.#run(step, call, destroys);
  }

  async #run(step: DeleteStep, call: StepCall, destroys?: Loss): Promise<void> {
    const outcome = await this.#attempt(step, call, destroys);
    if (outcome.kind !== 'done') throw new Setback(outcome);
  }

  async #attempt(step: DeleteStep, call: StepCall, destroys?: Loss): Promise<ArrayOutcome> {
    const deletion = this.#deletion;
    const { memory } = deletion;
    const { route, perhapsLost } = memory;
    memory.begun = true;
    memory.deleteSent = destroys === 'device' || memory.lost === 'device';
    memory.perhapsLost = destroys ?? perhapsLost;
    deletion.updateQueueEntry({ step });
    // A step that keeps failing stays blocked while it is tried again, so that an alert on it can fire.
    if (memory.failures === 0) deletion.show({ state: 'running', step });

    const input = { ...deletion.activityInput, target: deletion.target, groups: this.#groups };
    const outcome = await whileServed(route, deletion.origin, () => call(stepActivities(step, route), input));
    if (outcome.kind === 'changed') memory.perhapsLost = perhapsLost;
    if (outcome.kind === 'held') deletion.dropRouteIfUnserved(outcome.blocker);
    if (outcome.kind === 'done') this.#recordDone(step, destroys);
    return outcome;
  }

  #recordDone(step: DeleteStep, destroys?: Loss): void {
    const { memory, inspectionAskedCinder } = this.#deletion;
    if (destroys) {
      memory.lost = destroys;
      memory.perhapsLost = undefined;
    }
    const stepsDone = memory.stepsDone ?? [];
    if (inspectionAskedCinder && !stepsDone.includes(step)) {
      memory.stepsDone = [...stepsDone, step];
      memory.failures = 0;
    }
  }
}
