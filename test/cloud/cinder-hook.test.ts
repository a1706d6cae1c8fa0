// The control worker's side of the Cinder hook. test/openstack has the hook itself, in the real cinder-volume.
import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import { afterAll, beforeAll, test } from 'vitest';
import { listQueue } from '../../src/service/array-queue.ts';
import { cinderHookSocketPath } from '../../src/service/openstack-services.ts';
import { gate, type Rig, startRig } from '../vmax/rig.ts';
import { askHook } from './hook-client.ts';

let rig: Rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig?.close());

const ask = (request: object) => askHook(rig.cloud, request);

async function copyingClone() {
  const { array, unisphere, volume, clone } = await rig.array();
  const [volumeId, source] = [randomUUID(), volume()];
  const device = clone(source, { volumeId, copy: true, readyInMs: Infinity });
  const providerLocation = `{'array': '${array.serial}', 'device_id': '${device}'}`;
  const request = { action: 'delete-volume', array: array.serial, volumeId, providerLocation, status: 'deleting' };
  const result = (workflowId: string) => rig.cloud.client.workflow.getHandle(workflowId).result();
  return { array, unisphere, volumeId, source, device, request, result };
}

test.concurrent('a delete is accepted while the array does not answer, and a replay joins it', async ({ expect }) => {
  const { array, unisphere, device, request, result } = await copyingClone();
  const { open, opened } = gate();
  unisphere.intercept(/./, (_, proceed) => opened.then(proceed));
  const { outcome, workflowId } = await ask(request);
  const { runId, status } = await rig.cloud.client.workflow.getHandle(workflowId).describe();
  expect([outcome, status.name]).toEqual(['done', 'RUNNING']);
  expect(await ask(request)).toMatchObject({ outcome: 'done', workflowId });
  open();
  array.finishLink(device);
  expect(await result(workflowId)).toMatchObject({ items: [{ outcome: 'deleted' }] });
  expect((await rig.cloud.client.workflow.getHandle(workflowId).describe()).runId).toBe(runId);
  expect(array.volumes.has(device)).toBe(false);
});

test.concurrent('the clean-up of a failed create waits for the end, since its name may be used again', async ({
  expect,
}) => {
  const { array, device, request } = await copyingClone();
  const { outcome, workflowId } = await ask({ ...request, status: 'creating' });
  const again = () => ask({ ...request, status: 'creating', workflowId });
  expect([outcome, (await again()).outcome]).toEqual(['pending', 'pending']);
  array.finishLink(device);
  await expect.poll(again).toMatchObject({ outcome: 'done' });
  expect(array.volumes.has(device)).toBe(false);
});

test.concurrent('a delete that is waited for fails if it is cancelled', async ({ expect }) => {
  const { request } = await copyingClone();
  const { workflowId } = await ask({ ...request, status: 'creating' });
  await rig.cloud.client.workflow.getHandle(workflowId).cancel();
  await expect
    .poll(() => ask({ ...request, workflowId }))
    .toEqual({ error: expect.stringContaining('ended cancelled') });
});

test.concurrent('a snapshot is held only while a queued volume is linked to it', async ({ expect }) => {
  const { array, source, request } = await copyingClone();
  const providerLocation = `{'source_id': '${source}', 'snap_name': '${array.snapshotsOf(source)[0].name}'}`;
  const release = async (more = {}) =>
    (await ask({ action: 'release-snapshot', array: array.serial, providerLocation, ...more })).outcome;
  expect(await release()).toBe('stock');
  await ask(request);
  expect(await release()).toBe('pending');
  expect(await release({ waitedSeconds: 61 })).toBe('busy');
  expect(await release({ waitedSeconds: 61, cascade: true })).toBe('pending');
  expect(await release({ providerLocation: null })).toBe('stock');
});

test.concurrent('what the worker could never delete is not accepted', async ({ expect }) => {
  const { request, volumeId, device } = await copyingClone();
  const elsewhere = { providerLocation: `{'array': '000197899999', 'device_id': '${device}'}` };
  expect(await ask({ ...request, ...elsewhere })).toMatchObject({ outcome: 'stock' });
  expect(await ask({ ...request, ...elsewhere, array: '000197899999' })).toEqual({
    error: expect.stringContaining('no backend'),
  });
  expect(await ask({ ...request, providerLocation: "{'device_id': '../1'}" })).toEqual({
    error: expect.stringContaining('device_id'),
  });
  expect(await ask({ ...request, format: 2 })).toEqual({ error: expect.stringContaining('format') });
  expect(await listQueue(rig.cloud.client, { volumeId })).toEqual([]);
  expect(statSync(cinderHookSocketPath(rig.cloud.settings())).mode & 0o007).toBe(0);
});
