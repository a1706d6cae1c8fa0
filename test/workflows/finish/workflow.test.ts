// The simulated Nova asks the real host worker for each disconnect, as the hook would. Judged by Nova and the devices.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, type ExpectStatic, test } from 'vitest';
import { type OpenStack, startOpenStack } from '../../../src/sim/openstack/server.ts';
import { actionsOf, type SimServer } from '../../../src/sim/openstack/state.ts';
import { findWork } from '../../../src/work/find-work.ts';
import { readOwed } from '../../../src/work/owed.ts';
import { type HookHost, startHookHost } from '../../support/nova-hook.ts';

const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
const volumes = new Map<string, Awaited<ReturnType<HookHost['attach']>>>();
/** What else happens when Nova disconnects an instance's volumes, by instance. */
const sideEffects = new Map<string, () => void>();
let openstack: OpenStack;
let host: HookHost;

beforeAll(async () => {
  openstack = await startOpenStack({ dir });
  host = await startHookHost({ openstack: { clouds_file: openstack.cloudsFile } });
  openstack.state.disconnect = async ({ operation, instance, volumeIds, requestId }) => {
    sideEffects.get(instance)?.();
    const attached = volumeIds.map((id) => volumes.get(id));
    const request = host.message(operation, attached, { requestId });
    const { verdict, message } = await host.send(request).catch((error) => {
      const spool = join(host.records.dir, 'nova-hook', 'spool');
      writeFileSync(join(spool, `${request.ticket}.json`), JSON.stringify(request));
      throw error;
    });
    if (verdict !== 'clean') throw new Error(message);
  };
});
afterAll(async () => {
  await Promise.all([host.close(), openstack.close()]);
  rmSync(dir, { recursive: true });
});

/** A server with one volume, which a process holds open. */
async function heldServer(expect: ExpectStatic) {
  const { state: nova } = openstack;
  const id = nova.addServer('stopped', { host: 'compute-1' });
  const server = nova.servers.get(id) as SimServer;
  const volume = await host.attach(id);
  volumes.set(volume.id, volume);
  nova.attach({ instance: id, volumeId: nova.addVolume({ id: volume.id }), host: 'compute-1' });
  const holder = host.kernel.open(volume.device);
  const finish = async () => {
    const works = await findWork(host.deployment.client, { what: id });
    return works.find(({ workflowType }) => workflowType === 'finishNovaOperation')?.items[0];
  };
  return {
    nova,
    id,
    server,
    volume,
    release: () => host.kernel.close(holder),
    count: (action: string) => actionsOf(server).filter((each) => each === action).length,
    reaches: (item: object) => expect.poll(finish).toMatchObject(item),
    blocksOn: (code: string) => expect.poll(finish).toMatchObject({ state: 'blocked', blocker: { code } }),
    owed: async () => (await readOwed(host.deployment.client)).owed.filter(({ instance }) => instance === id),
  };
}

const FINISHED = { state: 'done', outcome: 'finished' };

describe.concurrent('once the holder lets go', () => {
  test('the delete completes with no person involved', async ({ expect }) => {
    const { nova, id, server, volume, release, reaches, count, owed } = await heldServer(expect);
    await nova.runDelete(server);
    await reaches({ state: 'waiting', blocker: { code: 'detach-open' } });
    expect([server.situation, count('delete')]).toEqual(['failed-delete', 1]);
    await release();
    await reaches(FINISHED);
    expect([nova.servers.has(id), nova.attachmentsOf(volume.id), count('delete')]).toEqual([false, [], 2]);
    expect([host.devices(volume), await owed()]).toEqual([[undefined, 0], []]);
  });

  test('the volume detach completes, and the instance stays', async ({ expect }) => {
    const { nova, id, server, volume, release, reaches } = await heldServer(expect);
    await nova.runDetach(server, volume.id);
    await release();
    await reaches(FINISHED);
    expect([nova.servers.has(id), nova.volumes.get(volume.id)?.status]).toEqual([true, 'available']);
  });

  test.for(['instance', 'volume'])('a retry resumes what a cancel of its %s has stopped', async (what, { expect }) => {
    const { nova, id, server, volume, release, reaches, owed } = await heldServer(expect);
    await nova.runDelete(server);
    await reaches({ state: 'waiting' });
    await host.deployment.cli(['cancel', what === 'instance' ? id : volume.id]);
    await expect.poll(owed).toMatchObject([{ kind: 'operation' }, { kind: 'abandoned' }]);
    await release();
    await host.deployment.cli(['retry', id]);
    await reaches(FINISHED);
    expect([nova.servers.has(id), host.devices(volume)]).toEqual([false, [undefined, 0]]);
  });

  test('a delete that has failed twice is repeated once', async ({ expect }) => {
    const { nova, id, server, release, reaches, count } = await heldServer(expect);
    await nova.runDelete(server);
    await nova.runDelete(server);
    await release();
    await reaches(FINISHED);
    expect([nova.servers.has(id), count('delete')]).toEqual([false, 3]);
  });
});

describe.concurrent('a delete is not repeated', () => {
  test.for([
    ['after another action', (server) => openstack.state.record(server, 'lock')],
    ['after a reset of its state', (server) => Object.assign(server, { situation: 'active' })],
  ] as [string, (server: SimServer) => unknown][])('%s, until an operator says so', async ([, change], { expect }) => {
    const { nova, id, server, release, blocksOn, count, owed } = await heldServer(expect);
    await nova.runDelete(server);
    change(server);
    await release();
    await blocksOn('instance-changed');
    await expect.poll(owed).toMatchObject([{ kind: 'operation', next: expect.stringContaining('unmoor finish') }]);
    expect([nova.servers.has(id), count('delete')]).toEqual([true, 1]);

    const finished = await host.deployment.json(['finish', id.slice(0, 8), '--reason', 'its owner agrees']);
    expect(finished).toMatchObject({ exitCode: 0, items: [{ ...FINISHED, forced: { reason: 'its owner agrees' } }] });
    expect(nova.servers.has(id)).toBe(false);
  });

  test('for an instance on another host, whatever an operator says', async ({ expect }) => {
    const { nova, id, server, release, blocksOn } = await heldServer(expect);
    await nova.runDelete(server);
    server.host = 'compute-2';
    await release();
    await blocksOn('repeat-by-hand');
    expect(await host.deployment.json(['finish', id])).toMatchObject({ exitCode: 4 });
    expect(nova.servers.has(id)).toBe(true);
  });

  test('on the word of an operator who has not seen the latest action', async ({ expect }) => {
    const { nova, id, server, release, blocksOn, reaches } = await heldServer(expect);
    await nova.runDelete(server);
    nova.record(server, 'lock');
    await release();
    await blocksOn('instance-changed');
    const [{ workflowId }] = (await findWork(host.deployment.client, { what: id, openOnly: true })).filter(
      ({ workflowType }) => workflowType === 'finishNovaOperation',
    );
    const latest = nova.record(server, 'reboot');
    await host.deployment.client.workflow.getHandle(workflowId).signal('force', 'go on');
    await reaches({ blocker: { message: expect.stringContaining(latest) }, forced: { reason: 'go on' } });
    expect(nova.servers.has(id)).toBe(true);
  });

  test("for a host that names a request which was no delete's", async ({ expect }) => {
    const { nova, id, server, volume, release, blocksOn } = await heldServer(expect);
    const requestId = nova.record(server, 'reboot');
    Object.assign(server, { situation: 'failed-reboot', failedRequests: [requestId] });
    expect(await host.send(host.message('delete', [volume], { requestId }))).toMatchObject({ verdict: 'fail' });
    await release();
    await blocksOn('instance-changed');
    expect(nova.servers.has(id)).toBe(true);
  });

  test('after its detach was cancelled, and it leaves the list when dismissed', async ({ expect }) => {
    const { nova, id, server, volume, reaches, blocksOn, owed } = await heldServer(expect);
    await nova.runDelete(server);
    await reaches({ state: 'waiting' });
    await host.deployment.cli(['cancel', volume.id]);
    await blocksOn('detach-unfinished');
    await expect.poll(owed).toMatchObject([{ kind: 'operation' }, { kind: 'abandoned' }]);
    expect(await host.deployment.json(['dismiss', id, '--reason', 'it stays'])).toMatchObject({ exitCode: 0 });
    await reaches({ state: 'cancelled' });
    await expect.poll(owed).toEqual([]);
    expect([nova.servers.has(id), host.devices(volume)]).toEqual([true, [volume.wwid, 2]]);
  });

  test('again and again when Nova fails it for another cause', async ({ expect }) => {
    const { nova, id, server, release, blocksOn, count } = await heldServer(expect);
    await nova.runDelete(server);
    sideEffects.set(id, () => expect.unreachable('Neutron is down'));
    await release();
    await blocksOn('repeat-failed');
    expect([nova.servers.has(id), count('delete')]).toEqual([true, 2]);
  });
});

test('any other operation is listed with its command, until someone has repeated it', async ({ expect }) => {
  const { nova, id, server, volume, release, blocksOn, reaches, owed } = await heldServer(expect);
  const requestId = nova.record(server, 'rebuild');
  await host.send(host.message('rebuild', [volume], { requestId }));
  server.failedRequests = [requestId];
  await release();
  await blocksOn('repeat-by-hand');
  await expect.poll(owed).toMatchObject([{ kind: 'operation', next: `openstack server rebuild ${id}` }]);
  const refused = await host.deployment.json(['finish', id]);
  expect(refused).toMatchObject({ exitCode: 4, error: expect.stringContaining('openstack server rebuild') });
  // A script that waits for the detach, and then repeats the operation itself, is not kept waiting.
  expect(await host.deployment.json(['status', id])).toMatchObject({ exitCode: 0 });
  nova.record(server, 'rebuild');
  await reaches({ state: 'done', outcome: 'already-finished' });
  await expect.poll(owed).toEqual([]);
});

test('the operation is finished though Temporal was down when it failed, and the worker died', async ({ expect }) => {
  const { nova, id, server, release, reaches } = await heldServer(expect);
  await host.deployment.temporal.kill();
  await nova.runDelete(server);
  await host.services.worker.kill();
  await release();
  await host.deployment.serve(['temporal']);
  host.services.worker = await host.deployment.serve(['host']);
  await reaches(FINISHED);
  expect(nova.servers.has(id)).toBe(false);
});

test('an operation that failed for want of a host worker is finished once the worker is back', async ({ expect }) => {
  const { nova, id, server, volume, release, reaches } = await heldServer(expect);
  await release();
  await host.services.worker.kill();
  await nova.runDelete(server);
  expect([server.situation, host.devices(volume)]).toEqual(['failed-delete', [volume.wwid, 2]]);
  host.services.worker = await host.deployment.serve(['host']);
  await reaches(FINISHED);
  expect([nova.servers.has(id), host.devices(volume)]).toEqual([false, [undefined, 0]]);
});
