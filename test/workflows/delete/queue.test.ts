// `unmoor delete` and `unmoor queue` as an operator types them, and waits that are long or many.
import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { pause, resume } from '../../../src/work/array-pause.ts';
import { describeWork } from '../../../src/work/work.ts';
import { BRISK, gate, idOf, type Rig, startRig } from '../../support/array-rig.ts';

let rig: Rig;
beforeAll(async () => {
  rig = await startRig({ ...BRISK, wait_deadline: '2s' });
});
afterAll(() => rig.close());

const HELD = { readyInMs: Number.POSITIVE_INFINITY };
/** The command line needs no array credentials. */
const BARE = () => ({ env: { UNMOOR_CONFIG: '', TEMPORAL_ADDRESS: `127.0.0.1:${rig.cloud.port}` } });
const unmoor = (...args: string[]) => rig.cloud.json(args, BARE());

test('searches every array, and gives a table of mixed results', async ({ expect }) => {
  const [one, other] = [await rig.array(), await rig.array({ api: 100 })];
  const [plain, masked, absent] = [randomUUID(), randomUUID(), randomUUID()];
  other.volume({ volumeId: plain });
  const view = one.array.mask(one.volume({ volumeId: masked }));
  const args = ['delete', plain.toUpperCase(), masked, absent, '--skip-cinder-check'];

  const planned = await unmoor(...args, '--dry-run');
  expect(planned.items).toMatchObject([{ outcome: 'would-delete' }, { state: 'refused' }, { outcome: 'already-gone' }]);
  expect(other.unisphere.writes).toEqual([]);

  const { exitCode, stdout } = await rig.cloud.cli(args, BARE());
  expect(exitCode).toBe(4);
  expect(stdout).toMatch(new RegExp(`${plain} +deleted.*${masked} +refused.*${view}.*${absent} +already-gone`, 's'));
  expect([other.array.volumes.size, one.unisphere.writes]).toEqual([0, []]);
});

test('in a long queue, a wait that is over ends between two attempts, and the others stay', async ({ expect }) => {
  const { array, volume, clone, remove } = await rig.array();
  const source = volume();
  const devices = Array.from({ length: 40 }, () => clone(source, HELD));
  const works = await pLimit(4).map(devices, (device) => remove(device));
  for (const work of works) await expect.poll(work.blocker).toBe('wait-overdue');
  // Temporal makes up the start of an activity that is completed by its id, and that start has no request id.
  const endedAsleep = async ({ handle }) =>
    (await handle.fetchHistory()).events.some((event) => event.activityTaskStartedEventAttributes?.requestId === '');

  let finished = 0;
  do {
    const work = works.at(-++finished);
    array.finishLink(devices.at(-finished));
    expect(await work.ending()).toMatchObject({ outcome: 'deleted' });
  } while (finished < 12 && !(await endedAsleep(works.at(-finished))));
  expect(await endedAsleep(works.at(-finished))).toBe(true);
  expect([...array.volumes.keys()]).toEqual([source, ...devices.slice(0, -finished)]);
  for (const { handle } of works.slice(0, -finished)) await handle.terminate();
});

describe.concurrent('unmoor', () => {
  test.for([
    [['delete', 'volume-1'], 'VOLUME_ID 1'],
    [['delete', randomUUID(), '--device', '0012A-0012F'], '--device'],
    [['delete', randomUUID(), randomUUID(), '--device', '0012A'], 'exactly one'],
    [['queue', 'pause'], '--array'],
  ] as const)('%j is bad usage', async ([args, named], { expect }) => {
    expect(await unmoor(...args)).toMatchObject({ exitCode: 2, error: expect.stringContaining(named) });
  });

  test('deletes nothing that Cinder cannot be asked about', async ({ expect }) => {
    const { unisphere, volume, remove } = await rig.array();
    const work = await remove(volume(), { cinderCheck: 'required' });
    expect(await work.ending()).toMatchObject({ state: 'refused', blocker: { code: 'no-cloud' } });
    expect(unisphere.writes).toEqual([]);
  });

  test('a request joins the delete that the hook queued, and the queue shows it', async ({ expect }) => {
    const { array, volume, clone, remove } = await rig.array();
    const device = clone(volume(), { gigabytes: 250, copy: true });
    const hour = 3_600_000;
    Object.assign(array.snapshots[0].links[0], { startedAt: Date.now() - 40 * hour, readyAt: Date.now() + 59 * hour });
    const volumeId = idOf(array.volume(device).identifier);
    const { workflowId, blocker, ending, confirm } = await remove(device, { cinderCheck: 'hook' });
    await confirm();
    await expect.poll(blocker).toBe('wait-overdue');
    expect(await unmoor('delete', volumeId, '--no-wait')).toMatchObject({ exitCode: 0, workflows: [{ workflowId }] });
    const row = { volumeId, device, step: 'wait for links', progress: expect.stringContaining('40%') };
    await expect
      .poll(() => unmoor('queue', '--array', array.serial))
      .toMatchObject({ volumes: [row], gigabytesOwed: 250 });
    array.finishLink(device);
    expect(await ending()).toMatchObject({ outcome: 'deleted' });
  });

  test('a paused array is left in peace, while another goes on', async ({ expect }) => {
    const [paused, other] = [await rig.array(), await rig.array()];
    const { serial } = paused.array;
    expect(await unmoor('queue', 'pause', '--array', serial)).toMatchObject({ exitCode: 0, paused: [serial] });
    const work = await paused.remove(paused.volume());
    await expect.poll(work.blocker).toBe('array-paused');
    await (await other.remove(other.volume())).ending();
    expect([paused.unisphere.requests, other.array.volumes.size]).toEqual([[], 0]);
    await unmoor('queue', 'resume', '--array', serial);
    expect(await work.ending()).toMatchObject({ outcome: 'deleted' });
  });

  test('a pause stops a delete between its check and its write', async ({ expect }) => {
    const { array, unisphere, volume, remove } = await rig.array();
    const { client } = rig.cloud;
    unisphere.intercept(/volume/, (_, proceed) => proceed(), 1);
    unisphere.intercept(/volume/, (_, proceed) => pause(client, array.serial, { by: 'a test' }).then(proceed), 1);
    const work = await remove(volume());
    await expect.poll(work.blocker).toBe('array-paused');
    expect(unisphere.writes).toEqual([]);
    await resume(client, array.serial, { by: 'a test' });
    expect(await work.ending()).toMatchObject({ outcome: 'deleted' });
  });

  test('a cancelled delete says that the device stays behind', async ({ expect }) => {
    const { unisphere, volume, clone, remove } = await rig.array();
    const work = await remove(clone(volume(), HELD));
    await expect.poll(work.blocker).toBeDefined();
    await work.handle.cancel();
    await expect
      .poll(work.item)
      .toMatchObject({ state: 'cancelled', message: expect.stringContaining('stays behind') });
    expect(unisphere.writes).toEqual([]);
  });

  test('a cancellation that comes after the write says that the device is gone', async ({ expect }) => {
    const { array, unisphere, volume, remove } = await rig.array();
    const [sent, cancelled] = [gate(), gate()];
    unisphere.intercept(/DELETE/, (_, proceed) => {
      sent.open();
      return cancelled.opened.then(proceed);
    });
    const work = await remove(volume());
    await sent.opened.then(() => work.handle.cancel()).then(cancelled.open);
    expect([await work.ending(), array.volumes.size]).toMatchObject([{ outcome: 'deleted' }, 0]);
  });

  test('a wrong password blocks, keeps out of the history and the log, and is fixed in place', async ({ expect }) => {
    const { unisphere, volume, remove } = await rig.array({}, { san_password: 'hunter2' });
    const works = [await remove(volume()), await remove(volume())];
    for (const work of works) await expect.poll(work.blocker).toBe('unisphere-login');
    expect(unisphere.requests).toHaveLength(1);
    rig.enable(unisphere);
    for (const work of works) expect(await work.ending()).toMatchObject({ outcome: 'deleted' });
    const history = await works[0].handle.fetchHistory();
    const recorded = JSON.stringify(history, (_, value) =>
      value?.data ? `${Buffer.from(value.data.data ?? value.data, 'base64')}` : value,
    );
    expect(recorded).toContain('rejected the login');
    expect(recorded + rig.control.log()).not.toMatch(/hunter2|sim-Secret/);
  });

  test('an outage blocks the delete, which resumes automatically', async ({ expect }) => {
    const { array, unisphere, volume, clone, remove } = await rig.array();
    const device = clone(volume(), HELD);
    const work = await remove(device);
    await expect.poll(work.blocker).toBeDefined();
    await unisphere.close();
    await expect.poll(work.blocker).toBe('unisphere-unreachable');
    array.finishLink(device);
    await unisphere.listen();
    expect(await work.ending()).toMatchObject({ outcome: 'deleted' });
  });

  test('an array that is not configured is named', async ({ expect }) => {
    const work = await rig.start({ volumeId: randomUUID(), array: '000197800999' });
    const blocker = { code: 'array-unconfigured', message: expect.stringContaining('000197800999') };
    await expect.poll(work.item).toMatchObject({ state: 'blocked', blocker });
    await work.handle.terminate();
  });

  test('looking at a link adds nothing to the history', async ({ expect }) => {
    const { unisphere, volume, clone, remove } = await rig.array();
    const work = await remove(clone(volume(), HELD));
    await expect.poll(work.blocker).toBe('wait-overdue');
    const length = async () => (await work.handle.describe()).historyLength;
    await expect
      .poll(async () => (await describeWork(rig.cloud.client, work.workflowId)).activity.join())
      .toContain('defined');
    const [before, looks] = [await length(), unisphere.requests.length];
    await expect.poll(() => unisphere.requests.length).toBeGreaterThan(looks + 10);
    expect(await length()).toBe(before);
    await work.handle.terminate();
  });
});
