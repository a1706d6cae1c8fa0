// The requests on disk that Nova no longer waits for. This runs the spooled ones, submits unfinished ones to Temporal,
// and withdraws any whose volumes a nova-compute without the hook may have connected again.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { detachRequest } from '../contract/detach-request.ts';
import { isOpen } from '../contract/report.ts';
import { messageOf } from '../util/errors.ts';
import { describeIfFound, submitDetach, toWork } from '../work/work.ts';
import { ask } from './attend.ts';
import type { Detacher, HookContext } from './detacher.ts';
import type { JournalEntry, JournalFile } from './journal.ts';
import type { NovaFinder, RunningNova } from './nova-finder.ts';
import { supersede } from './stale-records.ts';

const WAIT_MS = 45_000;
const AT_ONCE = 8;
const LIST_DIRECT_FOR_MS = 86_400_000;

type ReadableFile = Extract<JournalFile, { entry: JournalEntry }>;

export class PendingRequests {
  readonly #context: HookContext;
  readonly #detacher: Detacher;
  readonly #nova: NovaFinder;
  readonly #hookGid: number | undefined;
  readonly #startedAt = Date.now();
  readonly #withdrawn = new Set<string>();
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
    if (this.#open().length === 0) return;
    const nova = await this.#nova.current();
    for (const entry of this.#open())
      await this.#isolated(`request ${entry.input.ticket}`, () => this.#runOrWithdraw(entry, nova));
  }

  async checkWorkflows(): Promise<void> {
    const entries = this.#readable(this.#context.journal.entries());
    await Promise.all(
      entries.map(({ entry }) =>
        this.#isolated(`the workflow of request ${entry.input.ticket}`, () => this.#follow(entry)),
      ),
    );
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
    const { journal } = this.#context;
    let spooled: JournalFile[];
    try {
      spooled = journal.spooled();
    } catch (error) {
      // Something other than a directory may be in the spool's place. This moves it aside.
      journal.prepare(this.#hookGid);
      throw error;
    }
    for (const { dir, name, entry } of this.#readable(spooled)) {
      await this.#isolated(join(dir.path, name), () => {
        journal.save(entry);
        dir.remove(name);
      });
    }
  }

  async #runOrWithdraw(entry: JournalEntry, nova: RunningNova | undefined): Promise<void> {
    if (this.#mayHaveReconnected(entry, nova)) {
      await this.#withdraw(entry);
    } else if (!entry.accepted && !entry.direct && this.#detacher.busy < AT_ONCE) {
      this.#detacher
        .detach(entry, WAIT_MS)
        .catch((error: unknown) => this.#context.log.error({ error: messageOf(error) }, 'a request from disk failed'));
    }
  }

  async #follow(entry: JournalEntry): Promise<void> {
    const { client, journal, stallMs } = this.#context;
    if (entry.closed) {
      if (Date.now() - entry.input.requestedAt > LIST_DIRECT_FOR_MS) journal.remove(entry);
    } else if ((entry.accepted || entry.direct) && !this.#detacher.isBusyWith(entry)) {
      let cause = '';
      const latest = await ask(
        client,
        stallMs,
        () => this.#reconcile(entry),
        (why) => {
          cause = why;
        },
      );
      if (!latest) throw new Error(cause);
      if (latest !== entry && !this.#withdrawn.has(entry.input.ticket)) this.#store(latest);
    }
  }

  async #reconcile(entry: JournalEntry): Promise<JournalEntry> {
    const { client, log } = this.#context;
    const { workflowId } = detachRequest(entry.input);
    const unfinished = entry.direct?.some(isOpen);
    if (unfinished && !entry.accepted) {
      await submitDetach(client, { ...entry.input, late: true });
      return { ...entry, accepted: true };
    }
    // A start that timed out may have arrived all the same.
    const description = await describeIfFound(client, workflowId);
    if (!description) return unfinished ? { ...entry, accepted: false } : { ...entry, closed: true };
    const { status, items } = toWork(description);
    if (status === 'RUNNING') return entry;
    if (entry.failed && items.every(({ state }) => state === 'done')) {
      const { instance, thenRepeat } = entry.input;
      log.warn({ instance, workflowId }, `the detach that Nova gave up on has finished. Now repeat: ${thenRepeat}`);
    }
    return { ...entry, closed: true, direct: unfinished ? items : entry.direct };
  }

  /** Stock Nova reconnects without raising the generation, and a late detach would take the disk. */
  #mayHaveReconnected({ input }: JournalEntry, nova: RunningNova | undefined): boolean {
    if (!nova || nova.startedAt < input.requestedAt || input.leftoversOnly) return false;
    // While this worker was down, a nova-compute without the hook may have run. A force would take a disk in use.
    const unseen = input.force !== undefined && nova.startedAt < this.#startedAt;
    return unseen || !nova.hooked;
  }

  async #withdraw(entry: JournalEntry): Promise<void> {
    const { host, journal, log } = this.#context;
    const { flow, input } = entry;
    const superseded = await Promise.all(input.volumes.map((volume) => supersede(host, volume)));
    // A record was locked. The next check tries again.
    if (superseded.includes(false)) return;
    // Nova has unmapped these. Devices that the array reports as gone are safe to remove, whoever has connected since.
    if (input.force) {
      const volumes = input.volumes.map((volume) => ({ ...volume, generation: (volume.generation ?? 0) + 1 }));
      const sweep = { ticket: randomUUID(), requestedAt: Date.now(), leftoversOnly: true };
      journal.save({ format: 1, flow, input: { ...input, ...sweep, volumes } });
    }
    const message = 'nova-compute was started again, and may have connected it without the hook';
    log.warn({ flow, instance: input.instance, requestId: input.origin.requestId }, `detach withdrawn: ${message}`);
    const direct = entry.direct?.map((item) =>
      isOpen(item) ? { subject: item.subject, wwid: item.wwid, state: 'superseded' as const, message } : item,
    );
    this.#withdrawn.add(input.ticket);
    this.#store({ ...entry, direct, closed: true });
  }

  #open(): JournalEntry[] {
    const files = this.#readable(this.#context.journal.entries());
    return files.map(({ entry }) => entry).filter(({ closed }) => !closed);
  }

  #store(entry: JournalEntry): void {
    if (entry.closed && !entry.direct) this.#context.journal.remove(entry);
    else this.#context.journal.save(entry);
  }

  /** A file that can't be used is renamed, and never deleted. */
  #readable(found: JournalFile[]): ReadableFile[] {
    const readable: ReadableFile[] = [];
    for (const file of found) {
      if (file.entry) readable.push(file);
      else void this.#isolated(join(file.dir.path, file.name), () => this.#reject(file, file.fault));
    }
    return readable;
  }

  #reject({ dir, name }: JournalFile, fault: string): void {
    const aside = dir.stat(`${name}.rejected`) ? `${name}.${randomUUID()}.rejected` : `${name}.rejected`;
    dir.rename(name, aside);
    this.#context.log.error({ path: join(dir.path, aside) }, `a request on disk is unusable: ${fault}`);
  }
}
