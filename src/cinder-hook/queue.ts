// The Cinder hook's calls to Temporal. Each ends in bounded time, with an UnavailableError if Temporal is away.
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
/** Temporal's listings trail its starts by less than this. */
const LISTING_LAG_MS = 60_000;
const LISTING_KEEPS_MS = 1000;
const KEEP_TELLING_MS = 600_000;
const TELL_AGAIN_MS = 60_000;

export class HookQueue {
  readonly #context: RoleContext;
  readonly #client: Client;
  /** The workflow ids of deletes too new to be listed, by `array:device`. */
  readonly #recent = new Map<string, string>();
  readonly #listings = new SharedReads<Queued[]>(LISTING_KEEPS_MS);
  readonly #told = new SharedReads<void>(TELL_AGAIN_MS);
  #stopped = false;

  constructor(context: RoleContext, client: Client) {
    this.#context = context;
    this.#client = client;
  }

  async add(work: WorkRequest, device: string, notAfter = Number.POSITIVE_INFINITY): Promise<void> {
    await this.#persist(() => submit(this.#client, work), Math.min(notAfter, this.#usualDeadline()));
    const place = `${work.array}:${device}`;
    this.#recent.set(place, work.workflowId);
    setTimeout(() => this.#recent.delete(place), LISTING_LAG_MS).unref();
  }

  async isOpen(workflowId: string): Promise<boolean> {
    const description = await this.#persist(() => this.#client.workflow.getHandle(workflowId).describe());
    return description?.status.name === 'RUNNING';
  }

  async itemOf(workflowId: string): Promise<Item | undefined> {
    return (await this.#persist(() => describeWork(this.#client, workflowId)))?.items[0];
  }

  async cancel(workflowId: string): Promise<void> {
    await this.#persist(() => this.#client.workflow.getHandle(workflowId).cancel());
  }

  /** An open delete of one of these devices. Trying `likely` first spares a listing of the whole queue. */
  async findDelete(array: string, devices: string[], likely?: string | null): Promise<string | undefined> {
    const recent = devices.flatMap((device) => this.#recent.get(`${array}:${device}`) ?? []);
    for (const workflowId of likely ? [likely, ...recent] : recent) {
      if (await this.isOpen(workflowId)) return workflowId;
    }
    const queue = await this.#listings.read(
      array,
      Date.now() - LISTING_KEEPS_MS,
      async () => (await this.#persist(() => listQueue(this.#client, { array }))) ?? [],
    );
    return queue.find(({ device }) => device && devices.includes(device))?.workflowId;
  }

  /** Lets a delete go on that has no way to ask Cinder. It outlasts a short absence of Temporal, and never rejects. */
  async tell(workflowId: string): Promise<void> {
    const signal = (): Promise<void> => this.#client.workflow.getHandle(workflowId).signal(CINDER_TOLD_SIGNAL);
    await this.#persist(signal, Date.now() + KEEP_TELLING_MS).catch((error: unknown) =>
      this.#context.log.warn({ workflowId, error: messageOf(error) }, "the hook's confirmation was not passed on"),
    );
  }

  /** For a hook that polls, whose every poll would otherwise add to the workflow's history. */
  tellNowAndThen(workflowId: string): void {
    void this.#told.read(workflowId, Date.now() - TELL_AGAIN_MS, () => this.tell(workflowId));
  }

  stop(): void {
    this.#stopped = true;
  }

  #usualDeadline(): number {
    return Date.now() + this.#context.settings.cinder_hook.accept_timeout;
  }

  /** Tries `call`, which must be safe to repeat, until the deadline. Gives `undefined` for an unknown workflow. */
  async #persist<T>(call: () => Promise<T>, deadline = this.#usualDeadline()): Promise<T | undefined> {
    let cause = 'the hook has stopped waiting';
    while (Date.now() < deadline && !this.#stopped) {
      try {
        return await this.#client.withDeadline(Math.min(deadline, this.#usualDeadline()), call);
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
