// What the worker owes to requests that Nova no longer waits for: running the spooled, submitting the unfinished, and
// withdrawing any that a nova-compute without the hook has overtaken.
import { randomUUID } from 'node:crypto';
import { renameSync, rmSync } from 'node:fs';
import { WorkflowNotFoundError } from '@temporalio/client';
import { detachRequest } from '../../../workflows/detach-request.ts';
import { messageOf } from '../../errors.ts';
import { isOpen } from '../../report.ts';
import { submitDetach, toWork } from '../work.ts';
import { ask } from './attend.ts';
import type { Detacher, HookContext } from './detacher.ts';
import type { Entry, Found } from './journal.ts';
import { findNova, loadsHook, type NovaProcess } from './nova-process.ts';
import { supersede } from './stale-records.ts';

const WAIT_MS = 45_000;
const AT_ONCE = 8;
const LIST_DIRECT_FOR_MS = 86_400_000;

export class Upkeep {
  readonly #context: HookContext;
  readonly #detacher: Detacher;
  readonly #program: string;
  readonly #startedAt = Date.now();
  readonly #withdrawn = new Set<string>();
  #nova: NovaProcess | undefined;

  constructor(context: HookContext, detacher: Detacher, program: string) {
    this.#context = context;
    this.#detacher = detacher;
    this.#program = program;
  }

  /** Needs no Temporal, so nothing delays it for longer than nova-compute takes to start. */
  async tendHost(): Promise<void> {
    const { journal, log } = this.#context;
    for (const { path, entry } of this.#readable(journal.spooled())) {
      journal.save(entry);
      rmSync(path);
    }
    const open = this.#open();
    if (open.length > 0) this.#nova = findNova(this.#program, this.#nova);
    for (const entry of open) {
      if (this.#isOvertaken(entry)) {
        await this.#withdraw(entry);
      } else if (!entry.accepted && !entry.direct && this.#detacher.busy < AT_ONCE) {
        this.#detacher
          .detach(entry, WAIT_MS)
          .catch((error: unknown) => log.error({ error: messageOf(error) }, 'a request from disk failed'));
      }
    }
  }

  async tendWorkflows(): Promise<void> {
    const { client, journal, stallMs } = this.#context;
    for (const { entry } of this.#readable(journal.entries())) {
      if (entry.closed) {
        if (Date.now() - entry.input.requestedAt > LIST_DIRECT_FOR_MS) journal.remove(entry);
      } else if ((entry.accepted || entry.direct) && !this.#detacher.isBusyWith(entry)) {
        const latest = await ask(client, stallMs, () => this.#reconcile(entry));
        if (!latest) return;
        if (latest !== entry && !this.#withdrawn.has(entry.input.ticket)) this.#keep(latest);
      }
    }
  }

  async #reconcile(entry: Entry): Promise<Entry> {
    const { client } = this.#context;
    const { workflowId } = detachRequest(entry.input);
    const unfinished = entry.direct?.some(isOpen);
    if (unfinished && !entry.accepted) {
      await submitDetach(client, entry.input);
      return { ...entry, accepted: true };
    }
    try {
      // A start that timed out may have arrived all the same.
      const { status, items } = toWork(await client.workflow.getHandle(workflowId).describe());
      return status === 'RUNNING' ? entry : { ...entry, closed: true, direct: unfinished ? items : entry.direct };
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
      return unfinished ? { ...entry, accepted: false } : { ...entry, closed: true };
    }
  }

  /** Stock Nova reconnects without raising the generation, and a late detach would take the disk. */
  #isOvertaken({ input }: Entry): boolean {
    const nova = this.#nova;
    if (!nova || nova.startedAt < input.requestedAt || input.leftoversOnly) return false;
    // Another nova-compute may have come and gone unseen, and a force does not stop at an opener.
    const unseen = input.force !== undefined && nova.startedAt < this.#startedAt;
    return unseen || !loadsHook(nova);
  }

  async #withdraw(entry: Entry): Promise<void> {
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

  #open(): Entry[] {
    return this.#readable(this.#context.journal.entries()).flatMap(({ entry }) => (entry.closed ? [] : entry));
  }

  #keep(entry: Entry): void {
    if (entry.closed && !entry.direct) this.#context.journal.remove(entry);
    else this.#context.journal.save(entry);
  }

  /** A file that can't be used is put aside, once, and never deleted. */
  #readable(found: Found[]): { path: string; entry: Entry }[] {
    return found.flatMap((file) => {
      if (file.entry) return file;
      this.#context.log.error({ path: `${file.path}.rejected` }, `a request on disk is unusable: ${file.fault}`);
      renameSync(file.path, `${file.path}.rejected`);
      return [];
    });
  }
}
