// Carries out the hook's requests at once, and answers Nova as soon as the devices are seen to be gone.
import type { Client } from '@temporalio/client';
import { subjectOf } from '../contract/detach-request.ts';
import { type Item, isOpen, type Report } from '../contract/report.ts';
import type { Host } from '../host/host.ts';
import { messageOf } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { judge, type NovaVerdict } from './flows.ts';
import type { HookRequest } from './hook-request.ts';
import type { HookRequests } from './hook-requests.ts';
import type { Journal, JournalEntry } from './journal.ts';
import { runAhead, startingItems } from './run-ahead.ts';
import { forgetEarlierUsers } from './stale-records.ts';
import type { WorkflowStarts } from './workflow-starts.ts';

export interface HookContext {
  host: Host;
  client: Client;
  journal: Journal;
  requests: HookRequests;
  starts: WorkflowStarts;
  log: Logger;
}

interface Run {
  verdict: Promise<NovaVerdict>;
  /** Node records are deleted after the verdict. It never rejects. */
  ended: Promise<void>;
  /** False for a request that was found on disk, until the hook sends it again. */
  novaWaits: boolean;
}

export class Detacher {
  readonly #context: HookContext;
  readonly #runs = new Map<HookRequest, Run>();

  constructor(context: HookContext) {
    this.#context = context;
  }

  get busy(): number {
    return this.#runs.size;
  }

  async idle(): Promise<void> {
    await Promise.all([...this.#runs.values()].map(({ ended }) => ended));
  }

  /** A request that the hook sends again, having lost its connection, joins the first. */
  detach(entry: JournalEntry, waitMs: number): Promise<NovaVerdict> {
    const request = this.#context.requests.admit(entry);
    const run = this.#runs.get(request) ?? this.#begin(request, waitMs);
    run.novaWaits = true;
    return run.verdict;
  }

  /** Runs an operator's request. It is on disk first, since no other record of it exists until Temporal is back. */
  async detachForOperator(entry: JournalEntry, waitMs: number): Promise<Report> {
    const request = this.#context.requests.admit(entry);
    request.makeDurable();
    await this.#begin(request, waitMs).verdict;
    return { items: request.entry.direct ?? [] };
  }

  /** Runs a request that Nova no longer waits for. */
  resume(request: HookRequest, waitMs: number): void {
    if (this.#runs.has(request)) return;
    this.#begin(request, waitMs).verdict.catch((error: unknown) => this.#logFailure(error));
  }

  #begin(request: HookRequest, waitMs: number): Run {
    const { starts } = this.#context;
    const running = new AbortController();
    request.running = running;
    let items = startingItems(request.entry.input);
    const subjects = items.map(({ subject }) => subject);
    request.expect(subjects);
    starts.defer(request);
    const timeLimit = setTimeout(() => running.abort(new Error("the time for Nova's wait ran out")), waitMs);

    let answer: () => void;
    const answerable = new Promise<void>((resolve) => {
      answer = resolve;
    });
    running.signal.addEventListener('abort', () => answer());
    const onProgress = (latest: Item[]): void => {
      if (running.signal.aborted) return;
      items = latest;
      const open = items.filter(isOpen);
      if (open.some(({ state }) => state !== 'running')) void starts.start(request);
      if (open.every(({ state }) => state === 'blocked')) answer();
    };
    const verdict = answerable.then(() => this.#answer(request, items, run.novaWaits));
    const ended = this.#run(request, running.signal, onProgress)
      .catch((error: unknown) => this.#logFailure(error))
      .finally(async () => {
        clearTimeout(timeLimit);
        running.abort();
        // Its caller hears of a failure. What is owed to Nova is known only after it.
        await verdict.catch(() => undefined);
        request.running = undefined;
        request.leave(subjects);
        this.#runs.delete(request);
        if (request.owesOperation) void starts.start(request);
        if (this.#runs.size === 0) starts.noteLull();
      });
    const run: Run = { verdict, ended, novaWaits: false };
    this.#runs.set(request, run);
    return run;
  }

  async #run(request: HookRequest, signal: AbortSignal, onProgress: (items: Item[]) => void): Promise<void> {
    const { host, log } = this.#context;
    const { input } = request.entry;
    if (!input.force) await this.#forgetEarlierUsers(request.entry);
    const direct = await runAhead(host, input, {
      log: log.child({ workflowId: request.workflowId }),
      signal,
      around: (step, job, run) => request.record(step, job, run),
      onProgress,
    });
    request.update({ direct });
    if (direct.some(isOpen)) request.makeDurable();
  }

  async #forgetEarlierUsers(entry: JournalEntry): Promise<void> {
    const { host, journal, log } = this.#context;
    for (const { volumeId = '' } of entry.input.volumes) {
      try {
        await forgetEarlierUsers(host, volumeId, entry.input.instance, () => journal.loaded()?.loadedAt ?? 0);
      } catch (error) {
        // A damaged record then blocks only its own volume, in a step that names it.
        log.warn({ ...about(entry), error: messageOf(error) }, `cannot update the record of ${volumeId}`);
      }
    }
  }

  /** The steps so far are in the journal before Nova hears, so a worker that dies now still has them to show. */
  #answer(request: HookRequest, items: Item[], novaWaits: boolean): NovaVerdict {
    const { flow, input } = request.entry;
    const verdict = judge(flow, items, (item) => this.#isReassigned(request.entry, item), input.thenRepeat);
    const nothingToRepeat = novaWaits && verdict.verdict === 'clean';
    request.update({ input: nothingToRepeat ? { ...input, thenRepeat: undefined } : input, direct: items });
    if (items.some(isOpen) || request.entry.input.thenRepeat) request.makeDurable();
    if (verdict.verdict !== 'clean' || verdict.writesLost) {
      this.#context.log.warn({ ...about(request.entry), verdict: verdict.verdict }, verdict.message);
    }
    return verdict;
  }

  #logFailure(error: unknown): void {
    this.#context.log.error({ error: messageOf(error) }, "a request of the hook's failed");
  }

  /** Another instance has connected the volume, or another volume has arrived with its WWID. */
  #isReassigned({ input }: JournalEntry, { subject }: Item): boolean {
    const { records } = this.#context.host;
    const volume = input.volumes.find((candidate) => subjectOf(candidate) === subject);
    const record = records.byVolume(subject);
    const wwid = record?.wwid ?? volume?.wwid;
    const owner = (wwid ? records.byWwid(wwid) : undefined) ?? record;
    if (!owner) return false;
    return owner.volume !== subject || Object.keys(owner.instances).some((user) => user !== input.instance);
  }
}

function about({ flow, input }: JournalEntry): object {
  return { flow, instance: input.instance, requestId: input.origin.requestId };
}
