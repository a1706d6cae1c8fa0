import type { ArrayBlocker } from '../../contract/array-blockers.ts';

/** A request that gave no usable answer. If it was a write, it may still have taken effect. */
export class ArrayFault extends Error {
  override name = 'ArrayFault';
  readonly blocker: ArrayBlocker;

  constructor(blocker: ArrayBlocker) {
    super(blocker.message);
    this.blocker = blocker;
  }

  /** Whether the fault may be transient, so that trying again at once may help. */
  get passing(): boolean {
    return ['unisphere-unreachable', 'unisphere-error', 'write-refused'].includes(this.blocker.code);
  }
}
