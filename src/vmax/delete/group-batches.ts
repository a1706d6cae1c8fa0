// Takes volumes out of a storage group, many in one request. The group itself is never deleted.

import type { Connection } from '../unisphere/connection.ts';
import type { Failover } from '../unisphere/failover.ts';
import { ArrayFault } from '../unisphere/fault.ts';
import type { ArrayVolume } from '../unisphere/resources.ts';
import { type ArrayStep, auditWrite, CHECK_KEEPS_MS, checkBeforeWrite, DONE, type StepResult } from './guard.ts';

const MAX_BATCH_SIZE = 32;
const GATHER_WITHIN_MS = CHECK_KEEPS_MS / 6;

interface Member {
  step: ArrayStep;
  resolve(result: StepResult): void;
  reject(error: unknown): void;
}

interface CheckedMember {
  member: Member;
  volume: ArrayVolume;
  checkedAt: number;
}

export class GroupBatches {
  readonly #failover: Failover;
  readonly #waiting = new Map<string, Member[]>();

  constructor(failover: Failover) {
    this.#failover = failover;
  }

  /** Calls that arrive while a group's request is in flight share its next request. */
  leave(group: string, step: ArrayStep): Promise<StepResult> {
    return new Promise((resolve, reject) => {
      const member = { step, resolve, reject };
      const queued = this.#waiting.get(group);
      if (queued) {
        queued.push(member);
        return;
      }
      const waiting = [member];
      this.#waiting.set(group, waiting);
      void this.#drain(group, waiting);
    });
  }

  async #drain(group: string, waiting: Member[]): Promise<void> {
    while (waiting.length > 0) await this.#remove(group, waiting);
    this.#waiting.delete(group);
  }

  /** Resolves or rejects the first members of `waiting`. They are taken inside the write slot, so that more can join. */
  async #remove(group: string, waiting: Member[]): Promise<void> {
    let members: Member[] | undefined;
    try {
      await this.#failover.through((connection) =>
        connection.server.writeSlot(async () => {
          const leaving = await this.#stillLeaving(group, await takeChecked(connection, group, waiting));
          members = leaving.map(({ member }) => member);
          if (leaving.length > 0) await send(connection, group, leaving);
          for (const member of members) member.resolve(DONE);
        }),
      );
    } catch (error) {
      const failed = members ?? waiting.splice(0, MAX_BATCH_SIZE);
      if (failed.length > 1 && error instanceof ArrayFault && error.blocker.code === 'write-refused') {
        // The array refuses a batch for one bad member. Bisecting isolates that one, and lets the rest leave.
        const middle = Math.floor(failed.length / 2);
        await this.#remove(group, failed.slice(0, middle));
        await this.#remove(group, failed.slice(middle));
      } else {
        for (const member of failed) member.reject(error);
      }
    }
  }

  /** The members to include in the write. Each of the others has been rejected or queued again. */
  async #stillLeaving(group: string, checked: CheckedMember[]): Promise<CheckedMember[]> {
    const mayLeave = await Promise.all(checked.map((each) => this.#mayStillLeave(group, each)));
    return checked.filter((_, index) => mayLeave[index]);
  }

  /** The write waits for the slowest check. A member whose own check is stale by then joins the next batch. */
  async #mayStillLeave(group: string, { member, checkedAt }: CheckedMember): Promise<boolean> {
    const isFresh = Date.now() - checkedAt <= CHECK_KEEPS_MS;
    if (!isFresh) {
      this.#waiting.get(group)?.unshift(member);
      return false;
    }
    try {
      await member.step.mayWrite();
      return true;
    } catch (error) {
      member.reject(error);
      return false;
    }
  }
}

/**
 * The first of a burst to arrive would leave alone, and all write slots but one would stay idle until the next batch
 * had left too. So a small batch also takes those that arrive during its checks, if its own can stay fresh that long.
 */
async function takeChecked(connection: Connection, group: string, waiting: Member[]): Promise<CheckedMember[]> {
  const startedAt = Date.now();
  const checked: CheckedMember[] = [];
  const wanted = Math.min(connection.server.settings.max_writes, MAX_BATCH_SIZE);
  do {
    const members = waiting.splice(0, MAX_BATCH_SIZE - checked.length);
    const results = await Promise.all(members.map((member) => checkMember(connection, group, member)));
    checked.push(...results.filter((result) => result !== undefined));
  } while (waiting.length > 0 && checked.length < wanted && Date.now() - startedAt < GATHER_WITHIN_MS);
  return checked;
}

/** Resolves or rejects a member that has no part in the write, and gives undefined for it. */
async function checkMember(connection: Connection, group: string, member: Member): Promise<CheckedMember | undefined> {
  try {
    const result = await checkBeforeWrite(connection, member.step, 'batch');
    if ('kind' in result) member.resolve(result);
    else if (!result.groups.includes(group)) member.resolve(DONE);
    else return { member, volume: result, checkedAt: Date.now() };
  } catch (error) {
    member.reject(error);
  }
  return undefined;
}

async function send(connection: Connection, group: string, leaving: CheckedMember[]): Promise<void> {
  for (const { member, volume } of leaving) auditWrite(member.step, volume, 'leave storage group', { group });
  const volumeId = [...new Set(leaving.map(({ volume }) => volume.device))];
  const path = `${connection.provisioning}/storagegroup/${encodeURIComponent(group)}`;
  await connection.write('PUT', path, `to take ${volumeId.join(', ')} out of ${group}`, {
    editStorageGroupActionParam: { removeVolumeParam: { volumeId } },
  });
}
