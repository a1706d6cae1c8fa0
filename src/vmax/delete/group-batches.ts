// Takes volumes out of a storage group, many in one request. The group itself is never deleted.

import type { Connection } from '../unisphere/connection.ts';
import type { Failover } from '../unisphere/failover.ts';
import { ArrayFault } from '../unisphere/fault.ts';
import type { ArrayVolume } from '../unisphere/resources.ts';
import { type ArrayStep, auditWrite, CHECK_KEEPS_MS, checkBeforeWrite, DONE, type StepResult } from './guard.ts';

const MAX_BATCH_SIZE = 32;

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
    while (waiting.length > 0) await this.#remove(group, () => waiting.splice(0, MAX_BATCH_SIZE));
    this.#waiting.delete(group);
  }

  /** Resolves or rejects the members that `take` gives. It is called inside the write slot, so that more can join. */
  async #remove(group: string, take: () => Member[]): Promise<void> {
    let members: Member[] | undefined;
    try {
      await this.#failover.through((connection) =>
        connection.server.writeSlot(async () => {
          members = take();
          const leaving = await this.#checkAll(connection, group, members);
          members = leaving.map(({ member }) => member);
          if (leaving.length > 0) await send(connection, group, leaving);
          for (const member of members) member.resolve(DONE);
        }),
      );
    } catch (error) {
      const failed = members ?? take();
      if (failed.length > 1 && error instanceof ArrayFault && error.blocker.code === 'write-refused') {
        // The array refuses a batch for one bad member. Bisecting isolates that one, and lets the rest leave.
        const middle = Math.floor(failed.length / 2);
        await this.#remove(group, () => failed.slice(0, middle));
        await this.#remove(group, () => failed.slice(middle));
      } else {
        for (const member of failed) member.reject(error);
      }
    }
  }

  /** The members to include in the write. Each of the others has been resolved, rejected or queued again. */
  async #checkAll(connection: Connection, group: string, members: Member[]): Promise<CheckedMember[]> {
    const results = await Promise.all(members.map((member) => checkMember(connection, group, member)));
    const checked = results.filter((result) => result !== undefined);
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

/** Resolves or rejects a member that has no part in the write, and gives undefined for it. */
async function checkMember(connection: Connection, group: string, member: Member): Promise<CheckedMember | undefined> {
  try {
    const result = await checkBeforeWrite(connection, member.step);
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
