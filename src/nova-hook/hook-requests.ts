// The hook's requests that this host worker has in hand. The journal is read once, when the worker starts.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { RunAhead } from '../../activities/host/ahead.ts';
import { detachRequest, subjectOf } from '../contract/detach-request.ts';
import type { Host } from '../host/host.ts';
import { pin } from '../host/state/record-formats.ts';
import { messageOf } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { HookRequest } from './hook-request.ts';
import { idOf, type Journal, type JournalEntry, type JournalFile } from './journal.ts';

export class HookRequests {
  readonly #host: Host;
  readonly #journal: Journal;
  readonly #log: Logger;
  readonly #byId = new Map<string, HookRequest>();

  constructor(host: Host, journal: Journal, log: Logger) {
    this.#host = host;
    this.#journal = journal;
    this.#log = log;
  }

  load(): void {
    for (const file of this.#journal.entries()) {
      try {
        if (file.entry) this.#add(file.entry).makeDurable({ isOnDisk: true });
        else this.reject(file, file.fault);
      } catch (error) {
        this.#log.error({ error: messageOf(error) }, `checking ${join(file.dir.path, file.name)} failed`);
      }
    }
  }

  /** A file that can't be used is renamed, and never deleted. */
  reject({ dir, name }: JournalFile, fault: string): void {
    const aside = dir.stat(`${name}.rejected`) ? `${name}.${randomUUID()}.rejected` : `${name}.rejected`;
    dir.rename(name, aside);
    this.#log.error({ path: join(dir.path, aside) }, `a request on disk is unusable: ${fault}`);
  }

  all(): HookRequest[] {
    return [...this.#byId.values()];
  }

  /** Journals a new request. One that the hook sends again, having lost its connection, is the one that it sent before. */
  admit(entry: JournalEntry): HookRequest {
    const known = this.#byId.get(idOf(entry));
    if (known) return known;
    const request = this.#add(this.#joining({ ...entry, steps: [] }));
    try {
      request.update({});
    } catch (error) {
      this.#byId.delete(idOf(entry));
      throw error;
    }
    return request;
  }

  remove(request: HookRequest): void {
    request.end();
    this.#byId.delete(idOf(request.entry));
  }

  runAheadOf(ticket: string, runId: string): RunAhead | undefined {
    return this.all()
      .filter((request) => request.entry.input.ticket === ticket && request.isClaimedBy(runId))
      .at(-1);
  }

  #add(entry: JournalEntry): HookRequest {
    const request = new HookRequest(this.#journal, entry);
    this.#byId.set(idOf(entry), request);
    return request;
  }

  /** A repeat of an unfinished request joins its workflow, so it must go on from its pins, which know of lost writes. */
  #joining(entry: JournalEntry): JournalEntry {
    const { workflowId } = detachRequest(entry.input);
    const earlier = this.all().find((each) => each.workflowId === workflowId && this.#hasWorkLeft(each));
    if (!earlier) return entry;
    return {
      ...entry,
      joins: { id: idOf(entry) },
      input: { ...entry.input, ticket: earlier.entry.input.ticket },
    };
  }

  /** Its workflow may have finished it since the journal was last brought up to date. */
  #hasWorkLeft({ isUnfinished, entry: { input } }: HookRequest): boolean {
    try {
      const pins = input.volumes.map((volume) => this.#host.records.pinned(input.ticket, subjectOf(volume), pin));
      return isUnfinished && !pins.every((each) => each?.finished);
    } catch {
      // The step that reads the damaged pin names it.
      return isUnfinished;
    }
  }
}
