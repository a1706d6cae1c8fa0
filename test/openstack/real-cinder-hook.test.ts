// The Cinder hook inside the real cinder-volume, driven through the real API.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { listQueue } from '../../src/service/array-queue.ts';
import { type Deployment, deploy, type Served } from '../support/deployment.ts';
import { BRISK } from '../vmax/rig.ts';
import { type Backend, type RealCloud, startRealCloud } from './services/cloud.ts';
import { locationOf, poolOf } from './services/world.ts';

const COPYING = { copy: true, readyInMs: Infinity };

let real: RealCloud;
let array: RealCloud['unisphere']['array'];
let unmoor: Deployment;
let control: Served;
beforeAll(async () => {
  [real, unmoor] = await Promise.all([startRealCloud(), deploy()]);
  array = real.unisphere.array;
  unmoor.configure({
    array: { cinder_conf: real.cinderConf, ...BRISK },
    cinder_hook: { socket: real.hookSocket, check_timeout: '40s', snapshot_wait: '2s' },
  });
  control = await unmoor.serve(['control']);
});
afterAll(async () => {
  await unmoor?.close();
  await real?.close();
});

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
    return status === 404 ? 'gone' : (body.volume ?? body.snapshot).status;
  },
});

const copyingClone = (source = array.addVolume({ volumeId: randomUUID() }), backend: Backend = 'iscsi') =>
  volume({ device: array.addClone(source, COPYING), backend });

/** A volume with a user's snapshot, from which a second volume is still being copied. */
async function snapshotInUse() {
  const source = await volume();
  const name = `OS-${randomUUID().slice(0, 15)}`;
  const provider_location = `{'snap_name': '${name}', 'source_id': '${source.device}'}`;
  const snapshot = resource(
    `/snapshots/${await real.seedCinder('add_snapshot', { volume_id: source.id, provider_location })}`,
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

  test('a cascade waits for such a snapshot for as long as it takes', async ({ expect }) => {
    const { source, target } = await snapshotInUse();
    await target.remove();
    await expect.poll(target.status).toBe('gone');
    const looks = () => real.unisphere.requests.filter(({ path }) => path.endsWith(`/${source.device}/snapshot`));
    await source.remove('?cascade=true');
    const asked = Date.now();
    await expect.poll(() => looks().at(-1)?.at).toBeGreaterThan(asked + 5000);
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
    for (const each of [unmanaged, reissued]) {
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

  test("a replicated volume goes to Cinder's own code", async ({ expect }) => {
    const byType = await volume({ replicated: true });
    const byArray = await volume({ device: array.addVolume({ rdfGroup: 7 }) });
    for (const each of [byType, byArray]) {
      await each.remove();
      await expect.poll(real.cinderLog).toContain(`Deleting Volume: volume-${each.id}`);
      expect(await workflowsOf(each.id)).toEqual([]);
    }
  });
});

describe('across restarts', () => {
  async function restartControl(cinder_hook: Record<string, string | boolean>) {
    await control.stop();
    unmoor.configure({ cinder_hook });
    control = await unmoor.serve(['control']);
  }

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

  test('with Temporal down, and then the worker too, a delete fails and a snapshot is kept', async () => {
    await restartControl({ wait: false, accept_timeout: '1s' });
    const { snapshot } = await snapshotInUse();
    for (const [process, cause] of [
      [unmoor.temporal, 'Temporal at'],
      [control, 'no unmoor worker'],
    ] as const) {
      await process.kill();
      const kept = await volume();
      await Promise.all([kept.remove(), snapshot.remove()]);
      await expect.poll(kept.status).toBe('error_deleting');
      await expect.poll(snapshot.status).toBe('available');
      await expect.poll(real.cinderLog).toContain(`unmoor: volume ${kept.id}: ${cause}`);
      expect(array.groupsOf(kept.device)).toHaveLength(1);
    }
  });
});
