// A simulated compute host of its own for each test, and ways to drive a workflow as operators do.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { pino } from 'pino';
import { type TestContext, vi } from 'vitest';
import { hostActivities } from '../../activities/host/steps.ts';
import type { DetachInput } from '../../src/contract/detach-request.ts';
import { hostQueue } from '../../src/contract/messages.ts';
import { startWorker } from '../../src/roles/worker.ts';
import { describeWork, submitDetach } from '../../src/work/work.ts';
import type { Deployment } from './deployment.ts';
import { iscsi, plainHost, wwidOf } from './plain-host.ts';

export const silent = pino({}, { write() {} });
const PATIENTLY = { timeout: 120_000, interval: 100 };

/** The environment of a process whose clock is `ms` ahead. */
export const skewedBy = (ms: number) => ({
  CLOCK_SKEW_MS: String(ms),
  NODE_OPTIONS: `--import=${new URL('./skewed-clock.js', import.meta.url)}`,
});

export function operate({ client }: Deployment, workflowId: string) {
  const handle = client.workflow.getHandle(workflowId);
  const work = () => describeWork(client, workflowId);
  const runId = async () => (await handle.describe()).runId;
  const events = async () => (await handle.fetchHistory()).events;
  return {
    workflowId,
    handle,
    work,
    runId,
    events,
    items: async () => (await work()).items,
    notice: async () => (await work()).notice,
    endings: async () => (await handle.result()).items,
    /** Waits until every open volume is blocked for this cause. */
    blocksOn: (code: string) =>
      vi.waitUntil(async () => {
        const open = (await work()).items.filter((item) => 'step' in item);
        return open.length > 0 && open.every((item) => item.state === 'blocked' && item.blocker.code === code);
      }, PATIENTLY),
    async cancel() {
      await handle.cancel();
      await vi.waitUntil(async () => (await work()).status === 'CANCELLED', PATIENTLY);
    },
    /** With the Web UI's defaults, which send the later signals again. `at` counts the workflow tasks. */
    async reset(at = 0) {
      const tasks = (await events()).filter((event) => event.workflowTaskCompletedEventAttributes);
      await client.workflowService.resetWorkflowExecution({
        namespace: client.options.namespace,
        workflowExecution: { workflowId },
        workflowTaskFinishEventId: tasks.at(at).eventId,
        requestId: randomUUID(),
      });
    },
    /** Sends signals that mean nothing, and waits until the workflow has continued as new. */
    async fillHistory(signals: number) {
      const before = await runId();
      for (let sent = 0; sent < signals; sent += 50) {
        await Promise.all(Array.from({ length: 50 }, () => handle.signal('filler')));
      }
      await vi.waitUntil(async () => (await runId()) !== before, PATIENTLY);
    },
  };
}

export async function computeHost(deployment: Deployment, { onTestFinished }: TestContext) {
  const site = await plainHost();
  onTestFinished(() => site.close());
  const { kernel } = site;
  const name = `compute-${randomUUID()}`;
  let lastLun = 0;

  function volume() {
    const [wwid, addresses] = [wwidOf(++lastLun), iscsi(lastLun)];
    const map = kernel.attach(wwid, addresses);
    return { volumeId: randomUUID(), wwid, addresses, map, paths: () => kernel.disksOf(wwid).length };
  }

  return {
    ...site,
    name,
    volume,
    heldVolume() {
      const attached = volume();
      const opener = kernel.open(attached.map);
      return { ...attached, release: () => kernel.close(opener) };
    },
    /** Its worker, in this process. `replace` gives stand-ins for some of the real activities. */
    work(replace: (real: ReturnType<typeof hostActivities>) => object = () => ({})) {
      const real = hostActivities(site.host, silent);
      const options = { taskQueue: hostQueue(name), activities: { ...real, ...replace(real) } };
      const worker = startWorker({ settings: deployment.settings(), log: silent }, options);
      onTestFinished(() => worker.stop());
      return worker;
    },
    /** Its worker, as a process. */
    async serve(env: object = {}) {
      const own = { UNMOOR_STATE_DIR: site.dir, UNMOOR_SIMULATOR: join(site.dir, 'host.sock') };
      const worker = await deployment.serve(['host', '--host', name, '--lock-path', site.dir], {
        env: { ...own, ...env },
      });
      onTestFinished(() => worker.kill());
      return worker;
    },
    async start(volumes: { volumeId: string; wwid: string }[], terms: Partial<DetachInput> = {}) {
      const workflowId = await submitDetach(deployment.client, {
        format: 1,
        host: name,
        volumes: volumes.map(({ volumeId, wwid }) => ({ volumeId, wwid, addresses: [] })),
        ticket: randomUUID(),
        requestedAt: Date.now(),
        origin: { by: 'a test' },
        ...terms,
      });
      return operate(deployment, workflowId);
    },
  };
}
