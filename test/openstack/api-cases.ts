// What unmoor's clients conclude from Nova and Cinder. The simulator must pass the same cases as the real services.
import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { cinderVerdict, stuckVolumes } from '../../src/openstack/cinder-check.ts';
import { dropRecord } from '../../src/openstack/cinder-delete.ts';
import { probeCloud } from '../../src/openstack/cloud.ts';
import { isActing } from '../../src/openstack/nova.ts';
import { attachedOn, planRollback } from '../../src/openstack/rollback-plan.ts';
import { readStanding } from '../../src/openstack/standing.ts';
import { poolOn } from '../../src/sim/openstack/state.ts';
import { CHAP_SECRET, clientsOf, connectionInfo, type World } from '../support/world.ts';

const ADDRESS = { portal: '192.0.2.1:3260', iqn: 'iqn.1992-04.com.emc:600009700bca30c0', lun: 3 };
const acting = { audit: () => undefined, signal: new AbortController().signal };

/** Pages must hold two rows. */
export function apiCases(current: () => World) {
  const verdict = (volumeId: string, user?: string, array = current().array.serial) =>
    cinderVerdict(
      () => clientsOf(current(), user),
      { volumeId, array },
      { cinderCheck: 'required', seen: false, cinderTold: false },
    );

  async function attached(
    status: 'reserved' | 'attaching' | 'attached',
    given: { instance?: string; host?: string } = {},
  ) {
    const world = current();
    const { host = 'compute-1', instance = await world.addServer('failed-build') } = given;
    const volume = await world.addVolume();
    const connected = status !== 'reserved' && { host, connectionInfo: connectionInfo([ADDRESS]) };
    const attachment = { instance, volumeId: volume.volumeId, status, deleteOnTermination: true, ...connected };
    return { ...volume, instance, attachmentId: await world.attach(attachment) };
  }

  test('the probe names the hosts and the arrays', async () => {
    expect(await probeCloud(clientsOf(current()))).toEqual({
      computeHosts: expect.arrayContaining(['compute-1']),
      arrays: [current().array.serial],
    });
  });

  test.each([
    ['active', 'alive'],
    ['stopped', 'alive'],
    ['building', 'alive'],
    ['failed-reboot', 'alive'],
    ['soft-deleted', 'alive'],
    ['failed-build', 'never-launched'],
    ['deleting', 'being-deleted'],
    ['failed-delete', 'being-deleted'],
  ] as const)('an instance that is %s counts as %s', async (situation, kind) => {
    const instance = await current().addServer(situation, 'compute-1');
    expect((await readStanding(clientsOf(current()).nova, instance)).standing.kind).toBe(kind);
  });

  test('a deleted instance is gone, and its last use is still known', async () => {
    const { nova } = clientsOf(current());
    const instance = await current().addServer('failed-delete');
    const before = (await readStanding(nova, instance)).standing;
    await current().deleteServer(instance);
    expect(before).toMatchObject({ lastUse: expect.stringMatching(/^req-/) });
    expect((await readStanding(nova, instance)).standing).toEqual({ ...before, kind: 'gone' });
  });

  test('an instance of which Nova has no trace is not known to be gone', async () => {
    const { standing } = await readStanding(clientsOf(current()).nova, randomUUID());
    expect(standing).toMatchObject({ blocker: { code: 'instance-unknown' } });
  });

  test("a user who can't see other projects never concludes that something is gone", async () => {
    const { volumeId } = await current().addVolume();
    const tenant = clientsOf(current(), 'tenant');
    expect(await verdict(volumeId, 'tenant')).toMatchObject({
      verdict: 'pending',
      blocker: { message: expect.stringMatching(/403.*admin role/) },
    });
    await expect(stuckVolumes(tenant, [current().array.serial])).rejects.toThrow(/403.*admin role/);
    await expect(planRollback(tenant, await current().addServer('active'))).rejects.toThrow(/403.*admin role/);
  });

  test('a plan pins every attachment over several pages, finds the host of an unfinished one, and holds no secret', async () => {
    await current().addHost('compute-7');
    const { instance, ...first } = await attached('attached');
    const unfinished = await attached('attaching', { instance, host: 'compute-7' });
    const reserved = await attached('reserved', { instance });
    const stray = await attached('attaching', { instance, host: 'not-a-compute-host' });
    const completedStray = await attached('attached', { instance, host: 'not-a-compute-host' });
    await attached('attached');
    const plan = await planRollback(clientsOf(current()), instance);
    const of = ({ volumeId }: { volumeId: string }) => plan.volumes.find((volume) => volume.volumeId === volumeId);
    expect(plan.volumes).toHaveLength(5);
    expect(of(first)).toMatchObject({
      deleteOnTermination: true,
      array: current().array.serial,
      attachments: [{ id: first.attachmentId, site: { host: 'compute-1', volume: { addresses: [ADDRESS] } } }],
    });
    expect(of(unfinished)?.attachments).toMatchObject([{ site: { host: 'compute-7', forcedDown: false } }]);
    expect(of(reserved)?.attachments).toEqual([{ id: reserved.attachmentId }]);
    expect(of(stray)?.refusal?.code).toBe('attachment-host-unknown');
    expect(of(completedStray)?.refusal?.code).toBe('attachment-host-unknown');
    expect(await attachedOn(clientsOf(current()), instance, 'compute-7')).toMatchObject([
      { volumeId: unfinished.volumeId, addresses: [ADDRESS] },
    ]);
    expect(JSON.stringify(plan)).not.toContain(CHAP_SECRET);
  });

  test('every server is listed, with its volumes and its task, but not one that is soft-deleted', async () => {
    const situations = ['active', 'migrating', 'shelved', 'building', 'soft-deleted'] as const;
    const ids = [];
    for (const situation of situations) ids.push(await current().addServer(situation, 'compute-1'));
    const { volumeId } = await attached('attached', { instance: ids[0] });
    const servers = await clientsOf(current()).nova.servers();
    expect(ids.map((id) => servers.has(id) && isActing(servers.get(id)))).toEqual([false, true, false, true, false]);
    expect(ids.map((id) => servers.get(id)?.vmState)).toEqual([
      'active',
      'active',
      'shelved_offloaded',
      'building',
      undefined,
    ]);
    expect([...servers.get(ids[0]).deleteOnTermination.keys()]).toEqual([volumeId]);
    await expect(clientsOf(current(), 'tenant').nova.servers()).rejects.toThrow(/403.*admin role/);
  });

  test('a volume shows its size, its last change, and that Cinder is migrating it or backing it up', async () => {
    const { cinder } = clientsOf(current());
    const read = async (given: object) => cinder.volume((await current().addVolume(given)).volumeId);
    expect(await read({ migrationStatus: 'migrating' })).toMatchObject({ migrating: true, gigabytes: 10 });
    expect(await read({ name: `backup-vol-${randomUUID()}` })).toMatchObject({ backupCopy: true, migrating: false });
    const { id, changedAt } = await read({ migrationStatus: 'success' });
    expect(Math.abs(Date.now() - changedAt)).toBeLessThan(600_000);
    await current().setStatus(id, 'uploading', 1_700_000_000_000);
    expect(await cinder.volume(id)).toMatchObject({ changedAt: 1_700_000_000_000, migrating: false });
    await cinder.resetStatus(id, 'available');
    const reset = await cinder.volume(id);
    expect([reset.status, reset.changedAt > 1_700_000_000_000]).toEqual(['available', true]);
  });

  test('a host that is forced down is told from the others', async () => {
    const { nova } = clientsOf(current());
    await current().addHost('compute-9');
    await current().setForcedDown('compute-9', true);
    const hosts = ['compute-9', 'compute-1', 'compute-none'];
    expect(await Promise.all(hosts.map((host) => nova.isForcedDown(host)))).toEqual([true, false, false]);
    expect(await nova.fleet()).toEqual(
      expect.arrayContaining([
        { host: 'compute-1', nova: 'up' },
        { host: 'compute-9', nova: 'forced-down' },
      ]),
    );
  });

  test('an attachment that Nova lists is deleted only with a service token, and deleting it again is harmless', async () => {
    const { attachmentId, device, volumeId } = await attached('attached');
    expect(await clientsOf(current(), 'admin').cinder.deleteAttachment(attachmentId)).toBe('needs-service-token');
    expect(current().array.isMasked(device)).toBe(true);
    const { cinder } = clientsOf(current(), 'admin', 'nova');
    expect(await cinder.deleteAttachment(attachmentId)).toBe('deleted');
    expect(current().array.isMasked(device)).toBe(false);
    expect(await cinder.volume(volumeId)).toMatchObject({ status: 'available' });
    expect(await cinder.deleteAttachment(attachmentId)).toBe('deleted');
  });

  test('the attachment of a deleted instance needs no service token', async () => {
    const { attachmentId, device, instance } = await attached('attached');
    await current().deleteServer(instance);
    expect(await clientsOf(current(), 'admin').cinder.deleteAttachment(attachmentId)).toBe('deleted');
    expect(current().array.isMasked(device)).toBe(false);
  });

  test('Cinder refuses to delete a volume that is attached or has snapshots, even by force', async () => {
    const { cinder } = clientsOf(current());
    const volumes = [await attached('attached'), await current().addVolume({ hasSnapshots: true })];
    for (const { volumeId } of volumes) expect(await cinder.deleteVolume(volumeId, true)).toMatch(/Invalid volume/);
  });

  test.each([
    ['available', 'offered'],
    ['error', 'offered'],
    ['deleting', 'released'],
    ['error_deleting', 'released'],
  ])('a volume that is %s is %s', async (status, expected) => {
    expect((await verdict((await current().addVolume({ status })).volumeId)).verdict).toBe(expected);
  });

  test('a volume that Cinder does not know, or has on other storage, is not released', async () => {
    expect(await verdict(randomUUID())).toMatchObject({ verdict: 'unproven', blocker: { code: 'cinder-other-cloud' } });
    const onCeph = await current().addVolume({ status: 'error_deleting', pool: 'controller@ceph#rbd' });
    expect(await verdict(onCeph.volumeId)).toMatchObject({ blocker: { code: 'cinder-other-backend' } });
    const { volumeId } = await current().addVolume({ status: 'error_deleting' });
    expect(await verdict(volumeId, 'unmoor', '000197800999')).toMatchObject({
      blocker: { code: 'cinder-other-array' },
    });
  });

  test("the forgotten id that a migrated volume's device is named for is not released", async () => {
    const nameId = randomUUID();
    const { volumeId } = await current().addVolume({ nameId });
    expect(await verdict(nameId)).toMatchObject({
      blocker: { code: 'cinder-offers-volume', message: expect.stringContaining(volumeId) },
    });
  });

  test('the source of a migration is released under the name that it was left with, unless that is in use', async () => {
    const temporary = randomUUID();
    const { volumeId: live } = await current().addVolume({ nameId: temporary });
    await current().addVolume({ id: temporary, nameId: live, status: 'error_deleting' });
    expect(await verdict(temporary)).toMatchObject({ verdict: 'released', nameId: live });
    const { volumeId: unmoved } = await current().addVolume();
    const { volumeId } = await current().addVolume({ nameId: unmoved, status: 'error_deleting' });
    expect(await verdict(volumeId)).toMatchObject({ verdict: 'offered' });
  });

  test('stuck volumes are listed over several pages, without those of other storage', async () => {
    const add = async (pool?: string) =>
      (await current().addVolume({ status: 'error_deleting', ...(pool && { pool }) })).volumeId;
    const ours = await Promise.all([add(), add(), add(), add(), add()]);
    const others = [await add('controller@ceph#rbd'), await add(poolOn('000197800999'))];
    const listed = (await stuckVolumes(clientsOf(current()), [current().array.serial])).map(({ volumeId }) => volumeId);
    expect(listed).toEqual(expect.arrayContaining(ours));
    expect(listed.filter((id) => others.includes(id))).toEqual([]);
  });

  test('the record of a stuck volume is dropped once its device is gone, but not that of one that was reset', async () => {
    const { cinder } = clientsOf(current());
    const [stuck, reset] = [await current().addVolume({ status: 'error_deleting' }), await current().addVolume()];
    for (const { device } of [stuck, reset]) current().array.erase(device);
    expect(await cinder.deleteVolume(stuck.volumeId, false)).toMatch(/Invalid volume/);
    await expect.poll(() => dropRecord(cinder, stuck.volumeId, true, acting)).toBe('dropped');
    expect(await dropRecord(cinder, reset.volumeId, true, acting)).toMatchObject({ held: { code: 'cinder-refused' } });
    expect(await cinder.volume(reset.volumeId)).toMatchObject({ status: 'available' });
  });
}
