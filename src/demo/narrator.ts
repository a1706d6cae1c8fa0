// Tells a scene as it happens, from what Temporal reports, and keeps the checks on its final state.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { explain } from '../contract/report.ts';
import { UnavailableError } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { describeWork, type LiveWork } from '../work/work.ts';

const POLL_MS = 100;
const GIVE_UP_MS = 90_000;

export interface Check {
  claim: string;
  holds: boolean;
}

export class Narrator {
  readonly checks: Check[] = [];
  readonly #client: Client;
  readonly #interrupted: AbortSignal;
  readonly #told = new Set<string>();

  constructor(client: Client, interrupted: AbortSignal) {
    this.#client = client;
    this.#interrupted = interrupted;
  }

  say(text: string): void {
    note(`   ${text}`);
  }

  check(claim: string, holds: boolean): void {
    this.checks.push({ claim, holds });
    note(`   ${holds ? 'ok' : 'WRONG'}: ${claim}`);
  }

  /** Follows the workflow until `reached` holds, or it ends. */
  async until(workflowId: string, reached: (work: LiveWork) => boolean): Promise<LiveWork> {
    const deadline = Date.now() + GIVE_UP_MS;
    while (Date.now() < deadline) {
      const work = await describeWork(this.#client, workflowId);
      const notRunning = work.items.filter(({ state }) => state !== 'running');
      // An activity that reports no progress goes by its one-word name.
      const progress = work.activity.filter((text) => text.includes(' '));
      for (const line of [...notRunning.map((item) => `${item.state}: ${explain(item)}`), ...progress]) {
        if (!this.#told.has(line)) note(`     > ${line}`);
        this.#told.add(line);
      }
      if (work.status !== 'RUNNING' || reached(work)) return work;
      await sleep(POLL_MS, undefined, { signal: this.#interrupted });
    }
    throw new UnavailableError(`${workflowId} got no further in ${GIVE_UP_MS / 1000} s`);
  }

  async untilBlocked(workflowId: string): Promise<void> {
    await this.until(workflowId, ({ items }) => items.some(({ state }) => state === 'blocked'));
  }

  /** Gives the steps that it completed, in order. */
  async untilDone(workflowId: string): Promise<string[]> {
    const { items } = await this.until(workflowId, () => false);
    const events = (await this.#client.workflow.getHandle(workflowId).fetchHistory()).events ?? [];
    const steps = events
      .map((event) => events[Number(event.activityTaskCompletedEventAttributes?.scheduledEventId) - 1])
      .map((scheduled) => scheduled?.activityTaskScheduledEventAttributes?.activityType?.name)
      .filter((name) => typeof name === 'string')
      .filter((name) => !name.startsWith('watch'));
    note(`     > steps: ${steps.join(', ')}`);
    this.check(
      'the workflow is done',
      items.every(({ state }) => state === 'done'),
    );
    return steps;
  }
}
