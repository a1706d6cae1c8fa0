// What a control worker keeps for one array. It only saves requests: correctness does not depend on workers sharing it.

import { GroupBatches } from './delete/group-batches.ts';
import type { SnapshotRef } from './delete/snapvx.ts';
import type { Connection } from './unisphere/connection.ts';
import { Failover, type Servers } from './unisphere/failover.ts';
import type { Urgency } from './unisphere/read-slots.ts';
import { type Group, readGroup, readSessions, type Sessions } from './unisphere/resources.ts';
import { SharedReads } from './unisphere/shared-reads.ts';

export class VmaxArray {
  readonly serial: string;
  /** The backend's `snapvx_unlink_symforce`. */
  readonly symforce: boolean;
  readonly failover: Failover;
  readonly batches: GroupBatches;
  readonly #groups: SharedReads<Group>;
  readonly #sessions: SharedReads<Sessions>;
  readonly #lastWrites = new Map<string, Promise<unknown>>();
  #oneWritePerSource = false;

  constructor(serial: string, servers: Servers, symforce: boolean) {
    this.serial = serial;
    this.symforce = symforce;
    this.failover = new Failover(serial, servers);
    this.batches = new GroupBatches(this.failover);
    this.#groups = new SharedReads(servers[0].settings.max_poll_interval);
    this.#sessions = new SharedReads(servers[0].settings.max_poll_interval);
  }

  group(connection: Connection, name: string, urgency: Urgency, notBefore: number): Promise<Group> {
    return this.#groups.read(`${urgency} ${name}`, notBefore, () => readGroup(connection, name, urgency));
  }

  sessions(connection: Connection, device: string, urgency: Urgency, notBefore: number): Promise<Sessions> {
    return this.#sessions.read(`${urgency} ${device}`, notBefore, () => readSessions(connection, device, urgency));
  }

  /**
   * Runs SnapVX writes one at a time per source, since each can renumber the generations of the source's snapshots.
   * Writes to different snapshots with stable ids run in parallel, until one fails: the array may not allow that.
   */
  serialize<T>({ source, snapId }: SnapshotRef, write: () => Promise<T>): Promise<T> {
    const key = snapId === undefined || this.#oneWritePerSource ? source : `${source} ${snapId}`;
    const result = (this.#lastWrites.get(key) ?? Promise.resolve()).then(write);
    const finished: Promise<unknown> = result
      .catch(() => {
        this.#oneWritePerSource = true;
      })
      .then(() => {
        if (this.#lastWrites.get(key) === finished) this.#lastWrites.delete(key);
      });
    this.#lastWrites.set(key, finished);
    return result;
  }
}
