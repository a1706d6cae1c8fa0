// The Cinder hook inside the real cinder-volume, driven through the real API.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { examineControl } from '../../../src/doctor/control.ts';
import { listQueue } from '../../../src/work/array-queue.ts';
import { BRISK } from '../../support/array-rig.ts';
import { type Deployment, deploy, type Served } from '../../support/deployment.ts';
import { type Backend, type RealCloud, startRealCloud } from './services/cloud.ts';
import { locationOf, poolOf } from './services/world.ts';

const COPYING = { copy: true, readyInMs: Infinity };

let real: RealCloud;
let array: RealCloud['unisphere']['array'];
let unmoor: Deployment;
let control: Served;

/** Gives Cinder a volume on `device`, or on a new one. */
async function volume(given: { device?: string; backend?: Backend; [column: string]: unknown } = {}) {
  const id = randomUUID();
  const { device = array.addVolume(), backend = 'iscsi', ...columns } = given;
  array.volume(device).identifier ??= `OS-${id}`;
  const row = { id, status: 'available', host: poolOf(real, backend), provider_location: locationOf(real, device) };
  await real.seedCinder('add_volume', { ...row, ...columns });
  return { id, device, ...resource(`/volumes/${id}`), queued: () => listQueue(unmoor.client, { volumeId: id }) };
}

const resource = (path: string) => ({
  remove: (query = '') => real.volumeApi('DELETE', path + query),
  async status() {
    const { status, body } = await real.volumeApi('GET', path);
    return status === 404 ? 'gone' : (body.volume ?? body.snapshot ?? body.group ?? body.group_snapshot).status;
  },
});

const copyingClone = (source = array.addVolume({ volumeId: randomUUID() }), backend: Backend = 'iscsi') =>
  volume({ device: array.addClone(source, COPYING), backend });

/** A volume with a user's snapshot, from which a second volume is still being copied. */
async function snapshotInUse(volumeColumns = {}, snapshotColumns = {}) {
  const source = await volume(volumeColumns);
  const name = `OS-${randomUUID().slice(0, 15)}`;
  const provider_location = `{'snap_name': '${name}', 'source_id': '${source.device}'}`;
  const snapshot = resource(
    `/snapshots/${await real.seedCinder('add_snapshot', { volume_id: source.id, provider_location, ...snapshotColumns })}`,
  );
  const target = await volume();
  array.link(array.addSnapshot(source.device, { name }), target.device, COPYING);
  return { source, snapshot, target };
}

const workflowsOf = async (volumeId: string) => {
  const ids: string[] = [];
  for await (const { runId } of unmoor.client.workflow.list({ query: `UnmoorVolume = '${volumeId}'` })) ids.push(runId);
  return ids;
};

const handedOver = (subject: string, reason: string) =>
  new RegExp(`unmoor: ${subject} goes to Cinder's own code: .*${reason}`);
const refusedWrites = () => real.unisphere.writes.filter(({ status = 0 }) => status >= 400);

async function restartControl(cinder_hook: Record<string, string | boolean>) {
  await control.kill();
  unmoor.configure({ cinder_hook });
  control = await unmoor.serve(['control']);
}

beforeAll(async () => {
  [real, unmoor] = await Promise.all([startRealCloud({ withNova: false }), deploy()]);
  array = real.unisphere.array;
  unmoor.configure({
    array: { cinder_conf: real.cinderConf, ...BRISK },
    cinder_hook: { socket: real.hookSocket, check_timeout: '40s', accept_timeout: '40s', snapshot_wait: '2s' },
  });
  control = await unmoor.serve(['control']);
});
afterAll(async () => {
  await unmoor?.close();
  await real?.close();
});

test('a clone that is still copying is forgotten with no write refused, and goes when the copy ends', async ({
  annotate,
}) => {
  const clone = await copyingClone();
  const started = performance.now();
  await clone.remove();
  await expect.poll(clone.status, { interval: 20 }).toBe('gone');
  await annotate(`Cinder forgot it ${Math.round(performance.now() - started)} ms after the request`);
  await expect.poll(clone.queued).toMatchObject([{ blocker: { code: 'link-unfinished' } }]);
  expect(array.originOf(clone.device)).toBeDefined();
  array.finishLink(clone.device);
  await expect.poll(() => array.volumes.has(clone.device)).toBe(false);
  expect(refusedWrites()).toEqual([]);
});

describe.concurrent('with the worker up', () => {
  test.for(['iscsi', 'fc'] as const)(
    '%s: a clone that is still copying leaves Cinder at once, and the array later',
    async (backend, { expect }) => {
      const clone = await copyingClone(undefined, backend);
      const { headers } = await clone.remove();
      await expect.poll(clone.status).toBe('gone');
      await expect.poll(clone.queued).toMatchObject([{ device: clone.device, blocker: { code: 'link-unfinished' } }]);
      expect(array.volumes.has(clone.device)).toBe(true);
      const found = await unmoor.json(['status', headers.get('x-openstack-request-id') as string]);
      expect(JSON.stringify(found)).toContain(clone.id);
      array.finishLink(clone.device);
      await expect.poll(() => array.volumes.has(clone.device)).toBe(false);
    },
  );

  test('a source queues behind its queued clone', async ({ expect }) => {
    const source = await volume();
    const clone = await copyingClone(source.device);
    for (const each of [clone, source]) {
      await each.remove();
      await expect.poll(each.status).toBe('gone');
    }
    await expect.poll(source.queued).toMatchObject([{ state: 'waiting' }]);
    expect([source, clone].map(({ device }) => array.volumes.has(device))).toEqual([true, true]);
    array.finishLink(clone.device);
    await expect.poll(() => [source, clone].some(({ device }) => array.volumes.has(device))).toBe(false);
  });

  test('a snapshot that a queued volume is linked to is busy, and can be deleted afterwards', async ({ expect }) => {
    const { source, snapshot, target } = await snapshotInUse();
    await target.remove();
    await expect.poll(target.status).toBe('gone');
    expect((await snapshot.remove()).status).toBe(202);
    await expect.poll(snapshot.status).toBe('available');
    expect(array.originOf(target.device)).toBeDefined();
    array.finishLink(target.device);
    await expect.poll(() => array.volumes.has(target.device)).toBe(false);
    await snapshot.remove();
    await expect.poll(snapshot.status).toBe('gone');
    expect(array.snapshotsOf(source.device)).toEqual([]);
  });

  test('a cascade waits for such a snapshot beyond snapshot_wait', async ({ expect }) => {
    const { source, target } = await snapshotInUse();
    await target.remove();
    await expect.poll(target.status).toBe('gone');
    const looks = () => real.unisphere.requests.filter(({ path }) => path.endsWith(`/${source.device}/snapshot`));
    await source.remove('?cascade=true');
    const asked = Date.now();
    await expect.poll(() => looks().at(-1)?.at).toBeGreaterThan(asked + 3000);
    expect(await source.status()).toBe('deleting');
    array.finishLink(target.device);
    await expect.poll(source.status).toBe('gone');
    await expect.poll(() => array.volumes.has(source.device)).toBe(false);
  });

  test('a migrated and a legacy volume are deleted', async ({ expect }) => {
    const _name_id = randomUUID();
    const migrated = await volume({ device: array.addVolume({ volumeId: _name_id }), _name_id });
    const device = array.addVolume();
    const keybindings = `{'CreationClassName': u'Symm_StorageVolume', 'SystemName': u'SYMMETRIX+${array.serial}', 'DeviceID': u'${device}'}`;
    const legacy = await volume({
      device,
      provider_location: `{'classname': u'Symm_StorageVolume', 'keybindings': ${keybindings}}`,
    });
    array.volume(device).identifier = legacy.id;
    for (const each of [migrated, legacy]) {
      await each.remove();
      await expect.poll(each.status).toBe('gone');
      await expect.poll(() => array.volumes.has(each.device)).toBe(false);
    }
  });

  test("a volume that was never provisioned, or whose device is now another's, is forgotten and nothing is erased", async ({
    expect,
  }) => {
    const unmanaged = await volume({ status: 'error', provider_location: null });
    const reissued = await volume({ device: array.addVolume({ volumeId: randomUUID() }) });
    const nameless = await volume();
    array.volume(nameless.device).identifier = undefined;
    for (const each of [unmanaged, reissued, nameless]) {
      await each.remove();
      await expect.poll(each.status).toBe('gone');
      expect(await workflowsOf(each.id)).toEqual([]);
      expect(array.groupsOf(each.device)).toHaveLength(1);
    }
  });

  test('a masked volume is refused before acceptance, and is not offered again', async ({ expect }) => {
    const masked = await volume();
    array.mask(masked.device, 'compute-3');
    await masked.remove();
    await expect.poll(masked.status).toBe('error_deleting');
    expect(await workflowsOf(masked.id)).toEqual([]);
    expect(array.isMasked(masked.device)).toBe(true);
    await expect.poll(real.cinderLog).toMatch(new RegExp(`unmoor: volume ${masked.id}: .*masking view`));
  });

  test("a replicated volume goes to Cinder's own code, and the log says why", async ({ expect }) => {
    const cases = [
      [await volume({ replicated: true }), 'its type is replicated'],
      [await volume({ device: array.addVolume({ rdfGroup: 7 }) }), 'is replicated'],
      [await volume({ replication_driver_data: "{'device_id': '00AAA'}" }), 'names a replica'],
      [await volume({ metadata: { ReplicationEnabled: 'True' } }), 'names a replica'],
    ] as const;
    for (const [each, reason] of cases) {
      await each.remove();
      await expect.poll(real.cinderLog).toContain(`Deleting Volume: volume-${each.id}`);
      expect(real.cinderLog()).toMatch(handedOver(`volume ${each.id}`, reason));
      expect(await workflowsOf(each.id)).toEqual([]);
    }
  });

  test("a backup's clone leaves Cinder while it is still copying", async ({ expect }) => {
    const device = array.addClone(array.addVolume({ volumeId: randomUUID() }), COPYING);
    const clone = await volume({ device, status: 'backing-up', use_quota: false });
    await real.seedCinder('delete_as_backup_does', { volume_id: clone.id });
    await expect.poll(clone.status).toBe('gone');
    await expect.poll(clone.queued).toMatchObject([{ device }]);
    array.finishLink(device);
    await expect.poll(() => array.volumes.has(device)).toBe(false);
  });

  test("a plain group's members are queued", async ({ expect }) => {
    const group_id = await real.seedCinder('add_group', { host: poolOf(real, 'iscsi') });
    const device = array.addClone(array.addVolume({ volumeId: randomUUID() }), COPYING);
    const member = await volume({ device, group_id });
    await real.volumeApi('POST', `/groups/${group_id}/action`, { delete: { 'delete-volumes': true } });
    await expect.poll(member.status).toBe('gone');
    array.finishLink(device);
    await expect.poll(() => array.volumes.has(device)).toBe(false);
  });

  test.for([true, false])(
    'a group snapshot waits for a queued clone; consistent: %s',
    async (consistent, { expect }) => {
      const group_id = await real.seedCinder('add_group', { host: poolOf(real, 'iscsi'), consistent });
      // Cinder makes no snapshot of an empty group.
      await volume({ group_id });
      const group_snapshot_id = await real.seedCinder('add_group_snapshot', { group_id });
      const groupSnapshot = resource(`/group_snapshots/${group_snapshot_id}`);
      const { target } = await snapshotInUse({ group_id }, { group_snapshot_id });
      await target.remove();
      await expect.poll(target.status).toBe('gone');
      await groupSnapshot.remove();
      await expect.poll(real.cinderLog).toContain(`still linked to the volume of delete:${target.id}`);
      expect(await groupSnapshot.status()).toBe('deleting');
      array.finishLink(target.device);
      await expect.poll(groupSnapshot.status).toBe('gone');
    },
  );

  test("on a driver that the hook does not fit, Cinder's own code deletes, and doctor says so", async ({ expect }) => {
    const plain = await volume({ backend: 'misfit' });
    await plain.remove();
    await expect.poll(plain.status).toBe('gone');
    expect(array.volumes.has(plain.device)).toBe(false);
    expect(real.cinderLog()).toMatch(handedOver(`volume ${plain.id}`, 'does not fit.*delete_snapshot takes'));
    const hooks = async () =>
      (await examineControl(unmoor.settings()))
        .filter(({ check }) => check === 'cinder hook')
        .map(({ state, message }) => `${state}: ${message}`);
    await expect
      .poll(hooks)
      .toEqual([
        expect.stringMatching(/^ok: backend fc queues its deletes, in Cinder \d+/),
        'warn: backend stock deletes without unmoor',
        expect.stringMatching(/^fail: backend misfit .* does not fit/),
        expect.stringMatching(/^ok: backend iscsi queues/),
      ]);
  });
});

describe('with something amiss', () => {
  test('a failed-over volume is kept, since nothing would delete its devices', async ({ onTestFinished }) => {
    await real.seedCinder('set_failed_over', { backend: 'fc', value: true });
    onTestFinished(() => real.seedCinder('set_failed_over', { backend: 'fc', value: false }));
    const provider_location = "{'device_id': '00BBB', 'array': '000197899999'}";
    const kept = await volume({ backend: 'fc', replication_status: 'failed-over', provider_location });
    const local = await volume({ backend: 'fc' });
    await Promise.all([kept.remove(), local.remove()]);
    await expect.poll(kept.status).toBe('error_deleting');
    await expect.poll(real.cinderLog).toMatch(handedOver(`volume ${local.id}`, 'failed over'));
    await expect.poll(local.status).toBe('gone');
  });

  test('with wait, the volume stays until its device is gone, and a delete replayed after kill -9 joins', async () => {
    await restartControl({ wait: true });
    const clone = await copyingClone();
    await clone.remove();
    await expect.poll(clone.queued).toMatchObject([{ state: 'waiting' }]);
    const runs = await workflowsOf(clone.id);
    // The checks would refuse it now, but it has been accepted.
    array.mask(clone.device, 'compute-4');
    const requests = () => real.cinderLog().split(`volume ${clone.id}: its delete is queued`).length - 1;
    await expect.poll(requests).toBe(1);
    await real.restartCinder();
    await expect.poll(requests).toBe(2);
    expect(await clone.status()).toBe('deleting');
    array.unmask(clone.device);
    array.finishLink(clone.device);
    await expect.poll(clone.status).toBe('gone');
    expect(array.volumes.has(clone.device)).toBe(false);
    expect(await workflowsOf(clone.id)).toEqual(runs);
  });

  test('with wait, a volume that is reset meanwhile stays available, with its device', async () => {
    const clone = await copyingClone();
    await clone.remove();
    await expect.poll(clone.queued).toMatchObject([{ state: 'waiting' }]);
    await real.volumeApi('POST', `/volumes/${clone.id}/action`, { 'os-reset_status': { status: 'available' } });
    await expect.poll(real.cinderLog).toContain(`volume ${clone.id} is kept: it was reset`);
    array.finishLink(clone.device);
    await expect.poll(clone.queued).toEqual([]);
    expect([await clone.status(), array.groupsOf(clone.device).length]).toEqual(['available', 1]);
  });

  /** While Unisphere can't reach the array, nothing of a cascade is forgotten, and afterwards it can be repeated. */
  async function cascadeInOutage() {
    const { source, snapshot, target } = await snapshotInUse();
    array.finishLink(target.device);
    const mend = real.unisphere.intercept(new RegExp(array.serial), () => ({ status: 503 }));
    await source.remove('?cascade=true');
    await expect.poll(source.status).toBe('error_deleting');
    mend();
    expect(await snapshot.status()).toBe('error_deleting');
    expect(await workflowsOf(source.id)).toEqual([]);
    await source.remove('?cascade=true&force=true');
    await expect.poll(source.status).toBe('gone');
    await expect.poll(() => array.volumes.has(source.device)).toBe(false);
  }

  test('a cascade while Unisphere is down strands no snapshot', async () => {
    await restartControl({ wait: false, max_wait: '1s' });
    await cascadeInOutage();
  });

  test('nor does one while the worker is down too', async () => {
    await control.kill();
    await cascadeInOutage();
  });

  test("with Temporal down, and then the worker too, Cinder's own code deletes", async () => {
    await restartControl({ accept_timeout: '1s' });
    for (const [process, cause] of [
      [unmoor.temporal, 'Temporal at'],
      [control, 'no unmoor worker'],
    ] as const) {
      await process.kill();
      const [plain, { source, snapshot, target }] = [await volume(), await snapshotInUse()];
      array.finishLink(target.device);
      await Promise.all([plain.remove(), snapshot.remove()]);
      await expect.poll(plain.status).toBe('gone');
      await expect.poll(snapshot.status).toBe('gone');
      expect([array.volumes.has(plain.device), array.snapshotsOf(source.device)]).toEqual([false, []]);
      expect(real.cinderLog()).toMatch(handedOver(`volume ${plain.id}`, cause));
    }
  });
});
