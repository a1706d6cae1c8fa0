// The Cinder hook's calls to Temporal. Each ends in bounded time, with an UnavailableError if Temporal is down.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import { CINDER_TOLD_SIGNAL } from '../contract/delete-request.ts';
import type { Item } from '../contract/report.ts';
import type { WorkRequest } from '../contract/request.ts';
import type { RoleContext } from '../daemon/service.ts';
import { messageOf, UnavailableError } from '../util/errors.ts';
import { SharedReads } from '../vmax/unisphere/shared-reads.ts';
import { listQueue, type Queued } from '../work/array-queue.ts';
import { describeWork, submit } from '../work/work.ts';

const RETRY_MS = 250;
/** A workflow that has started shows in Temporal's listings within this time. */
const LISTING_LAG_MS = 60_000;
const LISTING_MAX_AGE_MS = 1000;
const CONFIRM_RETRY_FOR_MS = 600_000;
const RECONFIRM_AFTER_MS = 60_000;

export class HookQueue {
  readonly #context: RoleContext;
  readonly #client: Client;
  /** The workflow ids of deletes too new to be listed, by `array:device`. */
  readonly #recent = new Map<string, string>();
  readonly #listings = new SharedReads<Queued[]>(LISTING_MAX_AGE_MS);
  readonly #confirmations = new SharedReads<void>(RECONFIRM_AFTER_MS);
  #stopped = false;

  constructor(context: RoleContext, client: Client) {
    this.#context = context;
    this.#client = client;
  }

  async add(work: WorkRequest, device: string, notAfter = Number.POSITIVE_INFINITY): Promise<void> {
    await this.#retry(() => submit(this.#client, work), Math.min(notAfter, this.#acceptDeadline()));
    const place = `${work.array}:${device}`;
    this.#recent.set(place, work.workflowId);
    setTimeout(() => this.#recent.delete(place), LISTING_LAG_MS).unref();
  }

  async isOpen(workflowId: string): Promise<boolean> {
    const description = await this.#retry(() => this.#client.workflow.getHandle(workflowId).describe());
    return description?.status.name === 'RUNNING';
  }

  async itemOf(workflowId: string): Promise<Item | undefined> {
    return (await this.#retry(() => describeWork(this.#client, workflowId)))?.items[0];
  }

  async cancel(workflowId: string): Promise<void> {
    await this.#retry(() => this.#client.workflow.getHandle(workflowId).cancel());
  }

  /** An open delete of one of these devices. Trying `likely` first spares a listing of the whole queue. */
  async findDelete(array: string, devices: string[], likely?: string | null): Promise<string | undefined> {
    const recent = devices.map((device) => this.#recent.get(`${array}:${device}`));
    for (const workflowId of [likely, ...recent]) {
      if (workflowId && (await this.isOpen(workflowId))) return workflowId;
    }
    const queue = await this.#listings.read(
      array,
      Date.now() - LISTING_MAX_AGE_MS,
      async () => (await this.#retry(() => listQueue(this.#client, { array }))) ?? [],
    );
    return queue.find(({ device }) => device && devices.includes(device))?.workflowId;
  }

  /**
   * Signals that Cinder has been told the volume is deleted. A workflow that can't ask Cinder waits for this. It is
   * retried through a short outage of Temporal, and never rejects.
   */
  async confirm(workflowId: string): Promise<void> {
    const signal = (): Promise<void> => this.#client.workflow.getHandle(workflowId).signal(CINDER_TOLD_SIGNAL);
    await this.#retry(signal, Date.now() + CONFIRM_RETRY_FOR_MS).catch((error: unknown) =>
      this.#context.log.warn({ workflowId, error: messageOf(error) }, "the hook's confirmation was not passed on"),
    );
  }

  /** For a hook that polls, whose every poll would otherwise add to the workflow's history. */
  confirmThrottled(workflowId: string): void {
    void this.#confirmations.read(workflowId, Date.now() - RECONFIRM_AFTER_MS, () => this.confirm(workflowId));
  }

  stop(): void {
    this.#stopped = true;
  }

  #acceptDeadline(): number {
    return Date.now() + this.#context.settings.cinder_hook.accept_timeout;
  }

  /** Tries `call`, which must be safe to repeat, until the deadline. Gives `undefined` for an unknown workflow. */
  async #retry<T>(call: () => Promise<T>, deadline = this.#acceptDeadline()): Promise<T | undefined> {
    let cause = 'the hook has stopped waiting';
    while (Date.now() < deadline && !this.#stopped) {
      try {
        return await this.#client.withDeadline(Math.min(deadline, this.#acceptDeadline()), call);
      } catch (error) {
        if (error instanceof WorkflowNotFoundError) return undefined;
        cause = messageOf(error);
        await sleep(RETRY_MS);
      }
    }
    const { address } = this.#context.settings.temporal.address;
    throw new UnavailableError(`Temporal at ${address} did not answer in time: ${cause}`);
  }
}
