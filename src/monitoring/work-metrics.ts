// The open workflows as gauges. They are read from Temporal, so every control worker reports the same figures.
import type { Client } from '@temporalio/client';
import { Gauge } from 'prom-client';
import { isOpen, overallState } from '../contract/report.ts';
import { listPauses } from '../work/array-pause.ts';
import { queueEntryOf } from '../work/array-queue.ts';
import { type FoundWork, openExecutions, toFound, WORKFLOW_TYPES } from '../work/find-work.ts';
import { OWED_KINDS, readOwed } from '../work/owed.ts';
import type { Collector } from './collector.ts';

const LISTING_TIMEOUT_MS = 10_000;

const gauge = (name: string, help: string, labelNames: string[]): Gauge =>
  new Gauge({ name: `unmoor_${name}`, help, labelNames });

const open = gauge('open_workflows', 'Open workflows', ['workflow', 'state']);
const oldest = gauge('oldest_open_seconds', 'Age of the oldest open workflow', ['workflow']);
const BLOCKED_BY = ['workflow', 'host', 'array', 'code'];
const blocked = gauge('blocked_volumes', 'Volumes whose work is blocked, by blocker', BLOCKED_BY);
const blockedFor = gauge('blocked_seconds', 'How long the oldest of them has been blocked', BLOCKED_BY);
const depth = gauge('queue_depth', 'Deletes in the deallocation queue', ['array']);
const owed = gauge('queue_owed_gigabytes', 'Space that queued deletes still hold on the array', ['array']);
const paused = gauge('queue_paused_seconds', 'How long the deletes of an array have been paused', ['array', 'expires']);
const needsPerson = gauge('needs_person', 'Items that need a person', ['kind']);
const gauges = [open, oldest, blocked, blockedFor, depth, owed, paused, needsPerson];

interface OpenWork extends FoundWork {
  gigabytes: number;
}

export function workCollector(client: Client): Collector {
  async function collect(): Promise<void> {
    const [works, pauses, items] = await client.withDeadline(Date.now() + LISTING_TIMEOUT_MS, () =>
      Promise.all([listOpen(client), listPauses(client), readOwed(client)]),
    );
    for (const each of gauges) each.reset();
    countOpen(works);
    countBlocked(works);
    for (const { array, since, until } of pauses)
      paused.set({ array, expires: `${Boolean(until)}` }, secondsSince(since));
    for (const kind of OWED_KINDS) needsPerson.set({ kind }, 0);
    for (const { kind } of items.owed) needsPerson.inc({ kind });
  }
  return { name: 'workflows', gauges, collect };
}

async function listOpen(client: Client): Promise<OpenWork[]> {
  const works: OpenWork[] = [];
  for (const info of await openExecutions(client)) {
    const work = toFound(info);
    const entry = queueEntryOf(info);
    works.push({ ...work, array: entry?.array ?? work.array, gigabytes: entry?.gigabytes ?? 0 });
  }
  return works;
}

function countOpen(works: OpenWork[]): void {
  for (const workflow of WORKFLOW_TYPES) {
    for (const state of ['running', 'waiting', 'blocked']) open.set({ workflow, state }, 0);
  }
  // Youngest first, so that the age that is set last is the greatest.
  for (const work of works.toSorted((a, b) => secondsSince(a.startedAt) - secondsSince(b.startedAt))) {
    const { workflowType: workflow, array = '' } = work;
    const items = work.items.filter(isOpen);
    open.inc({ workflow, state: items.length > 0 ? overallState(items) : 'running' });
    oldest.set({ workflow }, secondsSince(work.startedAt));
    if (workflow === 'deleteVmaxVolume') {
      depth.inc({ array });
      owed.inc({ array }, work.gigabytes);
    }
  }
}

function countBlocked(works: OpenWork[]): void {
  for (const work of works.toSorted((a, b) => secondsSince(a.blockedSince) - secondsSince(b.blockedSince))) {
    const { workflowType: workflow, host = '', array = '' } = work;
    for (const { blocker } of work.items.filter((item) => item.state === 'blocked')) {
      const labels = { workflow, host, array, code: blocker.code };
      blocked.inc(labels);
      blockedFor.set(labels, secondsSince(work.blockedSince));
    }
  }
}

function secondsSince(time?: Date): number {
  return time ? (Date.now() - time.getTime()) / 1000 : 0;
}
