// What the worker owes to requests that Nova no longer waits for: running the spooled, submitting the unfinished, and
// withdrawing any that a nova-compute without the hook has overtaken.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { detachRequest } from '../contract/detach-request.ts';
import { isOpen } from '../contract/report.ts';
import { messageOf } from '../util/errors.ts';
import { describeIfFound, submitDetach, toWork } from '../work/work.ts';
import { ask } from './attend.ts';
import type { Detacher, HookContext } from './detacher.ts';
import type { JournalEntry, JournalFile } from './journal.ts';
import type { NovaWatch, RunningNova } from './nova-watch.ts';
import { supersede } from './stale-records.ts';

const WAIT_MS = 45_000;
const AT_ONCE = 8;
const LIST_DIRECT_FOR_MS = 86_400_000;

export class Upkeep {
  readonly #context: HookContext;
  readonly #detacher: Detacher;
  readonly #nova: NovaWatch;
  readonly #hookGid: number | undefined;
  readonly #startedAt = Date.now();
  readonly #withdrawn = new Set<string>();
  /** The last complaint about each thing, so that a lasting fault is logged once. */
  readonly #complaints = new Map<string, string>();

  constructor(context: HookContext, detacher: Detacher, nova: NovaWatch, hookGid: number | undefined) {
    this.#context = context;
    this.#detacher = detacher;
    this.#nova = nova;
    this.#hookGid = hookGid;
  }

  /** Needs no Temporal, so nothing delays it for longer than nova-compute takes to start. */
  async tendHost(): Promise<void> {
    await this.#apart('the spool', () => this.#emptySpool());
    if (this.#open().length === 0) return;
    const nova = await this.#nova.current();
    for (const entry of this.#open()) await this.#apart(`request ${entry.input.ticket}`, () => this.#tend(entry, nova));
  }

  async tendWorkflows(): Promise<void> {
    const entries = this.#readable(this.#context.journal.entries());
    await Promise.all(
      entries.map(({ entry }) =>
        this.#apart(`the workflow of request ${entry.input.ticket}`, () => this.#follow(entry)),
      ),
    );
  }

  /** One thing's failure holds up no other. */
  async #apart(what: string, work: () => Promise<void> | void): Promise<void> {
    try {
      await work();
      this.#complaints.delete(what);
    } catch (error) {
      this.#complain(what, messageOf(error));
    }
  }

  #complain(what: string, error: string): void {
    if (this.#complaints.get(what) !== error) this.#context.log.error({ error }, `tending ${what} failed`);
    this.#complaints.set(what, error);
  }

  async #emptySpool(): Promise<void> {
    const { journal } = this.#context;
    let spooled: JournalFile[];
    try {
      spooled = journal.spooled();
    } catch (error) {
      // Whatever has taken the spool's place is put aside.
      journal.prepare(this.#hookGid);
      throw error;
    }
    for (const { dir, name, entry } of this.#readable(spooled)) {
      await this.#apart(join(dir.path, name), () => {
        journal.save(entry);
        dir.remove(name);
      });
    }
  }

  async #tend(entry: JournalEntry, nova: RunningNova | undefined): Promise<void> {
    if (this.#isOvertaken(entry, nova)) {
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
      if (latest !== entry && !this.#withdrawn.has(entry.input.ticket)) this.#keep(latest);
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
  #isOvertaken({ input }: JournalEntry, nova: RunningNova | undefined): boolean {
    if (!nova || nova.startedAt < input.requestedAt || input.leftoversOnly) return false;
    // Another nova-compute may have come and gone unseen, and a force does not stop at an opener.
    const unseen = input.force !== undefined && nova.startedAt < this.#startedAt;
    return unseen || !nova.hooked;
  }

  async #withdraw(entry: JournalEntry): Promise<void> {
    const { host, journal, log } = this.#context;
    const { flow, input } = entry;
    if ((await Promise.all(input.volumes.map((volume) => supersede(host, volume)))).includes(false)) return;
    // Nova has unmapped these, and what their target disowns is safe to remove whoever has connected since.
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
    this.#keep({ ...entry, direct, closed: true });
  }

  #open(): JournalEntry[] {
    return this.#readable(this.#context.journal.entries()).flatMap(({ entry }) => (entry.closed ? [] : entry));
  }

  #keep(entry: JournalEntry): void {
    if (entry.closed && !entry.direct) this.#context.journal.remove(entry);
    else this.#context.journal.save(entry);
  }

  /** A file that can't be used is put aside, once, and never deleted. */
  #readable(found: JournalFile[]): Extract<JournalFile, { entry: JournalEntry }>[] {
    return found.flatMap((file) => {
      if (file.entry) return file;
      const { dir, name, fault } = file;
      void this.#apart(join(dir.path, name), () => {
        const aside = dir.stat(`${name}.rejected`) ? `${name}.${randomUUID()}.rejected` : `${name}.rejected`;
        dir.rename(name, aside);
        this.#context.log.error({ path: join(dir.path, aside) }, `a request on disk is unusable: ${fault}`);
      });
      return [];
    });
  }
}
