// The requests that Nova no longer waits for. This runs the spooled ones, sees each through to the end of its workflow,
// and withdraws any whose volumes a nova-compute without the hook may have connected again.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { isOpen } from '../contract/report.ts';
import { messageOf } from '../util/errors.ts';
import { describeIfFound, toWork } from '../work/work.ts';
import { ask } from './ask.ts';
import type { Detacher, HookContext } from './detacher.ts';
import type { HookRequest } from './hook-request.ts';
import { idOf, type JournalEntry, type JournalFile } from './journal.ts';
import type { NovaFinder, RunningNova } from './nova-finder.ts';
import { startingItems } from './run-ahead.ts';
import { supersede } from './stale-records.ts';

const WAIT_MS = 45_000;
const AT_ONCE = 8;
const LIST_DIRECT_FOR_MS = 86_400_000;

export class PendingRequests {
  readonly #context: HookContext;
  readonly #detacher: Detacher;
  readonly #nova: NovaFinder;
  readonly #hookGid: number | undefined;
  readonly #startedAt = Date.now();
  /** The last error of each task, so that a lasting fault is logged once. */
  readonly #lastErrors = new Map<string, string>();

  constructor(context: HookContext, detacher: Detacher, nova: NovaFinder, hookGid: number | undefined) {
    this.#context = context;
    this.#detacher = detacher;
    this.#nova = nova;
    this.#hookGid = hookGid;
  }

  /** Needs no Temporal, so nothing delays it for longer than nova-compute takes to start. */
  async checkHost(): Promise<void> {
    await this.#isolated('the spool', () => this.#emptySpool());
    if (this.#unfinished().length === 0) return;
    const nova = await this.#nova.current();
    for (const request of this.#unfinished())
      await this.#isolated(`request ${idOf(request.entry)}`, () => this.#runOrWithdraw(request, nova));
  }

  async checkWorkflows(): Promise<void> {
    const { requests, starts } = this.#context;
    const follow = (request: HookRequest): Promise<void> =>
      this.#isolated(`the workflow of request ${idOf(request.entry)}`, () => this.#follow(request));
    await Promise.all([starts.catchUp(requests.all().filter(lacksWorkflow)), ...requests.all().map(follow)]);
  }

  /** Logs a failure instead of throwing it, so that one bad request stops no other. */
  async #isolated(what: string, work: () => Promise<void> | void): Promise<void> {
    try {
      await work();
      this.#lastErrors.delete(what);
    } catch (error) {
      this.#logOnce(what, messageOf(error));
    }
  }

  #logOnce(what: string, error: string): void {
    if (this.#lastErrors.get(what) !== error) this.#context.log.error({ error }, `checking ${what} failed`);
    this.#lastErrors.set(what, error);
  }

  async #emptySpool(): Promise<void> {
    const { journal, requests } = this.#context;
    let spooled: JournalFile[];
    try {
      spooled = journal.spooled();
    } catch (error) {
      // Something other than a directory may be in the spool's place. This moves it aside.
      journal.prepare(this.#hookGid);
      throw error;
    }
    for (const file of spooled) {
      await this.#isolated(join(file.dir.path, file.name), () => {
        if (!file.entry) return requests.reject(file, file.fault);
        requests.admit(file.entry).makeDurable();
        file.dir.remove(file.name);
      });
    }
  }

  async #runOrWithdraw(request: HookRequest, nova: RunningNova | undefined): Promise<void> {
    const { accepted, direct } = request.entry;
    if (this.#mayHaveReconnected(request.entry, nova)) await this.#withdraw(request);
    else if (!accepted && !direct && this.#detacher.busy < AT_ONCE) this.#detacher.resume(request, WAIT_MS);
  }

  async #follow(request: HookRequest): Promise<void> {
    const { entry, running } = request;
    if (isClosedBy01(entry)) {
      if (Date.now() - entry.input.requestedAt > LIST_DIRECT_FOR_MS) this.#context.requests.remove(request);
    } else if (entry.accepted && !running && !request.owesOperation) {
      await this.#removeIfClosed(request);
    }
  }

  async #removeIfClosed(request: HookRequest): Promise<void> {
    const { client, requests, starts } = this.#context;
    const { workflowId } = request;
    const description = await ask(client, () => describeIfFound(client, workflowId));
    const work = description && toWork(description);
    if (work?.status === 'RUNNING' || request.running) return;
    const { steps, runId, input } = request.entry;
    // Temporal has lost it, or it had joined the workflow of an earlier request just as that was ending.
    if (work ? work.status === 'COMPLETED' && steps && !runId : request.isUnfinished) {
      const direct = request.entry.direct ?? startingItems(input);
      request.update({ accepted: false, runId: undefined, finishing: work && request.entry.finishing, direct });
      return starts.start(request);
    }
    requests.remove(request);
  }

  /** Stock Nova reconnects without raising the generation, and a late detach would take the disk. */
  #mayHaveReconnected({ input }: JournalEntry, nova: RunningNova | undefined): boolean {
    if (!nova || nova.startedAt < input.requestedAt || input.leftoversOnly) return false;
    // While this worker was down, a nova-compute without the hook may have run. A force would take a disk in use.
    const unseen = input.force !== undefined && nova.startedAt < this.#startedAt;
    return unseen || !nova.hooked;
  }

  async #withdraw(request: HookRequest): Promise<void> {
    const { host, requests, log } = this.#context;
    const { flow, input } = request.entry;
    const superseded = await Promise.all(input.volumes.map((volume) => supersede(host, volume)));
    // A record was locked. The next check tries again.
    if (superseded.includes(false)) return;
    // Nova has unmapped these. Devices that the array reports as gone are safe to remove, whoever has connected since.
    if (input.force) {
      const volumes = input.volumes.map((volume) => ({ ...volume, generation: (volume.generation ?? 0) + 1 }));
      const sweep = { ticket: randomUUID(), requestedAt: Date.now(), leftoversOnly: true };
      requests.admit({ format: 1, flow, input: { ...input, ...sweep, volumes } }).makeDurable();
    }
    const message = 'nova-compute was started again, and may have connected it without the hook';
    log.warn({ flow, instance: input.instance, requestId: input.origin.requestId }, `detach withdrawn: ${message}`);
    const direct = request.entry.direct?.map((item) =>
      isOpen(item) ? { subject: item.subject, wwid: item.wwid, state: 'superseded' as const, message } : item,
    );
    request.update({ direct, withdrawn: true });
  }

  #unfinished(): HookRequest[] {
    return this.#context.requests.all().filter(({ isUnfinished }) => isUnfinished);
  }
}

/** A request that has yet to be run here gets its workflow when it is. */
function lacksWorkflow({ entry, running, owesOperation }: HookRequest): boolean {
  if (isClosedBy01(entry)) return false;
  return entry.accepted ? owesOperation : Boolean(entry.direct || entry.withdrawn || running);
}

/** unmoor 0.1 started no workflow for a detach that it had finished without one, and listed it for a day. */
function isClosedBy01({ closed, steps, accepted, direct }: JournalEntry): boolean {
  return Boolean(closed || (!steps && !accepted && direct && !direct.some(isOpen)));
}
