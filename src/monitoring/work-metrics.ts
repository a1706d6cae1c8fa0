// The open workflows as gauges. They are read from Temporal, so every control worker reports the same figures.
import type { Client } from '@temporalio/client';
import { Gauge } from 'prom-client';
import type { QueueEntry } from '../contract/delete-request.ts';
import { isOpen, overallState } from '../contract/report.ts';
import { type FoundWork, openExecutions, toFound, WORKFLOW_TYPES } from '../work/find-work.ts';
import type { Collector } from './collector.ts';

const LISTING_TIMEOUT_MS = 10_000;

const gauge = (name: string, help: string, labelNames: string[]): Gauge =>
  new Gauge({ name: `unmoor_${name}`, help, labelNames });

const open = gauge('open_workflows', 'Open workflows', ['workflow', 'state']);
const oldest = gauge('oldest_open_seconds', 'Age of the oldest open workflow', ['workflow']);
const BLOCKED_BY = ['workflow', 'host', 'array', 'code'];
const blocked = gauge('blocked_volumes', 'Volumes whose work is parked, by blocker', BLOCKED_BY);
const blockedFor = gauge('blocked_seconds', 'How long the oldest of them has been parked', BLOCKED_BY);
const depth = gauge('queue_depth', 'Deletes in the deallocation queue', ['array']);
const owed = gauge('queue_owed_gigabytes', 'Space that queued deletes still hold on the array', ['array']);
const gauges = [open, oldest, blocked, blockedFor, depth, owed];

export function workCollector(client: Client): Collector {
  const collect = async (): Promise<void> => {
    const works: { work: FoundWork; gigabytes: number }[] = [];
    for await (const info of openExecutions(client)) {
      const { queue }: { queue?: QueueEntry } = info.memo ?? {};
      const work = toFound(info);
      works.push({ work: { ...work, array: queue?.array ?? work.array }, gigabytes: queue?.gigabytes ?? 0 });
    }
    for (const each of gauges) each.reset();
    for (const workflow of WORKFLOW_TYPES) {
      for (const state of ['running', 'waiting', 'blocked']) open.set({ workflow, state }, 0);
    }
    // Youngest first, so that the age that is set last is the greatest.
    const age = (since?: Date): number => (since ? (Date.now() - since.getTime()) / 1000 : 0);
    for (const { work, gigabytes } of works.sort((a, b) => age(a.work.startedAt) - age(b.work.startedAt))) {
      const { workflowType: workflow, array = '' } = work;
      const items = work.items.filter(isOpen);
      open.inc({ workflow, state: items.length > 0 ? overallState(items) : 'running' });
      oldest.set({ workflow }, age(work.startedAt));
      if (workflow !== 'deleteVmaxVolume') continue;
      depth.inc({ array });
      owed.inc({ array }, gigabytes);
    }
    for (const { work } of works.sort((a, b) => age(a.work.blockedSince) - age(b.work.blockedSince))) {
      for (const item of work.items) {
        if (item.state !== 'blocked') continue;
        const { workflowType: workflow, host = '', array = '' } = work;
        const labels = { workflow, host, array, code: item.blocker.code };
        blocked.inc(labels);
        blockedFor.set(labels, age(work.blockedSince));
      }
    }
  };
  return { name: 'workflows', gauges, collect: () => client.withDeadline(Date.now() + LISTING_TIMEOUT_MS, collect) };
}
