import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Rig, startRig } from '../support/operator-rig.ts';

let rig: Rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.close());

const scrape = async () => (await rig.get('/metrics')).text();
const sample = (series: string) => async () =>
  Number(
    (await scrape())
      .split('\n')
      .find((line) => line.startsWith(`${series} `))
      ?.split(' ')[1],
  );

test('the metrics follow what is blocked, queued and left over', async () => {
  const [detach, queued] = await Promise.all([rig.blockedDetach({ count: 2 }), rig.waitingDelete()]);
  const leftover = rig.volume();
  rig.kernel.unexport(leftover.wwid);
  const blockedBy = '{workflow="detachInstance",host="compute-1",array="",code="in-use"}';
  const array = `{array="${rig.array.serial}"}`;
  const expected = {
    [`unmoor_blocked_volumes${blockedBy}`]: 2,
    'unmoor_open_workflows{workflow="deleteVmaxVolume",state="waiting"}': 1,
    [`unmoor_queue_depth${array}`]: 1,
    [`unmoor_queue_owed_gigabytes${array}`]: rig.array.volume(queued.device).gigabytes,
    'unmoor_leftovers{host="compute-1",kind="lun-gone"}': 1,
    'unmoor_healthy{role="host",host="compute-1"}': 1,
  };
  for (const [series, value] of Object.entries(expected))
    await expect.poll(sample(series), { message: series }).toBe(value);
  await expect.poll(sample(`unmoor_blocked_seconds${blockedBy}`)).toBeGreaterThan(0);
  await expect.poll(sample('unmoor_step_duration_seconds_sum{step="inspect",result="ok"}')).toBeGreaterThan(0);

  await rig.cloud.cli(['queue', 'pause', '--for', '1h']);
  await expect
    .poll(sample(`unmoor_queue_paused_seconds{array="${rig.array.serial}",expires="true"}`))
    .toBeGreaterThan(0);
  await queued.handle.terminate();
  await expect.poll(sample('unmoor_needs_person{kind="abandoned"}')).toBe(1);
  await rig.cloud.cli(['retry', queued.workflowId]);
  await expect.poll(sample('unmoor_needs_person{kind="abandoned"}')).toBe(0);

  const files = ['deploy/monitoring/alerts.yml', 'deploy/monitoring/dashboard.json', 'docs/monitoring.md'];
  const named = new Set(files.flatMap((file) => readFileSync(file, 'utf8').match(/\bunmoor_[a-z_]+/g)));
  const missing = (text: string) => [...named].filter((name) => !new RegExp(`^${name}(_count)?\\{`, 'm').test(text));
  await expect.poll(async () => missing(await scrape())).toEqual([]);
  await rig.cloud.cli(['queue', 'resume']);

  for (const { release } of detach.volumes) await release();
  await expect.poll(sample('unmoor_open_workflows{workflow="detachInstance",state="blocked"}')).toBe(0);
  expect(await scrape()).not.toContain(blockedBy);
});

test('without Temporal it is unhealthy, and reports no stale queue', async () => {
  await expect.poll(async () => (await rig.get('/healthz')).status).toBe(200);
  await rig.cloud.temporal.kill();
  const reply = await rig.get('/healthz');
  expect(reply.status).toBe(503);
  expect(await reply.json()).toMatchObject({ problems: [expect.stringContaining('no Temporal answers')] });
  const text = await scrape();
  expect(text).toContain('unmoor_healthy{role="control",host="compute-1"} 0');
  expect(text).toContain('unmoor_collector_up{collector="workflows"} 0');
  expect(text).not.toContain('unmoor_queue_depth{');
});
