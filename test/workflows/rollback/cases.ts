// The rollback and the rescue as operators run them, against the simulated cloud and the real one alike.
import { test } from 'vitest';
import { DELETED, KEPT, type Rig, UNTOUCHED } from '../../support/cloud-rig.ts';
import { CHAP_SECRET } from '../../support/world.ts';

/** The real driver sleeps for seconds inside its locks. */
const SLOWLY = { timeout: 240_000 };

export function failedBuildCase(current: () => Rig) {
  test.concurrent('a failed build is rolled back, and only its delete-on-termination volume is deleted', async ({
    expect,
  }) => {
    const { world, deployment, addDisk, stateOf, control } = current();
    const instance = await world.addServer('failed-build');
    const root = await addDisk(instance, { status: 'attaching' });
    const data = await addDisk(instance, { deleteOnTermination: false });
    const itemOf = (result: { items: { subject: string }[] }, { volumeId }: typeof root) =>
      result.items.find(({ subject }) => subject === volumeId);

    const plan = await deployment.json(['rollback', instance, '--dry-run']);
    expect(plan).toMatchObject({ exitCode: 0, instance: 'never-launched' });
    expect(itemOf(plan, root)).toMatchObject({
      outcome: 'would-delete',
      message: expect.stringContaining('detach on compute-1'),
    });
    expect(itemOf(plan, data)).toMatchObject({ outcome: 'would-keep' });
    expect(await stateOf(data)).toEqual(UNTOUCHED);

    const result = await deployment.json(['rollback', ` ${instance.toUpperCase()}`, '--wait', '240']);
    expect([itemOf(result, root), itemOf(result, data)]).toMatchObject([{ outcome: 'deleted' }, { outcome: 'kept' }]);
    expect(result.exitCode).toBe(0);
    expect([await stateOf(root), await stateOf(data)]).toEqual([DELETED, KEPT]);

    const { events } = await deployment.client.workflow.getHandle(`rollback:${instance}`).fetchHistory();
    const results = `${events?.map((event) => event.activityTaskCompletedEventAttributes?.result?.payloads?.[0]?.data)}`;
    expect(results).toContain(root.addresses[0].iqn);
    expect(results + control.log()).not.toMatch(new RegExp(`${CHAP_SECRET}|Keystone#1`));
    expect(control.log()).toMatch(new RegExp(`"audit":true.*"action":"delete attachment".*${root.attachmentId}`));
  });
}

export function rollbackCases(current: () => Rig) {
  test.concurrent('a healthy instance is refused, running or shut off', async ({ expect }) => {
    const { world, deployment, addDisk, stateOf } = current();
    for (const [situation, ...flags] of [['active'], ['stopped'], ['active', '--dry-run']] as const) {
      const instance = await world.addServer(situation, 'compute-1');
      const disk = await addDisk(instance);
      const result = await deployment.json(['rollback', instance, '--wait', '240', ...flags]);
      expect(result).toMatchObject({
        exitCode: 4,
        items: [{ subject: instance, blocker: { code: 'instance-alive' } }],
      });
      expect(await stateOf(disk)).toEqual(UNTOUCHED);
    }
  });

  test.concurrent('the volume of an instance that Nova has forgotten is detached and kept', async ({ expect }) => {
    const { world, addDisk, stateOf, rollBack } = current();
    const instance = await world.addServer('failed-delete', 'compute-1');
    const disk = await addDisk(instance);
    await world.deleteServer(instance);
    expect(await (await rollBack(instance)).endings()).toMatchObject([{ outcome: 'kept' }]);
    expect(await stateOf(disk)).toEqual(KEPT);
    expect(await (await rollBack(instance)).endings()).toMatchObject([{ outcome: 'already-gone' }]);
  });

  test.concurrent('the rollback of a failed delete waits for its clone to finish copying', async ({ expect }) => {
    const { world, array, addDisk, stateOf, rollBack } = current();
    const instance = await world.addServer('failed-delete', 'compute-1');
    const disk = await addDisk(instance, { clone: true });
    const rollback = await rollBack(instance);
    await expect.poll(rollback.heldAt, SLOWLY).toBe('delete: link-unfinished');
    expect(await stateOf(disk)).toMatchObject({ host: 'clean', array: 'unmapped' });
    array.finishLink(disk.device);
    expect(await rollback.endings()).toMatchObject([{ outcome: 'deleted' }]);
    expect(await stateOf(disk)).toEqual(DELETED);
  });

  test.concurrent('unmoor delete refuses a volume that Cinder offers', async ({ expect }) => {
    const { world, deployment, array } = current();
    const { volumeId, device } = await world.addVolume();
    const result = await deployment.json(['delete', volumeId, '--wait', '240']);
    expect(result).toMatchObject({ exitCode: 4, items: [{ blocker: { code: 'cinder-offers-volume' } }] });
    expect(array.groupsOf(device)).toHaveLength(1);
  });
}

/** It takes every stuck volume, so it runs alone. */
export function rescueCase(current: () => Rig, count: number) {
  test(`unmoor delete --stuck rescues ${count} volumes, and leaves no record of them`, async ({ expect }) => {
    const { world, array, deployment, stateOf } = current();
    const stuck = await Promise.all(Array.from({ length: count }, () => world.addVolume({ status: 'error_deleting' })));
    const healthy = await world.addVolume();
    array.link(array.addSnapshot(healthy.device), stuck[0].device);
    array.erase(stuck[1].device);
    const result = await deployment.json(['delete', '--stuck', '--wait', '280']);
    expect(result).toMatchObject({ exitCode: 0, items: { length: count } });
    expect(result.items.filter(({ outcome }: { outcome: string }) => outcome === 'deleted')).toHaveLength(count - 1);
    for (const volume of stuck) expect(await stateOf({ ...volume, wwid: '' })).toEqual(DELETED);
    expect(await stateOf({ ...healthy, wwid: '' })).toEqual(KEPT);
  });
}
