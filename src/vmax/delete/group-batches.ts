// Takes volumes out of a storage group, many in one request. The group itself is never deleted.

import type { Connection } from '../unisphere/connection.ts';
import type { Failover } from '../unisphere/failover.ts';
import { ArrayFault } from '../unisphere/fault.ts';
import type { ArrayVolume } from '../unisphere/resources.ts';
import { type ArrayStep, CHECK_KEEPS_MS, check, DONE, record, type StepResult } from './guard.ts';

const MOST_MEMBERS = 32;

interface Member {
  step: ArrayStep;
  resolve(result: StepResult): void;
  reject(error: unknown): void;
}

export class GroupBatches {
  readonly #failover: Failover;
  readonly #waiting = new Map<string, Member[]>();

  constructor(failover: Failover) {
    this.#failover = failover;
  }

  /** Those who ask while a group's request is in flight share its next one. */
  leave(group: string, step: ArrayStep): Promise<StepResult> {
    return new Promise((resolve, reject) => {
      const member = { step, resolve, reject };
      if (this.#waiting.get(group)?.push(member)) return;
      const waiting = [member];
      this.#waiting.set(group, waiting);
      void this.#drain(group, waiting);
    });
  }

  async #drain(group: string, waiting: Member[]): Promise<void> {
    while (waiting.length > 0) await this.#remove(group, () => waiting.splice(0, MOST_MEMBERS));
    this.#waiting.delete(group);
  }

  /** Settles every member that `take` gives. It is called as late as can be, so that more can join. */
  async #remove(group: string, take: () => Member[]): Promise<void> {
    let members: Member[] | undefined;
    try {
      await this.#failover.through((connection) =>
        connection.server.writeSlot(async () => {
          members = take();
          const checked = (await Promise.all(members.map((member) => admit(connection, group, member)))).flat();
          const leaving = (await Promise.all(checked.map((each) => this.#stillFit(group, each)))).flat();
          members = leaving.map(({ member }) => member);
          if (leaving.length > 0) await send(connection, group, leaving);
          for (const member of members) member.resolve(DONE);
        }),
      );
    } catch (error) {
      const failed = members ?? take();
      if (failed.length > 1 && error instanceof ArrayFault && error.blocker.code === 'write-refused') {
        // Halving finds the bad member, and lets the rest go.
        const half = failed.splice(failed.length / 2);
        for (const part of [failed, half]) await this.#remove(group, () => part);
      } else {
        for (const member of failed) member.reject(error);
      }
    }
  }

  /** The write waits for the last member's check. One whose own is stale by then joins the next batch. */
  async #stillFit(group: string, leaving: Leaving): Promise<Leaving[]> {
    const { member, checkedAt } = leaving;
    if (Date.now() - checkedAt <= CHECK_KEEPS_MS) {
      return member.step.mayWrite().then(
        () => [leaving],
        (error: unknown) => {
          member.reject(error);
          return [];
        },
      );
    }
    this.#waiting.get(group)?.unshift(member);
    return [];
  }
}

type Leaving = { member: Member; volume: ArrayVolume; checkedAt: number };

/** Settles a member that has no part in the write. */
async function admit(connection: Connection, group: string, member: Member): Promise<Leaving[]> {
  try {
    const volume = await check(connection, member.step);
    if ('kind' in volume) member.resolve(volume);
    else if (!volume.groups.includes(group)) member.resolve(DONE);
    else return [{ member, volume, checkedAt: Date.now() }];
  } catch (error) {
    member.reject(error);
  }
  return [];
}

async function send(connection: Connection, group: string, leaving: Leaving[]): Promise<void> {
  for (const { member, volume } of leaving) record(member.step, volume, 'leave storage group', { group });
  const volumeId = [...new Set(leaving.map(({ volume }) => volume.device))];
  const path = `${connection.provisioning}/storagegroup/${encodeURIComponent(group)}`;
  await connection.write('PUT', path, `to take ${volumeId.join(', ')} out of ${group}`, {
    editStorageGroupActionParam: { removeVolumeParam: { volumeId } },
  });
}
