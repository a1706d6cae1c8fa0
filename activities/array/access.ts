// How activities reach an array and Cinder. They never reach an array while its queue is paused.

import type { FullActivityId } from '@temporalio/client';
import { blockers } from '../../src/contract/array-blockers.ts';
import type { BackendFault } from '../../src/contract/backends.ts';
import type { CloudSource } from '../../src/openstack/cinder-check.ts';
import { ifReadable } from '../../src/util/files.ts';
import type { VmaxArray } from '../../src/vmax/array.ts';
import type { Arrays } from '../../src/vmax/arrays.ts';
import { ArrayFault } from '../../src/vmax/unisphere/fault.ts';
import { SharedReads } from '../../src/vmax/unisphere/shared-reads.ts';

/** What only Temporal knows, or can do. */
export interface Fleet {
  isPaused(serial: string): Promise<boolean>;
  /** The arrays that any control worker has. */
  servedArrays(): Promise<string[]>;
  /** Whether an earlier delete of the volume knew it to be this cloud's. */
  wasSeenInCloud(volumeId: string): Promise<boolean>;
  tellProgress(workflowId: string, progress: string): Promise<void>;
  /** Ends an activity that is between two attempts. Does nothing to one that has ended. */
  completeActivity(activity: FullActivityId, result: unknown): Promise<void>;
}

export class ArrayAccess {
  readonly arrays: Arrays;
  readonly cloud: CloudSource;
  readonly fleet: Fleet;
  readonly #pauses: SharedReads<boolean>;
  #ownSerials: string[] = [];

  constructor(arrays: Arrays, cloud: CloudSource, fleet: Fleet) {
    this.arrays = arrays;
    this.cloud = cloud;
    this.fleet = fleet;
    this.#pauses = new SharedReads(arrays.settings.poll_interval);
  }

  /** This worker's arrays. While cinder.conf can't be read they stay as they were, and their steps say what is wrong. */
  ownSerials(): string[] {
    this.#ownSerials = ifReadable(() => this.arrays.all())?.map(({ serial }) => serial) ?? this.#ownSerials;
    return this.#ownSerials;
  }

  faultyBackends(): BackendFault[] {
    return ifReadable(() => this.arrays.unreachable()) ?? [];
  }

  /** A read may start a moment after a pause. Writes share an answer only within a millisecond. */
  async requireRunning(serial: string, leeway = this.arrays.settings.poll_interval): Promise<void> {
    if (await this.#pauses.read(serial, Date.now() - leeway, () => this.fleet.isPaused(serial))) {
      throw new ArrayFault(blockers.paused(serial));
    }
  }

  async open(serial: string): Promise<VmaxArray> {
    await this.requireRunning(serial);
    return this.arrays.select(serial)[0];
  }
}
