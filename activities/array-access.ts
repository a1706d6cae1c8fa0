// How activities reach an array: never while its queue is paused.
import type { Arrays } from '../src/service/arrays.ts';
import type { VmaxArray } from '../src/vmax/array.ts';
import { ArrayFault, blockers } from '../src/vmax/blockers.ts';
import { type Finding, inspect } from '../src/vmax/inspect.ts';
import type { Urgency } from '../src/vmax/server.ts';
import { SharedReads } from '../src/vmax/shared-reads.ts';
import type { Question } from './array-inputs.ts';

export class ArrayAccess {
  readonly arrays: Arrays;
  readonly #isPaused: (serial: string) => Promise<boolean>;
  readonly #pauses: SharedReads<boolean>;

  constructor(arrays: Arrays, isPaused: (serial: string) => Promise<boolean>) {
    this.arrays = arrays;
    this.#isPaused = isPaused;
    this.#pauses = new SharedReads(arrays.settings.poll_interval);
  }

  /** A read may start a moment after a pause. Writes share an answer only within a millisecond. */
  async requireRunning(serial: string, leeway = this.arrays.settings.poll_interval): Promise<void> {
    if (await this.#pauses.read(serial, Date.now() - leeway, () => this.#isPaused(serial))) {
      throw new ArrayFault(blockers.paused(serial));
    }
  }

  async open(serial: string): Promise<VmaxArray> {
    await this.requireRunning(serial);
    return this.arrays.select(serial)[0];
  }

  async inspect(question: Question, urgency: Urgency): Promise<Finding> {
    const arrays = this.arrays.select(question.array);
    for (const { serial } of arrays) await this.requireRunning(serial);
    return inspect(arrays, question, urgency);
  }
}
