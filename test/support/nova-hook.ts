// A simulated compute host, and a stand-in for the Python hook that speaks to its worker.
import { randomBytes, randomUUID } from 'node:crypto';
import { closeSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { vi } from 'vitest';
import { tryLockFile } from '../../src/host/state/file-lock.ts';
import { Records } from '../../src/host/state/records.ts';
import { hookSocketPath } from '../../src/nova-hook/journal.ts';
import { startSimulatedHost } from '../../src/sim/host/server.ts';
import { connectionInfo } from '../host/scenarios/volumes.ts';
import { endedItems, workflowsOf } from '../nova-hook/workflows.ts';
import { deploy } from './deployment.ts';

export type HookHost = Awaited<ReturnType<typeof startHookHost>>;

export async function callSocket(path: string, request: object) {
  return JSON.parse(await text(connect(path).end(`${JSON.stringify(request)}\n`)));
}

export async function startHookHost(conf: Parameters<typeof deploy>[0] = {}) {
  // A name of its own, so that the worker notices no other process of this machine.
  const program = `nova-compute-${randomUUID()}`;
  const deployment = await deploy({ host: { park_after: '200ms' }, nova_hook: { program }, ...conf });
  const { kernel, devices: calls, close } = await startSimulatedHost(join(deployment.dir, 'host.sock'));
  const [control, worker] = await Promise.all([deployment.serve(['control']), deployment.serve(['host'])]);
  const records = new Records(deployment.settings().DEFAULT.state_dir);

  let luns = 0;
  /** Attaches a volume, with the record that the hook's connect writes. */
  async function attach(instance = randomUUID(), wwid = `36${randomBytes(16).toString('hex').slice(1)}`) {
    const lun = ++luns;
    const addresses = [1, 2].map((n) => ({
      transport: 'iscsi' as const,
      portal: `192.0.2.${n}:3260`,
      iqn: `iqn.2020-01.test:array-${lun}`,
      lun,
    }));
    const volume = { id: randomUUID(), instance, wwid, addresses, device: kernel.attach(wwid, addresses) };
    await record(volume, 1, [instance]);
    return volume;
  }
  type Volume = Awaited<ReturnType<typeof attach>>;

  /** Like the hook's connect, it waits for a detach that has answered Nova and still has the lock. */
  async function record({ id, wwid }, generation: number, users: string[], connectedAt?: number) {
    const [path] = records.lockFiles(id);
    const lock = await vi.waitUntil(() => tryLockFile(path), { timeout: 60_000, interval: 10 });
    const instances = Object.fromEntries(users.map((user) => [user, generation]));
    const connected = { volume: id, wwid, generation, instances, connectedAt: connectedAt ?? Date.now() };
    await records.save({ format: 1, state: 'connected', ...connected });
    closeSync(lock);
  }

  const message = (flow: string, volumes: Volume[], changes = {}) => ({
    format: 1,
    op: 'detach',
    flow,
    instance: volumes[0].instance,
    requestId: `req-${randomUUID()}`,
    ticket: randomUUID(),
    requestedAt: Date.now(),
    waitMs: 100_000,
    volumes: volumes.map((volume) => ({
      volumeId: volume.id,
      generation: records.byVolume(volume.id)?.generation ?? 0,
      wwid: volume.wwid,
      connectionInfo: connectionInfo(volume, { auth_password: 'chap-secret' }),
    })),
    ...changes,
  });

  const send = (request: object) => callSocket(hookSocketPath(deployment.settings()), request);

  return {
    deployment,
    kernel,
    /** The device agent's calls. Replace one to delay it or fail it. */
    calls,
    records,
    program,
    services: { control, worker },
    attach,
    record,
    message,
    send,
    workflowsOf: ({ instance }: Volume) => workflowsOf(deployment, instance),
    detach: (flow: string, ...volumes: Volume[]) => send(message(flow, volumes)),
    /** The map's name and the number of paths. */
    devices: ({ wwid }: Volume) => [kernel.mapOf(wwid)?.dmName, kernel.disksOf(wwid).length],
    ended: ({ instance }: Volume) => endedItems(deployment, instance),
    async close() {
      await deployment.close();
      await close();
    },
  };
}
