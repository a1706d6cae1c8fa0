// The three field reports, each staged in one way and judged twice.
import { beforeAll, expect, test } from 'vitest';
import { endedItems } from '../../../nova-hook/workflows.ts';
import type { Volume } from '../client.ts';
import type { Cloud } from '../cloud.ts';
import { until } from '../until.ts';

const GONE = { disks: [], map: undefined };

async function serverWithVolumes(cloud: Cloud, count: number) {
  const volumes = await Promise.all(Array.from({ length: count }, () => cloud.createVolume()));
  const server = await cloud.createServer(
    `--image counter ${volumes.map(({ id }) => `--block-device uuid=${id},source_type=volume`).join(' ')}`,
  );
  for (const volume of volumes) await cloud.expectAttached(volume, [server]);
  return { server, volumes };
}

/** Report 1. */
async function deleteWithMapInUse(cloud: Cloud) {
  const { server, volumes } = await serverWithVolumes(cloud, 1);
  const holder = await cloud.host.hold(volumes[0]);
  return { server, volume: volumes[0], holder, outcome: await cloud.deleteServer(server) };
}

/** Report 2. The server's other volume keeps the sessions. */
async function detachWithRescan(cloud: Cloud) {
  const { host, frontEnd } = cloud;
  const { server, volumes } = await serverWithVolumes(cloud, 2);
  const [volume, last] = volumes;
  const seen: { before?: object; after?: object } = {};
  frontEnd.beforeUnmap(volume.device, async () => {
    seen.before = await host.devicesOf(volume);
    await host.guest.sh('iscsiadm -m session --rescan; udevadm settle');
    seen.after = (await host.devicesOf(volume)).disks;
  });
  expect(await cloud.detach(server, volume)).toBe('Success');
  expect(seen).toEqual({ before: GONE, after: [expect.any(String), expect.any(String)] });
  expect(cloud.hostsThatSee(volume)).toEqual([]);
  return { server, volume, last };
}

/** Report 3. The clone's copy does not end until the test ends it. */
async function deleteFreshClone(cloud: Cloud) {
  const source = await cloud.createVolume();
  cloud.array.linkMs = Number.POSITIVE_INFINITY;
  const clone = await cloud.createVolume(`--source ${source.id}`);
  cloud.array.linkMs = 0;
  const asked = Date.now();
  await cloud.openstack(`volume delete ${clone.id}`);
  const refusals = () =>
    cloud.unisphere.writes.filter(
      ({ at, status, body }) => at > asked && status >= 400 && JSON.stringify(body ?? '').includes(clone.device),
    );
  return { source, clone, refusals };
}

export function stockReports(cloud: () => Cloud) {
  let cloned: Awaited<ReturnType<typeof deleteFreshClone>>;
  let busy: Awaited<ReturnType<typeof deleteWithMapInUse>>;
  let rescanned: Volume;
  let read: Promise<string>;

  // Cinder's driver takes over five minutes to give up, so this one starts first and is judged last.
  beforeAll(async () => {
    cloned = await deleteFreshClone(cloud());
  });

  test("2: a logout no longer leaves the last LUN's map", async () => {
    const { server, volumes } = await serverWithVolumes(cloud(), 1);
    expect(await cloud().deleteServer(server)).toBe('Success');
    await cloud().expectDetached(volumes[0]);
    expect((await cloud().host.rig.observe()).sessions).toEqual([]);
  });

  test('1: a delete with the map in use still succeeds, and leaves a map on which I/O hangs', async () => {
    const { host, hostsThatSee } = cloud();
    busy = await deleteWithMapInUse(cloud());
    expect(busy.outcome).toBe('Success');
    expect(hostsThatSee(busy.volume)).toEqual([]);
    expect(await host.devicesOf(busy.volume)).toMatchObject({ disks: [], map: { slaves: [] } });
    read = busy.holder.read();
    await until(async () => expect(await host.rig.stuckTasks()).toContain(busy.holder.command));
  });

  test('2: a rescan before the unmap still brings paths back, and they stay', async () => {
    const { server, volume } = await detachWithRescan(cloud());
    rescanned = volume;
    expect(await cloud().deleteServer(server)).toBe('Success');
    expect((await cloud().host.devicesOf(volume)).disks).toHaveLength(2);
  });

  test('3: the delete of a fresh clone still gives up on its link, and leaves it on the array', async () => {
    await cloud().volumeReaches(cloned.clone, 'error_deleting');
    expect(cloned.refusals().length).toBeGreaterThan(10);
    expect(cloud().array.originOf(cloned.clone.device)).toBeDefined();
  });

  test('unmoor, once installed, clears all that they left', async () => {
    const { host, array, ...user } = cloud();
    await user.startWithHooks();

    await host.guest.sh(`unmoor detach --wwid ${busy.volume.wwid} --force --no-wait`);
    expect(await read).toBe('EIO');
    await busy.holder.release();
    await host.untilGone(busy.volume);

    await host.guest.sh('unmoor scan --clean');
    await host.untilGone(rescanned);

    array.finishLink(cloned.clone.device);
    expect(await user.unmoor('delete --stuck')).toMatchObject({ exitCode: 0 });
    await user.expectErased(cloned.clone);
  });
}

export function hookedReports(cloud: () => Cloud) {
  test('1: a delete with the map in use fails with the volume whole, and is finished once the map is free', async () => {
    const { host, deployment, ...user } = cloud();
    const { server, volume, holder, outcome } = await deleteWithMapInUse(cloud());
    expect(outcome).toBe('DetachFailed');
    await user.expectAttached(volume, [server]);
    await holder.write('last words');
    expect(await holder.fsync()).toBe('ok');

    await holder.release();
    expect(await endedItems(deployment, server)).toContainEqual(expect.objectContaining({ outcome: 'detached' }));
    await user.expectFinished(server);
    await user.expectDetached(volume);
  });

  test('2: the paths that a rescan brought back are removed, and the last LUN takes its map and sessions', async () => {
    const { host, ...user } = cloud();
    const { server, volume, last } = await detachWithRescan(cloud());
    await host.untilGone(volume);
    await user.expectAttached(last, [server]);
    expect(await user.deleteServer(server)).toBe('Success');
    await user.expectDetached(last);
    expect(await host.rig.observe()).toMatchObject({ sessions: [], nodeRecords: [], maps: [] });
  });

  test('3: a fresh clone leaves Cinder at once, and the array when its copy ends', async () => {
    const { array, ...user } = cloud();
    const { source, clone, refusals } = await deleteFreshClone(cloud());
    await user.volumeReaches(clone, 'deleted');
    await until(async () => expect(JSON.stringify(await user.unmoor('queue'))).toContain(clone.id));
    expect(array.originOf(clone.device)).toBeDefined();

    array.finishLink(clone.device);
    await user.expectErased(clone);
    expect(array.snapshotsOf(source.device)).toEqual([]);
    expect(refusals()).toEqual([]);
  });
}
