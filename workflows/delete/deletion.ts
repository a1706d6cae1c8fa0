// One delete: what it knows, what it tells its activities, and what it shows to operators.
import { defineSignal, setHandler, upsertMemo, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import type { ArrayStepInput, Grounds, Question } from '../../activities/array/inputs.ts';
import {
  CINDER_TOLD_SIGNAL,
  type DeleteInput,
  PROGRESS_SIGNAL,
  type QueueEntry,
} from '../../src/contract/delete-request.ts';
import { ATTRIBUTES } from '../../src/contract/messages.ts';
import type { Blocker, Ending, Force, Origin, Progress } from '../../src/contract/report.ts';
import type { Target } from '../../src/vmax/delete/identity.ts';
import { Tracker } from '../shared/tracker.ts';
import { describeLeftBehind, type Memory } from './memory.ts';

export class Deletion {
  readonly input: DeleteInput;
  readonly memory: Memory;
  readonly tracker: Tracker;
  readonly subject: string;
  /** False only if the last inspection failed, or unmoor 0.1 recorded it. */
  inspectionAskedCinder = false;
  /** What was known when the last inspection began. */
  inspectedWith: { force?: Force; cinderTold?: boolean } = {};
  /** An operator has signalled, so the next inspection may try a rejected login sooner. */
  retryLogin = false;

  constructor(input: DeleteInput, memory?: Memory) {
    const { volumeId: subject, nameId, array, device } = input;
    const entry: QueueEntry = { step: 'starting', array, device, since: workflowInfo().startTime.getTime() };
    this.input = input;
    this.subject = subject;
    this.memory = memory ?? { entry, nameId, policies: [], failures: 0, changes: 0 };
    this.tracker = new Tracker([memory?.item ?? { subject, state: 'running', step: 'starting' }], memory?.forces);
    const onCinderTold = (): void => {
      this.memory.cinderTold = true;
    };
    setHandler(defineSignal(CINDER_TOLD_SIGNAL), onCinderTold, { description: "For the Cinder hook's use alone" });
    const onProgress = (text: unknown): void => this.tracker.note([subject], { progress: String(text).slice(0, 300) });
    setHandler(defineSignal<[unknown]>(PROGRESS_SIGNAL), onProgress, { description: "For unmoor's own use" });
  }

  /** Whether it has run a step or waited on the array. */
  get hasStarted(): boolean {
    return this.memory.entry.step !== 'starting';
  }

  get force(): Force | undefined {
    return this.tracker.forceOn(this.subject);
  }

  /** A forced write is audited under the name of whoever forced it. */
  get origin(): Origin {
    const { force, input } = this;
    if (!force) return input.origin;
    return { ...input.origin, by: `${force.by}, forcing: ${force.reason}`.slice(0, 300) };
  }

  get target(): Target {
    const { array = '', device = '' } = this.memory.entry;
    return { volumeId: this.subject, nameId: this.memory.nameId, array, device };
  }

  get question(): Question {
    const { entry, nameId, policies, begun } = this.memory;
    return {
      volumeId: this.subject,
      nameId,
      array: entry.array,
      device: entry.device,
      doubtDevice: this.input.cinderCheck !== 'hook' && !begun,
      symforce: this.#symforce(),
      hasWaited: this.hasStarted,
      policies,
    };
  }

  /** What every array activity is given. */
  get activityInput(): Pick<ArrayStepInput, 'format' | 'origin' | 'grounds'> {
    return { format: 1, origin: this.origin, grounds: this.#grounds() };
  }

  get leftBehind(): string {
    return describeLeftBehind(this.subject, this.memory);
  }

  show(status: Progress | Ending): void {
    this.tracker.show({ subject: this.subject, ...status });
  }

  /** Keeps the delete's line in `unmoor queue` current. */
  updateQueueEntry(changes: Partial<QueueEntry>): void {
    const before = this.memory.entry;
    const entry = { ...before, ...changes };
    this.memory.entry = entry;
    if (JSON.stringify(entry) !== JSON.stringify(before)) upsertMemo({ queue: entry });
    if (entry.array && entry.array !== before.array) {
      upsertSearchAttributes([{ key: ATTRIBUTES.array, value: entry.array }]);
    }
  }

  /** Once the array has no worker, nobody polls its task queues, so any control worker must take the next activity. */
  dropRouteIfUnserved({ code }: Blocker): void {
    if (code === 'array-unconfigured') this.memory.route = undefined;
  }

  /** Unset leaves it to the array's configuration. */
  #symforce(): boolean | undefined {
    if (this.memory.symforceRefused) return false;
    return this.force ? true : undefined;
  }

  #grounds(): Grounds {
    const { cinderCheck, hookStatus } = this.input;
    const { entry, cinderTold = false, hadFullName = false } = this.memory;
    // A rollback starts a delete only for a volume of one of this cloud's instances.
    const seen = entry.seen === true || workflowInfo().parent !== undefined;
    return { cinderCheck, hookStatus, seen, cinderTold, hadFullName };
  }
}
