// How long Cinder waits for the control worker to accept the delete of a clone that is still copying.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { listQueue } from '../../src/service/array-queue.ts';
import { askHook } from '../cloud/hook-client.ts';
import { type Rig, startRig } from '../vmax/rig.ts';
import { median, results } from './measure.ts';

let rig: Rig;
const addRow = results('DELETES AT ONCE', 'MEDIAN, S', 'SLOWEST, S');
beforeAll(async () => {
  rig = await startRig({});
});
afterAll(() => rig.close());

test.for([1, 10, 100])('%i at once', async (count) => {
  const { array, unisphere, volume, clone } = await rig.array({ latency: { read: 200, write: 1000, job: 1000 } });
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
    return (performance.now() - started) / 1000;
  };
  // The first request also discovers the array.
  await accept();
  const times = await Promise.all(Array.from({ length: count }, accept));
  addRow(`${count}`, median(times), Math.max(...times));
  await expect.poll(() => listQueue(rig.cloud.client, { array: array.serial })).toHaveLength(count + 1);
  expect(unisphere.writes).toEqual([]);
});
