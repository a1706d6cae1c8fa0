// What a control worker keeps for one array. All of it is a saving: two workers that share nothing stay correct.

import { GroupBatches } from './delete/group-batches.ts';
import type { SnapshotRef } from './delete/snapvx.ts';
import type { Connection } from './unisphere/connection.ts';
import { Failover, type Servers } from './unisphere/failover.ts';
import { type Group, readGroup, readSessions, type Sessions } from './unisphere/resources.ts';
import type { Urgency } from './unisphere/server.ts';
import { SharedReads } from './unisphere/shared-reads.ts';

export class VmaxArray {
  readonly serial: string;
  /** The backend's `snapvx_unlink_symforce`. */
  readonly symforce: boolean;
  readonly failover: Failover;
  readonly batches: GroupBatches;
  readonly #groups: SharedReads<Group>;
  readonly #sessions: SharedReads<Sessions>;
  readonly #turns = new Map<string, Promise<unknown>>();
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
   * SnapVX writes take turns per source, since each can shift the generations of the rest. Snapshots with stable ids
   * need only take turns with themselves, unless this array turns out to refuse that.
   */
  inTurn<T>({ source, snapId }: SnapshotRef, write: () => Promise<T>): Promise<T> {
    const key = snapId === undefined || this.#oneWritePerSource ? source : `${source} ${snapId}`;
    const result = (this.#turns.get(key) ?? Promise.resolve()).then(write);
    const turn: Promise<unknown> = result
      .catch(() => {
        this.#oneWritePerSource = true;
      })
      .then(() => this.#turns.get(key) === turn && this.#turns.delete(key));
    this.#turns.set(key, turn);
    return result;
  }
}
