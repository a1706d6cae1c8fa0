// The control worker's side of the Cinder hook. test/e2e/openstack has the hook itself, in the real cinder-volume.
import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import { defaultPayloadConverter } from '@temporalio/common';
import { afterAll, beforeAll, test } from 'vitest';
import { cinderHookSocketPath } from '../../src/cinder-hook/server.ts';
import { listQueue } from '../../src/work/array-queue.ts';
import { BRISK, gate, type Rig, startRig } from '../support/array-rig.ts';
import { askHook } from '../support/cinder-hook-client.ts';

let rig: Rig;
beforeAll(async () => {
  // A busy machine must not look like an array or a Temporal that is away.
  rig = await startRig(BRISK, { cinder_hook: { check_timeout: '5s', accept_timeout: '40s' } });
});
afterAll(() => rig?.close());

const ask = (request: object) => askHook(rig.cloud, request);
const confirm = (workflowId: string) => ask({ action: 'confirm-done', workflowId });
const handleOf = (workflowId: string) => rig.cloud.client.workflow.getHandle(workflowId);

async function copyingClone(backend = {}) {
  const { array, unisphere, volume, clone } = await rig.array({}, backend);
  const [volumeId, source] = [randomUUID(), volume()];
  const device = clone(source, { volumeId, copy: true, readyInMs: Infinity });
  const providerLocation = `{'array': '${array.serial}', 'device_id': '${device}'}`;
  const request = { action: 'delete-volume', array: array.serial, volumeId, providerLocation, status: 'deleting' };
  const result = (workflowId: string) => handleOf(workflowId).result();
  const workflowId = `delete:${volumeId}:${array.serial}:${device}:hook`;
  const snapshot = `{'source_id': '${source}', 'snap_name': '${array.snapshotsOf(source)[0].name}'}`;
  const release = (more = {}) =>
    ask({ action: 'release-snapshot', array: array.serial, providerLocation: snapshot, ...more });
  return { array, unisphere, volumeId, device, request, workflowId, result, release };
}

test.concurrent('a delete is accepted while the array does not answer, and a replay joins it', async ({ expect }) => {
  const { array, unisphere, device, request, result } = await copyingClone();
  const { open, opened } = gate();
  unisphere.intercept(/./, (_, proceed) => opened.then(proceed));
  const { outcome, workflowId } = await ask(request);
  const { runId, status } = await handleOf(workflowId).describe();
  expect([outcome, status.name]).toEqual(['done', 'RUNNING']);
  expect(await ask(request)).toMatchObject({ outcome: 'done', workflowId });
  await confirm(workflowId);
  open();
  array.finishLink(device);
  expect(await result(workflowId)).toMatchObject({ items: [{ outcome: 'deleted' }] });
  expect((await handleOf(workflowId).describe()).runId).toBe(runId);
  expect(array.volumes.has(device)).toBe(false);
});

test.concurrent.for([
  { status: 'creating' },
  { status: 'creating', temporary: true },
  { status: 'available', temporary: false },
  { status: 'in-use' },
  { expiresAt: 1 },
])("Cinder's own code gets %j, and nothing is queued", async (given, { expect }) => {
  const { request, workflowId } = await copyingClone();
  expect(await ask({ ...request, ...given })).toMatchObject({ outcome: 'stock' });
  await expect(handleOf(workflowId).describe()).rejects.toThrow('not found');
});

test.concurrent.for([{ status: 'backing-up' }, { status: 'in-use', temporary: true }])(
  'a temporary volume is queued with its status, and Cinder does not wait: %j',
  async (given, { expect }) => {
    const { array, device, request, workflowId, result } = await copyingClone();
    expect(await ask({ ...request, ...given })).toMatchObject({ outcome: 'done', workflowId });
    const [started] = (await handleOf(workflowId).fetchHistory()).events;
    const [input] = started.workflowExecutionStartedEventAttributes.input.payloads;
    expect(defaultPayloadConverter.fromPayload(input)).toMatchObject({ hookStatus: given.status });
    await confirm(workflowId);
    array.finishLink(device);
    await result(workflowId);
    expect(array.volumes.has(device)).toBe(false);
  },
);

test.concurrent('with no way to ask Cinder, nothing is erased until the hook confirms', async ({ expect }) => {
  const { array, unisphere, device, request, workflowId, result } = await copyingClone();
  array.finishLink(device);
  await ask(request);
  await expect
    .poll(() => listQueue(rig.cloud.client, { array: array.serial }))
    .toMatchObject([{ blocker: { code: 'no-cloud' } }]);
  expect(unisphere.writes).toEqual([]);
  await confirm(workflowId);
  await result(workflowId);
  expect(array.volumes.has(device)).toBe(false);
});

test.concurrent('a device id that has passed to a nameless device is left alone', async ({ expect }) => {
  const { array, unisphere, request } = await copyingClone();
  const providerLocation = `{'device_id': '${array.addVolume()}'}`;
  const reply = await ask({ ...request, volumeId: randomUUID(), providerLocation });
  expect(reply).toEqual({ outcome: 'done', message: expect.stringContaining('already gone') });
  expect(unisphere.writes).toEqual([]);
});

test.concurrent('a hook that polls has the delete go on, and hears of its end', async ({ expect }) => {
  const { array, device, request, workflowId } = await copyingClone();
  await ask(request);
  const again = () => ask({ ...request, workflowId });
  expect([(await again()).outcome, (await again()).outcome]).toEqual(['pending', 'pending']);
  array.finishLink(device);
  await expect.poll(again).toMatchObject({ outcome: 'done' });
  expect(array.volumes.has(device)).toBe(false);
});

test.concurrent('a hook that has polled for max_wait is let go, and the delete stays queued', async ({ expect }) => {
  const { request, workflowId } = await copyingClone();
  await ask(request);
  expect(await ask({ ...request, workflowId, waitedSeconds: 600 })).toMatchObject({ outcome: 'done' });
  expect((await handleOf(workflowId).describe()).status.name).toBe('RUNNING');
});

test.concurrent('a delete that is waited for fails if it is cancelled', async ({ expect }) => {
  const { request, workflowId } = await copyingClone();
  await ask(request);
  await handleOf(workflowId).cancel();
  await expect
    .poll(() => ask({ ...request, workflowId }))
    .toEqual({ error: expect.stringContaining('ended cancelled') });
});

test.concurrent('with no way to ask Cinder, a reset that the hook sees ends the delete', async ({ expect }) => {
  const { array, device, request, workflowId } = await copyingClone();
  await ask(request);
  await ask({ ...request, workflowId });
  expect(await ask({ ...request, workflowId, status: 'available' })).toMatchObject({ outcome: 'busy' });
  await expect.poll(async () => (await handleOf(workflowId).describe()).status.name).toBe('CANCELLED');
  expect(array.groupsOf(device)).toHaveLength(1);
});

test.concurrent('a snapshot is held only while a queued volume is linked to it', async ({ expect }) => {
  const { request, release } = await copyingClone();
  const outcome = async (more = {}) => (await release(more)).outcome;
  expect(await outcome()).toBe('stock');
  await ask(request);
  expect(await outcome()).toBe('pending');
  const waits = [{ waitedSeconds: 61 }, { waitedSeconds: 61, cascade: true }, { waitedSeconds: 600, cascade: true }];
  expect(await Promise.all(waits.map(outcome))).toEqual(['busy', 'pending', 'stock']);
  expect(await outcome({ providerLocation: null })).toBe('stock');
});

test.concurrent('a cascade waits out an outage of Unisphere, but not without end', async ({ expect }) => {
  const { unisphere, release } = await copyingClone();
  const mend = unisphere.intercept(/./, () => ({ status: 503 }));
  expect(await release({ cascade: true })).toMatchObject({ outcome: 'pending' });
  expect(await release({ cascade: true, waitedSeconds: 600 })).toEqual({ error: expect.stringContaining('Unisphere') });
  mend();
  await expect.poll(() => release({ cascade: true })).toMatchObject({ outcome: 'stock' });
});

test.concurrent.for([{ san_password: 'wrong' }, { driver_ssl_cert_path: '' }, { san_ip: '' }])(
  "a worker whose backend has %j leaves deletes to Cinder's own code",
  async (backend, { expect }) => {
    const { request, release } = await copyingClone(backend);
    expect(await release()).toMatchObject({ outcome: 'stock' });
    expect(await ask(request)).toMatchObject({ outcome: 'stock' });
  },
);

test.concurrent('what the worker could never delete is not accepted', async ({ expect }) => {
  const { request, volumeId, device } = await copyingClone();
  const elsewhere = { providerLocation: `{'array': '000197899999', 'device_id': '${device}'}` };
  expect(await ask({ ...request, ...elsewhere })).toMatchObject({ outcome: 'stock' });
  expect(await ask({ ...request, ...elsewhere, array: '000197899999' })).toEqual({
    outcome: 'stock',
    message: expect.stringContaining('no backend'),
  });
  expect(await ask({ ...request, providerLocation: "{'device_id': '../1'}" })).toEqual({
    error: expect.stringContaining('device_id'),
  });
  expect(await ask({ ...request, format: 2 })).toEqual({ error: expect.stringContaining('format') });
  expect(await listQueue(rig.cloud.client, { volumeId })).toEqual([]);
  expect(statSync(cinderHookSocketPath(rig.cloud.settings())).mode & 0o007).toBe(0);
});

test('a confirmation reaches the delete after Temporal was away, while new deletes go to Cinder', async ({
  expect,
}) => {
  const [queued, late] = [await copyingClone(), await copyingClone()];
  await ask(queued.request);
  await rig.control.stop();
  rig.cloud.configure({ cinder_hook: { accept_timeout: '1s' } });
  await rig.cloud.serve(['control']);
  await rig.cloud.temporal.kill();
  expect(await confirm(queued.workflowId)).toEqual({});
  const [polled, handedOver] = await Promise.all([
    ask({ ...late.request, workflowId: late.workflowId }),
    ask(late.request),
  ]);
  expect([polled.outcome, handedOver.outcome]).toEqual(['done', 'stock']);
  await rig.cloud.serve(['temporal']);
  queued.array.finishLink(queued.device);
  await expect.poll(() => queued.array.volumes.has(queued.device)).toBe(false);
  expect(late.array.groupsOf(late.device)).toHaveLength(1);
});
