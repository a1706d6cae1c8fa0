// How long the delete of a clone that is still copying takes to be accepted: by the worker, and by a real Cinder.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { listQueue } from '../../../src/work/array-queue.ts';
import { type Rig, startRig } from '../../support/array-rig.ts';
import { askHook } from '../../support/cinder-hook-client.ts';
import { deploy } from '../../support/deployment.ts';
import { RELEASE } from '../../support/release.ts';
import { startRealCloud } from '../openstack/services/cloud.ts';
import { locationOf, poolOf } from '../openstack/services/world.ts';
import { median, results } from './measure.ts';

const LATENCY = { read: 200, write: 1000, job: 1000 };

let rig: Rig;
const addRow = results('DELETES AT ONCE', 'MEDIAN, S', 'SLOWEST, S');
beforeAll(async () => {
  rig = await startRig({});
});
afterAll(() => rig.close());

test.for([1, 10, 100])('%i at once', async (count) => {
  const { array, unisphere, volume, clone } = await rig.array({ latency: LATENCY });
  const source = volume();
  const accept = async () => {
    const volumeId = randomUUID();
    const providerLocation = `{'device_id': '${clone(source, { volumeId, copy: true, readyInMs: Infinity })}'}`;
    const started = performance.now();
    const reply = await askHook(rig.cloud, {
      action: 'delete-volume',
      array: array.serial,
      volumeId,
      providerLocation,
    });
    expect(reply.outcome).toBe('done');
    await askHook(rig.cloud, { action: 'confirm-done', workflowId: reply.workflowId });
    return (performance.now() - started) / 1000;
  };
  // The first request also discovers the array.
  await accept();
  const times = await Promise.all(Array.from({ length: count }, accept));
  addRow(`${count}`, median(times), Math.max(...times));
  await expect.poll(() => listQueue(rig.cloud.client, { array: array.serial })).toHaveLength(count + 1);
  expect(unisphere.writes).toEqual([]);
});

test(`from the request to the 404, in Cinder ${RELEASE}`, async ({ onTestFinished }) => {
  const [real, unmoor] = await Promise.all([startRealCloud({ withNova: false }), deploy()]);
  onTestFinished(() => unmoor.close().finally(real.close));
  unmoor.configure({ array: { cinder_conf: real.cinderConf }, cinder_hook: { socket: real.hookSocket } });
  await unmoor.serve(['control']);
  const { array } = real.unisphere;
  real.unisphere.latency = LATENCY;
  const source = array.addVolume({ volumeId: randomUUID() });
  const times: number[] = [];
  for (let turn = 0; turn < 10; turn++) {
    const id = randomUUID();
    const provider_location = locationOf(
      real,
      array.addClone(source, { volumeId: id, copy: true, readyInMs: Infinity }),
    );
    await real.seedCinder('add_volume', { id, status: 'available', host: poolOf(real, 'iscsi'), provider_location });
    const started = performance.now();
    await real.volumeApi('DELETE', `/volumes/${id}`);
    await expect.poll(async () => (await real.volumeApi('GET', `/volumes/${id}`)).status, { interval: 50 }).toBe(404);
    times.push((performance.now() - started) / 1000);
  }
  addRow(`1, through Cinder ${RELEASE}`, median(times), Math.max(...times));
  expect(real.unisphere.writes).toEqual([]);
});
