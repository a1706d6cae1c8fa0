// Carries out one request of the hook's: through Temporal where it can, and directly where it can't.
import type { Client } from '@temporalio/client';
import { subjectOf } from '../contract/detach-request.ts';
import { type Item, isOpen } from '../contract/report.ts';
import type { Host } from '../host/host.ts';
import { messageOf } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { attend } from './attend.ts';
import { detachDirectly } from './direct-detach.ts';
import { judge, type NovaVerdict } from './flows.ts';
import type { Journal, JournalEntry } from './journal.ts';
import type { StepAnswers } from './progress.ts';
import { forgetEarlierUsers } from './stale-records.ts';

/** The direct attempt gets this long even if Temporal used up Nova's wait. */
const LEAST_DIRECT_MS = 5000;

export interface HookContext {
  host: Host;
  client: Client;
  progress: StepAnswers;
  journal: Journal;
  log: Logger;
  stallMs: number;
}

export class Detacher {
  readonly #context: HookContext;
  readonly #inFlight = new Map<string, Promise<NovaVerdict>>();

  constructor(context: HookContext) {
    this.#context = context;
  }

  isBusyWith({ input }: JournalEntry): boolean {
    return this.#inFlight.has(input.ticket);
  }

  get busy(): number {
    return this.#inFlight.size;
  }

  async idle(): Promise<void> {
    await Promise.allSettled(this.#inFlight.values());
  }

  /** A request that the hook sends again, having lost its connection, joins the first. */
  detach(entry: JournalEntry, waitMs: number): Promise<NovaVerdict> {
    const { ticket } = entry.input;
    const inFlight = this.#inFlight.get(ticket);
    if (inFlight) return inFlight;
    const verdict = this.#run(entry, Date.now() + waitMs).finally(() => this.#inFlight.delete(ticket));
    this.#inFlight.set(ticket, verdict);
    return verdict;
  }

  async #run(entry: JournalEntry, until: number): Promise<NovaVerdict> {
    const { host, client, progress, journal, log, stallMs } = this.#context;
    const { flow, input } = entry;
    const about = { flow, instance: input.instance, requestId: input.origin.requestId };
    journal.save(entry, { flush: false });
    if (!input.force) {
      for (const { volumeId = '' } of input.volumes) {
        try {
          await forgetEarlierUsers(host, volumeId, input.instance, () => journal.loaded()?.loadedAt ?? 0);
        } catch (error) {
          // A damaged record then blocks only its own volume, in a step that names it.
          log.warn({ ...about, error: messageOf(error) }, `cannot update the record of ${volumeId}`);
        }
      }
    }

    const onFailure = (error: string): void => log.warn({ ...about, error }, 'a call to Temporal failed');
    const { accepted, items: attended } = await attend(client, progress, input, { until, stallMs, onFailure });
    let items = attended;
    if (!items) {
      const why = accepted ? 'no worker has picked up the workflow' : 'Temporal did not take it';
      log.warn(about, `${why}: detaching directly`);
      const timeLimit = AbortSignal.timeout(Math.max(until - Date.now(), LEAST_DIRECT_MS));
      items = await detachDirectly(host, input, log, timeLimit);
    }

    const unfinished = items.some(isOpen);
    const failed = unfinished && input.thenRepeat !== undefined ? true : undefined;
    if (!attended) journal.save({ ...entry, accepted, failed, direct: items });
    else if (unfinished) journal.save({ ...entry, accepted, failed });
    else journal.remove(entry);

    const verdict = judge(flow, items, (item) => this.#isReassigned(entry, item), input.thenRepeat);
    if (verdict.verdict !== 'clean') log.warn({ ...about, verdict: verdict.verdict }, verdict.message);
    return verdict;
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
