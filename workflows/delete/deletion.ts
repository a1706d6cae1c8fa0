// How a delete runs its steps and its waits, and what it remembers between passes.
import {
  condition,
  defineSignal,
  patched,
  setHandler,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import type { ArrayStepInput, Grounds, Question } from '../../activities/array/inputs.ts';
import type { Inspection } from '../../activities/array/inspection.ts';
import type { ArrayActivities, ArrayHeld, ArrayOutcome } from '../../activities/array/steps.ts';
import type { WaitInput, WaitResult, WatchActivities } from '../../activities/array/watch.ts';
import { blockers } from '../../src/contract/array-blockers.ts';
import { CINDER_TOLD_SIGNAL, type DeleteInput, type QueueEntry } from '../../src/contract/delete-request.ts';
import { ATTRIBUTES } from '../../src/contract/messages.ts';
import type { Blocker, Ending, Force, Item, Origin } from '../../src/contract/report.ts';
import type { Target } from '../../src/vmax/delete/identity.ts';
import type { SnapshotRef } from '../../src/vmax/delete/snapvx.ts';
import { Tracker } from '../shared/tracker.ts';
import { type ArrayInspection, searchEach, steps, waits, whileServed } from './routing.ts';

const HOOK_CONFIRMS_WITHIN = '2s';

/** What a write destroys: a clone's unfinished copy, the volume's data, or the device. */
export type Loss = 'copy' | 'data' | 'device';

/** What outlasts a pass, and a continue-as-new. */
export interface Memory {
  entry: QueueEntry;
  nameId?: string;
  /** The array whose workers take its activities. Unset, any control worker does. */
  route?: string;
  cinderTold?: boolean;
  hadFullName?: boolean;
  /** The array has been changed, or may have been. From then on only a volume that lives ends the delete as refused. */
  begun?: boolean;
  /** The worst that a write has destroyed, and what one whose outcome is unknown may have. */
  lost?: Loss;
  perhapsLost?: Loss;
  /** Nothing on the array ties it to the volume once they are unlinked. */
  cloneSnapshot?: SnapshotRef;
  policies: string[];
  symforceRefused?: boolean;
  /** The array has refused to delete the volume until it is deallocated. */
  mustFree?: boolean;
  /** How often it has failed since it last came further, and the steps that it has come through. */
  failures: number;
  stepsDone?: string[];
  /** How often the array has differed from the plan. */
  changes: number;
  item?: Item;
  forces?: Record<string, Force>;
}

/** A step that did not get done, which ends the pass. */
export type Setback = Exclude<ArrayOutcome, { kind: 'done' }>;

export class Deletion {
  readonly input: DeleteInput;
  readonly memory: Memory;
  readonly tracker: Tracker;
  readonly subject: string;
  /** False only while it goes by an inspection that unmoor 0.1 recorded, or one that failed. */
  inspectionAskedCinder = false;
  #signalled = false;
  /** What the last inspection was told. */
  #told: { force?: Force; cinderTold?: boolean } = {};

  constructor(input: DeleteInput, memory?: Memory) {
    const { volumeId: subject, nameId, array, device } = input;
    const entry = { step: 'starting', array, device, since: workflowInfo().startTime.getTime() };
    this.input = input;
    this.subject = subject;
    this.memory = memory ?? { entry, nameId, policies: [], failures: 0, changes: 0 };
    this.tracker = new Tracker([memory?.item ?? { subject, state: 'running', step: 'starting' }], memory?.forces);
    const onCinderTold = (): void => {
      this.memory.cinderTold = true;
    };
    setHandler(defineSignal(CINDER_TOLD_SIGNAL), onCinderTold, { description: "For the Cinder hook's use alone" });
  }

  /** A forced write is audited under the name of whoever forced it. */
  get origin(): Origin {
    const { origin } = this.input;
    const force = this.tracker.forceOn(this.subject);
    return force ? { ...origin, by: `${force.by}, forcing: ${force.reason}`.slice(0, 300) } : origin;
  }

  get target(): Target {
    const { array = '', device = '' } = this.memory.entry;
    return { volumeId: this.subject, nameId: this.memory.nameId, array, device };
  }

  get question(): Question {
    const { entry, nameId, policies, symforceRefused, begun } = this.memory;
    const forced = this.tracker.forceOn(this.subject) ? true : undefined;
    return {
      volumeId: this.subject,
      nameId,
      array: entry.array,
      device: entry.device,
      doubtDevice: this.input.cinderCheck !== 'hook' && !begun,
      symforce: symforceRefused ? false : forced,
      hasWaited: entry.step !== 'starting',
      policies,
    };
  }

  get grounds(): Grounds {
    const { cinderCheck, hookStatus } = this.input;
    const { entry, cinderTold = false, hadFullName = false } = this.memory;
    // A rollback starts a delete only for a volume of one of this cloud's instances.
    const seen = entry.seen === true || workflowInfo().parent !== undefined;
    return { cinderCheck, hookStatus, seen, cinderTold, hadFullName };
  }

  /** What becomes of the device if the delete goes no further. */
  get leftBehind(): string {
    const { lost, perhapsLost, entry } = this.memory;
    const device = entry.device && entry.array ? `device ${entry.device} of array ${entry.array}` : 'its device';
    const toLook = `To see: unmoor delete ${this.subject} --dry-run`;
    if (lost === 'device') return `it is gone from the array. If Cinder still lists it: unmoor delete ${this.subject}`;
    if (perhapsLost === 'device') return `${device} may already be deleted. ${toLook}`;
    if (lost === 'data') return `the data of ${device} is erased, and the empty device stays behind`;
    if (perhapsLost === 'data') return `${device} stays behind, but its data may already be erased`;
    if (lost ?? perhapsLost) return `${device} stays behind, but its copy was forced to stop, so its data is not whole`;
    return `this delete has erased nothing, and ${device} stays behind`;
  }

  /** The hook confirms within moments. Without this wait, each of its deletes would first show as blocked. */
  async awaitHook(): Promise<void> {
    const isNew = this.input.cinderCheck === 'hook' && this.memory.entry.step === 'starting';
    if (isNew && patched('await-hook')) await condition(() => this.memory.cinderTold === true, HOOK_CONFIRMS_WITHIN);
  }

  async inspect(): Promise<ArrayInspection> {
    const { memory } = this;
    const insist = this.#signalled;
    this.#signalled = false;
    this.#told = { force: this.tracker.forceOn(this.subject), cinderTold: memory.cinderTold };
    const inspectOn = async (route?: string): Promise<Inspection> => {
      const question = { ...this.question, array: route ?? memory.entry.array };
      const request = { ...this.#base, question, insist };
      const found = await whileServed(route, this.origin, () => steps('inspect', route).inspectVolume(request));
      return { arrays: [], ...found };
    };
    const first = await inspectOn(memory.route === memory.entry.array ? memory.route : undefined);
    const { found, on } = first.kind === 'elsewhere' ? await searchEach(first, inspectOn) : locate(first);
    this.#learn(found, on);
    return found;
  }

  /** Runs one step. Gives nothing if it is done. */
  async step(
    name: string,
    groups: string[],
    call: (array: ArrayActivities, input: ArrayStepInput) => Promise<ArrayOutcome>,
    destroys?: Loss,
  ): Promise<Setback | undefined> {
    const { memory } = this;
    const { route, perhapsLost } = memory;
    memory.begun = true;
    this.list({ step: name });
    // A step that keeps failing stays blocked while it is tried again, so that an alert on it can fire.
    if (memory.failures === 0) this.tracker.show({ subject: this.subject, state: 'running', step: name });
    memory.perhapsLost = destroys ?? perhapsLost;
    const input = { ...this.#base, target: this.target, groups };
    const outcome = await whileServed(route, this.origin, () => call(steps(name, route), input));
    if (outcome.kind === 'changed') memory.perhapsLost = perhapsLost;
    if (outcome.kind === 'held') this.#leaveIfUnserved(outcome.blocker);
    if (outcome.kind !== 'done') return outcome;
    if (destroys) Object.assign(memory, { lost: destroys, perhapsLost: undefined });
    if (this.inspectionAskedCinder && !memory.stepsDone?.includes(name)) {
      Object.assign(memory, { failures: 0, stepsDone: [...(memory.stepsDone ?? []), name] });
    }
    return undefined;
  }

  /** Parks until the wait ends or an operator signals. Past the deadline it is flagged, and goes on. */
  async wait(
    step: string,
    state: 'waiting' | 'blocked',
    blocker: Blocker,
    call: (array: WatchActivities, input: WaitInput) => Promise<WaitResult>,
  ): Promise<WaitResult> {
    const { subject, tracker, memory } = this;
    const { route } = memory;
    const input = { ...this.#base, volumeId: subject, since: Date.now() };
    // A signal that arrived during the inspection has been missed by it.
    const hasNews = (): boolean =>
      this.inspectionAskedCinder &&
      (tracker.forceOn(subject) !== this.#told.force ||
        (state === 'blocked' && memory.cinderTold !== this.#told.cinderTold));
    const watch = (flagged: boolean): Promise<WaitResult | ArrayHeld | undefined> =>
      tracker.park(
        () => whileServed(route, this.origin, () => call(waits(step, route), { ...input, flagged })),
        hasNews,
      );
    this.list({ step });
    tracker.show({ subject, state, step, blocker });
    let result = await watch(state === 'blocked');
    if (result === 'overdue') {
      tracker.show({ subject, state: 'blocked', step, blocker: blockers.overdue(blocker) });
      result = await watch(true);
    }
    if (result === undefined) this.#heardOperator();
    if (typeof result === 'object') {
      this.#leaveIfUnserved(result.blocker);
      await this.backOff(result.blocker);
    }
    return typeof result === 'string' ? result : 'unknown';
  }

  /** Parks until an inspection would no longer find this blocker. */
  async watch(blocker: Blocker): Promise<void> {
    const { code } = blocker;
    if (code === 'step-failed') return this.backOff(blocker);
    const { entry, route } = this.memory;
    const { step } = entry;
    const question = { ...this.question, array: route ?? entry.array, hasWaited: true };
    await this.wait(step === 'starting' ? 'inspect' : step, 'blocked', blocker, (array, input) =>
      array.watchBlocker({ ...input, question, code }),
    );
  }

  /** Parks after a failure that only another try can show to be over. */
  async backOff(blocker: Blocker): Promise<void> {
    this.tracker.show({ subject: this.subject, state: 'blocked', step: this.memory.entry.step, blocker });
    await this.tracker.backOff(++this.memory.failures);
  }

  /** Keeps the delete's line in `unmoor queue` current. */
  list(changes: Partial<QueueEntry>): void {
    const before = this.memory.entry;
    const entry = { ...before, ...changes };
    this.memory.entry = entry;
    if (JSON.stringify(entry) !== JSON.stringify(before)) upsertMemo({ queue: entry });
    if (entry.array && entry.array !== before.array)
      upsertSearchAttributes([{ key: ATTRIBUTES.array, value: entry.array }]);
  }

  end(ending: Ending): void {
    this.tracker.show({ subject: this.subject, ...ending });
  }

  get #base(): Pick<ArrayStepInput, 'format' | 'origin' | 'grounds'> {
    return { format: 1, origin: this.origin, grounds: this.grounds };
  }

  #learn(found: ArrayInspection, route: string | undefined): void {
    const { memory } = this;
    const { cinder } = found;
    this.inspectionAskedCinder = cinder !== undefined;
    memory.route = route;
    if ('blocker' in found) this.#leaveIfUnserved(found.blocker);
    if (!cinder) return;
    memory.nameId = cinder.nameId;
    if (cinder.seen) this.list({ seen: true });
    if ('bareName' in found && found.bareName === false) memory.hadFullName = true;
    if (!('place' in found)) return;
    // The device is still there, so no delete of it has taken effect.
    if (memory.perhapsLost === 'device') memory.perhapsLost = undefined;
    if (memory.lost === 'device') memory.lost = undefined;
  }

  #leaveIfUnserved({ code }: Blocker): void {
    if (code === 'array-unconfigured') this.memory.route = undefined;
  }

  #heardOperator(): void {
    this.#signalled = true;
    this.memory.symforceRefused = false;
  }
}

/** The worker that made a finding has the array that it is about. */
function locate(found: ArrayInspection): { found: ArrayInspection; on?: string } {
  const [only] = found.arrays.length === 1 ? found.arrays : [];
  const place = found.kind === 'gone' ? undefined : found.place;
  return { found, on: found.cinder && (place?.array ?? only) };
}
