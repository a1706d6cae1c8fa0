// `npm run record` saves what this version leaves behind in test/compat/released/<version>/, for every later one to open.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deleteRequest } from '../../../src/contract/delete-request.ts';
import { submit } from '../../../src/work/work.ts';
import { type SimulatedRig, startSimulatedRig } from '../../support/cloud-rig.ts';
import { iscsi, wwidOf } from '../../support/plain-host.ts';
import { recorderOf } from './recorder.ts';

let rig: SimulatedRig;
let work: ReturnType<typeof recorderOf>;
beforeAll(async () => {
  rig = await startSimulatedRig();
  work = recorderOf(rig.deployment);
});
afterAll(() => rig.close());

const FORCE = { reason: 'recording', by: 'operator' };
let lastLun = 0;

function freeVolume() {
  const wwid = wwidOf(++lastLun);
  return { wwid, map: rig.kernel.attach(wwid, iscsi(lastLun)) };
}

function heldVolume() {
  const { wwid, map } = freeVolume();
  const opener = rig.kernel.open(map);
  return { wwid, release: () => rig.kernel.close(opener) };
}

const detach = (volumes: { wwid: string }[], ...flags: string[]) =>
  work.start('detach', ...volumes.flatMap(({ wwid }) => ['--wwid', wwid]), ...flags);

/** A volume that Cinder failed to delete. A clone's link stays unfinished. */
async function stuckVolume({ clone = false, status = 'error_deleting' } = {}) {
  const { array, world } = rig;
  const id = randomUUID();
  const device = clone
    ? array.addClone(array.addVolume({ volumeId: randomUUID() }), { volumeId: id, copy: true, readyInMs: Infinity })
    : array.addVolume({ volumeId: id });
  return world.addVolume({ id, device, status });
}

function hookDelete({ volumeId, device }: { volumeId: string; device: string }) {
  const input = { volumeId, device, array: rig.array.serial, origin: { by: 'cinder-hook' } };
  return submit(rig.deployment.client, deleteRequest({ format: 1, cinderCheck: 'hook', ...input }));
}

describe('detaches', () => {
  test('parked, retried and forced by volume', async () => {
    const [busy, forced] = [heldVolume(), heldVolume()];
    const id = await detach([busy, forced, freeVolume()]);
    await work.save('detach-parked', id, 'blocked');
    await work.handle(id).signal('retry');
    await work.handle(id).signal('force', { ...FORCE, volume: forced.wwid });
    await busy.release();
    await work.save('detach-done', id, 'done');
  });

  test('on a host with no worker', async () => {
    const id = await work.start('detach', randomUUID(), '--host', 'compute-2');
    await work.save('detach-no-worker', id, 'blocked');
    await work.handle(id).signal('force', 'recording');
    await work.handle(id).cancel();
    await work.save('detach-no-worker-cancelled', id, 'cancelled');
  });

  test('of an instance with no volumes', async () => {
    await work.save('detach-nothing', await work.start('detach', randomUUID()), 'done');
  });

  test('cancelled', async () => {
    const id = await detach([heldVolume(), freeVolume()]);
    await work.reaches(id, 'blocked');
    await work.handle(id).cancel();
    await work.save('detach-cancelled', id, 'cancelled');
  });

  test('forced from the start', async () => {
    await work.save('detach-forced', await detach([heldVolume()], '--force'), 'done');
  });

  test('sent forces that are malformed or match nothing', async () => {
    const [named, other] = [heldVolume(), heldVolume()];
    const id = await detach([named, other]);
    await work.reaches(id, 'blocked');
    for (const input of [{}, { ...FORCE, volume: randomUUID() }, { ...FORCE, volumeId: named.wwid }]) {
      await work.handle(id).signal('force', input);
      await sleep(1000);
    }
    await other.release();
    await work.save('detach-odd-forces', id, 'done');
  });

  test('with several volumes held', async () => {
    const volumes = Array.from({ length: 4 }, heldVolume);
    const id = await detach(volumes);
    await work.reaches(id, 'blocked');
    for (const _ of [1, 2, 3]) await work.handle(id).signal('retry');
    for (const { release } of volumes) await release();
    await work.save('detach-several-held', id, 'done');
  });

  test('with many volumes held', async () => {
    const id = await detach(Array.from({ length: 17 }, heldVolume));
    await work.reaches(id, 'blocked');
    await work.handle(id).cancel();
    await work.save('detach-many-held', id, 'cancelled');
  });
});

describe('deletes', () => {
  test('that waits for a link', async () => {
    const { volumeId, device } = await stuckVolume({ clone: true });
    const id = await work.start('delete', volumeId);
    await work.save('delete-waiting', id, 'waiting');
    rig.array.finishLink(device);
    await work.save('delete-done', id, 'done');
  });

  test('cancelled', async () => {
    const id = await work.start('delete', (await stuckVolume({ clone: true })).volumeId);
    await work.reaches(id, 'waiting');
    await work.handle(id).cancel();
    await work.save('delete-cancelled', id, 'cancelled');
  });

  test('forced', async () => {
    const id = await work.start('delete', (await stuckVolume({ clone: true })).volumeId);
    await work.reaches(id, 'waiting');
    await work.handle(id).signal('force', FORCE);
    await work.save('delete-forced', id, 'done');
  });

  test('from the Cinder hook', async () => {
    const volume = await stuckVolume({ clone: true, status: 'deleting' });
    const id = await hookDelete(volume);
    await work.reaches(id, 'waiting');
    rig.array.finishLink(volume.device);
    await work.save('delete-hook', id, 'done');
  });

  test('blocked, retried and then freed', async () => {
    const volume = await stuckVolume({ status: 'deleting' });
    const snapshot = rig.array.addSnapshot(volume.device, { name: 'nightly' });
    const id = await hookDelete(volume);
    await work.reaches(id, 'blocked');
    await work.handle(id).signal('retry');
    await sleep(1000);
    await work.save('delete-blocked', id, 'blocked');
    rig.array.terminate(snapshot);
    await work.save('delete-unblocked', id, 'done');
  });

  test('with --skip-cinder-check', async () => {
    const volumeId = randomUUID();
    rig.array.addVolume({ volumeId });
    await work.save('delete-unchecked', await work.start('delete', volumeId, '--skip-cinder-check'), 'done');
  });

  test('as a dry run', async () => {
    const { volumeId } = await stuckVolume();
    const input = { format: 1, volumeId, cinderCheck: 'required', dryRun: true, origin: { by: 'operator' } } as const;
    await work.save('delete-dry-run', await submit(rig.deployment.client, deleteRequest(input)), 'done');
  });

  test('refused', async () => {
    const { volumeId } = await stuckVolume({ status: 'available' });
    await work.save('delete-refused', await work.start('delete', volumeId), 'refused');
  });

  test('that deallocates', async () => {
    const { array, unisphere } = rig;
    const { volumeId, device } = await stuckVolume();
    const refusal = { status: 500, body: { message: 'A free of all allocations is required' } };
    const fix = unisphere.intercept(new RegExp(`^DELETE .*${device}`), (_, proceed) =>
      array.allocation(array.volume(device)) > 0 ? refusal : proceed(),
    );
    const id = await work.start('delete', volumeId);
    await work.save('delete-deallocates', id, 'done');
    fix();
    expect(await rig.deployment.completedSteps(id)).toContain('deallocateVolume');
  });

  test('whose teardown takes over 30 s', async () => {
    const { volumeId } = await stuckVolume();
    rig.unisphere.intercept(/^PUT /, (_, proceed) => sleep(31_000).then(proceed), 1);
    await work.save('delete-slow-teardown', await work.start('delete', volumeId), 'done');
  });
});

describe('rollbacks', () => {
  test('parked at the unmap', async () => {
    const instance = await rig.world.addServer('failed-delete', 'compute-1');
    const { attachmentId } = await rig.addDisk(instance);
    const fix = rig.openstack.intercept(new RegExp(`^DELETE .*${attachmentId}`), () => ({ status: 503 }));
    const id = await work.start('rollback', instance);
    await work.save('rollback-parked', id, 'blocked');
    fix();
    await work.save('rollback-done', id, 'done');
  });

  test('of two volumes, retried, forced and cancelled', async () => {
    const instance = await rig.world.addServer('failed-delete', 'compute-1');
    rig.kernel.open((await rig.addDisk(instance)).map);
    await rig.addDisk(instance, { deleteOnTermination: false });
    const id = await work.start('rollback', instance);
    await work.reaches(id, 'blocked');
    await work.handle(id).signal('retry');
    await work.reaches(id, 'done');
    await work.handle(id).signal('force', FORCE);
    await sleep(1000);
    await work.handle(id).cancel();
    await work.save('rollback-cancelled', id, 'cancelled');
  });
});

// It goes last, since it replaces the control worker.
test('a detach and a delete that continue as new', async () => {
  const [held, forced, clone] = [heldVolume(), heldVolume(), await stuckVolume({ clone: true })];
  const ids = { detach: await detach([held, forced]), delete: await work.start('delete', clone.volumeId) };
  await work.reaches(ids.detach, 'blocked');
  await work.handle(ids.detach).signal('force', { ...FORCE, volume: forced.wwid });
  await work.reaches(ids.detach, 'done');
  await work.reaches(ids.delete, 'waiting');

  // With no worker the signals share one workflow task, which keeps the replay of every prefix short.
  await rig.control.stop();
  const runOf = async (id: string) => (await work.handle(id).describe()).runId;
  const firstRuns = { detach: await runOf(ids.detach), delete: await runOf(ids.delete) };
  for (let sent = 0; sent < 1060; sent++) {
    await Promise.all(Object.values(ids).map((id) => work.handle(id).signal('retry')));
  }
  await rig.deployment.serve(['control']);
  for (const [kind, id] of Object.entries(ids)) {
    await expect.poll(() => runOf(id)).not.toBe(firstRuns[kind]);
    await work.saveRun(`${kind}-continued-1`, id, firstRuns[kind]);
  }
  await sleep(2000);
  await held.release();
  rig.array.finishLink(clone.device);
  for (const [kind, id] of Object.entries(ids)) await work.save(`${kind}-continued-2`, id, 'done');
});
