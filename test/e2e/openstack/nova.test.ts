// Debian's Nova, with the hook loaded by Nova's own loader, on the lab guest's real devices.
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { eventually } from '../../host/scenarios/volumes.ts';
import { type Deployment, deploy } from '../../support/deployment.ts';
import { RELEASE } from '../../support/release.ts';
import { type Guest, startGuest } from '../lab/guest.ts';
import { type Cloud, startCloud } from './nova/cloud.ts';
import { cinderVolume, startCompute } from './nova/compute.ts';
import { flowCases } from './nova/flows.ts';
import { volumeCases } from './nova/volumes.ts';

vi.setConfig({ maxConcurrency: 3 });

let cloud: Cloud;
let guest: Guest;
let deployment: Deployment;
beforeAll(async () => {
  deployment = await deploy();
  guest = await startGuest();
  cloud = await startCloud(guest, deployment);
});
afterAll(async () => {
  await guest?.close();
  await deployment?.close();
});

const logged = (pattern: string) => eventually(() => expect(cloud.nova.log()).toMatch(new RegExp(pattern)));

afterEach(({ task }) => {
  if (task.result?.state === 'fail')
    console.error(cloud.nova.log().slice(-6000), cloud.services.worker.log().slice(-3000));
});

test("Nova's loader loads the hook, which names a Nova that it does not fit", async () => {
  expect(cloud.nova.driver).toBe('UnmoorDriver');
  await expect(cloud.nova.run('load_changed_nova')).rejects.toThrow(
    new RegExp(`does not fit Nova ${RELEASE === 'Zed' ? 26 : 31}\\.[\\d.]+: LibvirtDriver._cleanup`),
  );
});

flowCases(() => cloud);
volumeCases(() => cloud);

test('a Fibre Channel volume is recorded, survives a reboot and is detached', async () => {
  const { nova, rig, volume, record, expectWhole, expectGone } = cloud;
  const [server, disk] = [nova.server(), await volume(await rig.fcTarget())];
  await server.run('boot', { volumes: [cinderVolume(disk)] });
  await server.run('reboot');
  expect(await record(disk)).toMatchObject({ wwid: disk.wwid, generation: 2 });
  await expectWhole(disk);
  await server.run('delete');
  await expectGone(disk);
});

test('a Fibre Channel attach whose connect fails after the scan leaves nothing on the host', async () => {
  const { nova, rig, boot, volume, expectGone, ended } = cloud;
  const [{ server }, disk] = [await boot(), await volume(await rig.fcTarget())];
  await expect(server.run('attach', { volume: cinderVolume(disk), connect_fails: true })).rejects.toThrow(
    'no good map',
  );
  expect(await ended(server)).toMatchObject([{ outcome: 'detached', wwid: disk.wwid }]);
  await expectGone(disk);
  expect(nova.hasUnmapped(disk)).toBe(true);
});

// These change what the whole host is running, so they take turns.
describe('with parts of unmoor down or switched off', () => {
  test('observe mode logs the plan, keeps the record and leaves the work to os-brick', async () => {
    const { boot, record, expectGone, workflowsOf } = cloud;
    const { server, disk } = await boot();
    await guest.sh('touch /var/lib/unmoor/observe');
    await server.run('delete');
    await guest.sh('rm /var/lib/unmoor/observe');

    await expectGone(disk);
    await logged(`observing delete of instance ${server.id}: ${disk.id}.*(\\n  .*)*\\n  would remove`);
    expect(await record(disk)).toMatchObject({ wwid: disk.wwid, state: 'detached', instances: {} });
    expect(await workflowsOf(server)).toEqual([]);
  });

  test('with no host worker, guests start, a delete fails, and it and a clean-up wait on disk', async () => {
    const { nova, boot, record, services, expectWhole, untilGone } = cloud;
    await services.worker.kill();
    await nova.reconfigure('worker_wait = 0.5');
    const [kept, deleted, moved] = await Promise.all([boot(), boot(), boot()]);

    await kept.server.run('reboot');
    expect(await record(kept.disk)).toMatchObject({ wwid: kept.disk.wwid, generation: 2 });
    await expect(deleted.server.run('delete')).rejects.toThrow(/DetachFailed: no unmoor worker answers/);
    expect(nova.hasUnmapped(deleted.disk)).toBe(false);
    await moved.server.run('migrate_away');
    await logged(`ERROR.*migration of instance ${moved.server.id}.*left for the worker`);

    await nova.reconfigure('');
    services.worker = await guest.serveHost();
    await untilGone(moved.disk);
    await untilGone(deleted.disk);
    expect(await cloud.ended(kept.server)).toMatchObject([{ state: 'superseded' }]);
    await expectWhole(kept.disk);
  });

  test('with no control worker, the host worker detaches directly and unmoor status shows it', async () => {
    const { boot, services, expectGone } = cloud;
    const { server, disk } = await boot();
    await services.control.kill();
    await server.run('delete');
    await expectGone(disk);
    expect((await guest.spawn('unmoor status', { input: '' })).stdout).toMatch(new RegExp(`${disk.id}`));
    services.control = await deployment.serve(['control']);
  });

  test('backing out withdraws a blocked detach before stock Nova can reconnect its disk', async () => {
    const { nova, boot, hold, ended, expectWhole } = cloud;
    const { server, disk } = await boot();
    const holder = await hold(disk);
    await expect(server.run('delete')).rejects.toThrow('DetachFailed');

    await nova.close();
    const stock = await startCompute(guest, 'libvirt.LibvirtDriver');
    expect(stock.driver).toBe('LibvirtDriver');
    await stock.run('boot', { instance: server.id, volumes: [cinderVolume(disk)] });
    await stock.run('stop', { instance: server.id });
    await stock.close();
    await holder.release();

    expect(await ended(server)).toMatchObject([{ state: 'superseded' }]);
    await expectWhole(disk);
  });
});
