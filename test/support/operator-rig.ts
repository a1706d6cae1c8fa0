// One worker process in both roles, with monitoring, on a simulated host, array and OpenStack.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { vi } from 'vitest';
import { deleteRequest } from '../../src/contract/delete-request.ts';
import { detachRequest } from '../../src/contract/detach-request.ts';
import { Records } from '../../src/host/state/records.ts';
import { startSimulatedHost } from '../../src/sim/host/server.ts';
import { startOpenStack } from '../../src/sim/openstack/server.ts';
import { startUnisphere } from '../../src/sim/unisphere/server.ts';
import { freePort } from '../../src/util/ports.ts';
import { describeWork, submit } from '../../src/work/work.ts';
import { deploy } from './deployment.ts';

export const PATIENTLY = { timeout: 60_000, interval: 50 };

export type Rig = Awaited<ReturnType<typeof startRig>>;

export async function startRig(conf: Parameters<typeof deploy>[0] = {}) {
  const cloud = await deploy(conf);
  const { client, dir } = cloud;
  const host = await startSimulatedHost(join(dir, 'host.sock'));
  const [unisphere, openstack] = await Promise.all([startUnisphere({ dir }), startOpenStack({ dir })]);
  const [{ kernel }, { array }] = [host, unisphere];
  const listen = `127.0.0.1:${await freePort()}`;
  cloud.configure({
    host: { park_after: '100ms', nova_conf: join(dir, 'nova.conf') },
    nova_hook: { program: `nova-compute-${cloud.port}`, group: process.getgid() },
    cinder_hook: { group: process.getgid() },
    array: { cinder_conf: unisphere.writeCinderConf(), poll_interval: '100ms', max_poll_interval: '500ms' },
    openstack: { clouds_file: openstack.cloudsFile },
    monitoring: { listen, scan_interval: 0 },
  });
  const worker = await cloud.serve(['control', 'host'], { waitFor: 'monitoring is ready' });
  let lun = 0;

  const reaches = (workflowId: string, state: string) =>
    vi.waitUntil(async () => {
      // The listing lags the workflow, and the commands read the listing.
      const query = `WorkflowId = '${workflowId}' AND ${state.includes('=') ? state : `UnmoorState = '${state}'`}`;
      return (await client.workflow.count(query)).count > 0;
    }, PATIENTLY);

  /** Known to Cinder, on the array, and connected on the host by two paths. */
  function volume() {
    const volumeId = openstack.state.addVolume();
    const device = array.addVolume({ volumeId });
    const wwid = `3${array.wwn(device).toLowerCase()}`;
    const target = { transport: 'iscsi', iqn: `iqn.1992-04.com.emc:t${++lun}`, lun } as const;
    const addresses = [1, 2].map((n) => ({ ...target, portal: `192.0.2.${n}:3260` }));
    const map = kernel.attach(wwid, addresses);
    return { volumeId, device, wwid, addresses, map, paths: () => kernel.disksOf(wwid).length };
  }

  /** A detach that has blocked on volumes that `command` holds open. */
  async function blockedDetach({ count = 1, command = 'qemu-system-x86', on = 'compute-1' } = {}) {
    const volumes = Array.from({ length: count }, volume).map((each) => {
      const opener = kernel.open(each.map, { command });
      return { ...each, pid: opener.pid, release: () => kernel.close(opener) };
    });
    const [instance, ticket, requestId] = [randomUUID(), randomUUID(), `req-${randomUUID()}`];
    const request = detachRequest({
      format: 1,
      host: on,
      instance,
      volumes: volumes.map(({ volumeId, addresses }) => ({ volumeId, addresses })),
      ticket,
      requestedAt: Date.now(),
      origin: { by: 'a test', requestId },
    });
    const workflowId = await submit(client, request);
    const code = on === 'compute-1' ? 'in-use' : 'no-worker';
    await vi.waitUntil(async () => {
      for await (const { memo } of client.workflow.list({ query: `WorkflowId = '${workflowId}'` })) {
        if (memo.report.items.every(({ state, blocker }) => state === 'blocked' && blocker.code === code)) return true;
      }
      return false;
    }, PATIENTLY);
    return { ...volumes[0], volumes, instance, ticket, requestId, ...following(workflowId) };
  }

  /** A delete that waits for its clone's copy. */
  async function waitingDelete(volumeId: string = randomUUID(), readyInMs = 3_600_000) {
    const device = array.addClone(array.addVolume(), { volumeId, copy: true, readyInMs });
    const request = deleteRequest({ format: 1, volumeId, device, cinderCheck: 'skipped', origin: { by: 'a test' } });
    const workflowId = await submit(client, request);
    await reaches(workflowId, 'waiting');
    return { volumeId, device, ...following(workflowId) };
  }

  function following(workflowId: string) {
    const handle = client.workflow.getHandle(workflowId);
    const events = async () => (await handle.fetchHistory()).events;
    return {
      workflowId,
      handle,
      events,
      items: async () => (await describeWork(client, workflowId)).items,
      signals: async () => (await events()).flatMap((event) => event.workflowExecutionSignaledEventAttributes ?? []),
      listedAs: (status: string) => reaches(workflowId, `ExecutionStatus = '${status}'`),
    };
  }

  return {
    cloud,
    host,
    kernel,
    unisphere,
    array,
    openstack,
    worker,
    volume,
    blockedDetach,
    waitingDelete,
    /** What the Nova hook records when it connects the volume again. */
    reconnect: ({ volumeId, wwid, instance }: { volumeId: string; wwid: string; instance: string }) =>
      new Records(join(dir, 'state')).save({
        format: 1,
        volume: volumeId,
        wwid,
        generation: 9,
        connectedAt: Date.now(),
        state: 'connected',
        instances: { [instance]: 9 },
      }),
    get: (path: string) => fetch(`http://${listen}${path}`),
    async close() {
      await cloud.close();
      await Promise.all([host.close(), unisphere.close(), openstack.close()]);
    },
  };
}
