// What detachInstance makes of signals, resets and an instance that the host does not know.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, type TestContext, test } from 'vitest';
import { subjectOf } from '../../../src/contract/detach-request.ts';
import { volumeNames } from '../../../src/contract/report.ts';
import { installRuntime } from '../../../src/roles/worker.ts';
import { type SimulatedRig, startSimulatedRig } from '../../support/cloud-rig.ts';
import { computeHost, operate, silent } from '../../support/compute-rig.ts';
import { iscsi } from '../../support/plain-host.ts';
import { connectionInfo } from '../../support/world.ts';

let rig: SimulatedRig;
beforeAll(async () => {
  rig = await startSimulatedRig();
  installRuntime(silent);
});
afterAll(() => rig?.close());

const CONSENT = { reason: 'the guest is gone', by: 'alice' };
const containing = (words: string) => expect.stringContaining(words);

async function workingHost(context: TestContext) {
  const host = await computeHost(rig.deployment, context);
  host.work();
  return host;
}

describe.concurrent('force', () => {
  test('that is unclear about its volume cuts nothing off, and says why', async (context) => {
    const { expect } = context;
    const host = await workingHost(context);
    const [named, other] = [host.heldVolume(), host.heldVolume()];
    const detach = await host.start([named, other]);
    await detach.blocksOn('in-use');
    for (const [inputs, words] of [
      [[{ ...CONSENT, volumeId: named.volumeId }], 'unknown key "volumeId"'],
      [[{ ...CONSENT, volume: randomUUID() }], 'has no volume'],
      [[{ ...CONSENT, volume: named.volumeId.toUpperCase() }], `Write it as ${named.volumeId}`],
      [[{ ...CONSENT, volume: null }], 'has no volume "null"'],
      [[JSON.stringify({ ...CONSENT, volume: named.volumeId })], 'JSON inside a string'],
      [[CONSENT.reason, named.volumeId], 'more than one input'],
      [[{ volume: named.volumeId }], 'no reason'],
    ] as const) {
      await detach.handle.signal('force', ...inputs);
      await expect.poll(detach.notice, { timeout: 30_000 }).toContain(words);
    }
    expect((await detach.items()).filter(({ forced }) => forced)).toEqual([]);

    await detach.handle.signal('force', { ...CONSENT, volume: named.wwid, ticket: 'INC-7' });
    await expect.poll(named.paths).toBe(0);
    expect([await detach.notice(), other.paths()]).toEqual([undefined, 2]);
    await other.release();
    const [forced, unforced] = await detach.endings();
    expect([forced.forced, unforced.forced]).toEqual([CONSENT, undefined]);
    const { stdout } = await rig.deployment.cli(['status', detach.workflowId]);
    expect(stdout).toContain('forced by alice: the guest is gone');
  });

  test.for(['a signal', 'the request'])(
    'from %s is shown while pending, and ends with a reset',
    async (from, context) => {
      const host = await computeHost(rig.deployment, context);
      const volume = host.heldVolume();
      const detach = await host.start([volume], from === 'the request' ? { force: CONSENT } : {});
      await detach.blocksOn('no-worker');
      if (from === 'a signal') await detach.handle.signal('force', CONSENT);
      await context.expect.poll(detach.items).toMatchObject([{ state: 'blocked', forced: CONSENT }]);
      await detach.cancel();
      await detach.reset();
      host.work();
      await detach.blocksOn('in-use');
      context.expect([await detach.notice(), volume.paths()]).toEqual([containing('before the reset'), 2]);

      await detach.handle.signal('force', { ...CONSENT, by: 'bob' });
      context.expect(await detach.endings()).toMatchObject([{ state: 'done', forced: { by: 'bob' } }]);
      context.expect(volume.paths()).toBe(0);
    },
  );

  test('ends with a reset to a point after it, too', async (context) => {
    const host = await computeHost(rig.deployment, context);
    const volume = host.heldVolume();
    const detach = await host.start([volume]);
    await detach.blocksOn('no-worker');
    await detach.handle.signal('force', CONSENT);
    await context.expect.poll(detach.items).toMatchObject([{ forced: CONSENT }]);
    await detach.handle.signal('retry');
    await context.expect.poll(async () => (await detach.work()).deciding).toBe(false);
    await detach.reset(-1);
    host.work();
    await detach.blocksOn('in-use');
    context.expect([await detach.notice(), volume.paths()]).toEqual([containing('before the reset'), 2]);
  });

  test('does not come back with unmoor retry of a cancelled detach', async (context) => {
    const host = await computeHost(rig.deployment, context);
    const volume = host.heldVolume();
    const detach = await host.start([volume], { force: CONSENT });
    await detach.blocksOn('no-worker');
    await detach.cancel();
    context.expect(await rig.deployment.json(['retry', detach.workflowId])).toMatchObject({ exitCode: 0 });
    host.work();
    await detach.blocksOn('in-use');
    context.expect(volume.paths()).toBe(2);
  });

  test("is named in a delete's result", async ({ expect }) => {
    const { array, world, deployment } = rig;
    const id = randomUUID();
    const device = array.addClone(array.addVolume(), { volumeId: id, copy: true, readyInMs: Infinity });
    await world.addVolume({ id, device, status: 'error_deleting' });
    const deletion = operate(deployment, (await deployment.json(['delete', id, '--no-wait'])).workflows[0].workflowId);
    await expect.poll(deletion.items).toMatchObject([{ state: 'waiting' }]);
    await deletion.handle.signal('force', CONSENT);
    expect(await deletion.endings()).toMatchObject([{ outcome: 'deleted', forced: CONSENT }]);
  });
});

describe.concurrent('waiting', () => {
  test('a retry that lands during an attempt ends the wait after it', async (context) => {
    const host = await computeHost(rig.deployment, context);
    const volume = host.heldVolume();
    const detach = await host.start([volume]);
    let attempts = 0;
    host.work((real) => ({
      async flush(job) {
        const answers = await real.flush(job);
        if (attempts++ > 0) return answers;
        await volume.release();
        await detach.handle.signal('retry');
        return answers;
      },
    }));
    context.expect(await detach.endings()).toMatchObject([{ outcome: 'detached' }]);
    context.expect(await rig.deployment.completedSteps(detach.workflowId)).not.toContain('watch');
  });

  test('a watch that fails is reported, and the volume is still detached', async (context) => {
    const host = await computeHost(rig.deployment, context);
    host.work(() => ({ watch: () => Promise.reject(new Error('too many open files')) }));
    const volume = host.heldVolume();
    const detach = await host.start([volume]);
    const message = expect.stringMatching(/is open in .*watch failed: too many open files/);
    await context.expect.poll(detach.items).toMatchObject([{ blocker: { code: 'in-use', message } }]);
    await volume.release();
    context.expect(await detach.endings()).toMatchObject([{ outcome: 'detached' }]);
  });

  test('volumes that share a watch each go as soon as they are free, or forced', async (context) => {
    const host = await workingHost(context);
    const volumes = Array.from({ length: 20 }, host.heldVolume);
    const [freed, forced, ...rest] = volumes;
    const detach = await host.start(volumes);
    await detach.blocksOn('in-use');
    await freed.release();
    await context.expect.poll(freed.paths).toBe(0);
    await detach.handle.signal('force', { ...CONSENT, volume: forced.volumeId });
    await context.expect.poll(forced.paths).toBe(0);
    context.expect(rest.filter(({ paths }) => paths() !== 2)).toEqual([]);
    for (const { release } of rest) await release();
    context.expect(await detach.endings()).toMatchObject(volumes.map(() => ({ state: 'done' })));
    context.expect(host.kernel.disks.size).toBe(0);
    context.expect(await rig.deployment.completedSteps(detach.workflowId)).toContain('watchMany');
  });
});

describe.concurrent('unmoor detach INSTANCE', () => {
  const detach = (instance: string, host: string, ...flags: string[]) =>
    rig.deployment.json(['detach', instance, '--host', host, '--wait', '100', ...flags]);

  test("finds through Cinder's attachments on that host what no record or domain names", async (context) => {
    const host = await workingHost(context);
    const [own, bystander] = [host.volume(), host.volume()];
    const instance = await rig.world.addServer('failed-delete', host.name);
    for (const [{ addresses }, on] of [
      [own, host.name],
      [bystander, 'compute-9'],
    ] as const) {
      const { volumeId } = await rig.world.addVolume();
      const connected = { status: 'attached', host: on, connectionInfo: connectionInfo(addresses) } as const;
      await rig.world.attach({ instance, volumeId, ...connected });
    }
    context.expect(await detach(instance, host.name, '--dry-run')).toMatchObject({ volumes: [{ wwid: own.wwid }] });
    context.expect(await detach(instance, host.name)).toMatchObject({ exitCode: 0, items: [{ outcome: 'detached' }] });
    context.expect([own.paths(), bystander.paths()]).toEqual([0, 2]);
  });

  test('says that its volumes are unknown while the host has one with no owner', async (context) => {
    const host = await workingHost(context);
    const volume = host.volume();
    const blocker = { code: 'volumes-unknown', message: containing(volume.wwid) };
    context.expect(await detach(randomUUID(), host.name)).toMatchObject({ exitCode: 4, items: [{ blocker }] });
    context.expect(await detach(randomUUID(), host.name, '--dry-run')).toMatchObject({ exitCode: 4 });
    await host.connect(volume.volumeId, volume.wwid, randomUUID());
    context.expect(await detach(randomUUID(), host.name)).toMatchObject({ items: [{ outcome: 'already-gone' }] });
    context.expect(volume.paths()).toBe(2);
  });

  test("joins its open detach while the host's worker is down", async (context) => {
    const host = await computeHost(rig.deployment, context);
    const [volume, instance] = [host.heldVolume(), randomUUID()];
    await host.connect(volume.volumeId, volume.wwid, instance);
    const worker = await host.serve();
    const open = await host.start([], { instance });
    await open.blocksOn('in-use');
    await worker.kill();
    context.expect(await detach(instance, host.name, '--wait', '1')).toMatchObject({
      exitCode: 3,
      workflows: [{ workflowId: open.workflowId }],
      stderr: containing('cannot look for volumes attached since'),
    });
  });
});

describe.concurrent('a request from a newer version', () => {
  test('is carried out despite unknown fields', async (context) => {
    const host = await workingHost(context);
    const volume = host.volume();
    const detach = await host.start([volume], { priority: 1, origin: { by: 'a test', region: 'one' } });
    context.expect([await detach.endings(), volume.paths()]).toMatchObject([[{ outcome: 'detached' }], 0]);
  });

  test('removes nothing if its format is higher', async (context) => {
    const host = await workingHost(context);
    const volume = host.volume();
    const detach = await host.start([volume], { format: 2 });
    await context.expect(detach.endings()).rejects.toMatchObject({ cause: { message: containing('format 2') } });
    context.expect(volume.paths()).toBe(2);
  });
});

test('the names of volumes known only by address fit in a search attribute', () => {
  const subjects = Array.from({ length: 100 }, (_, lun) => subjectOf({ addresses: iscsi(lun) }));
  const names = volumeNames(subjects.map((subject) => ({ subject, state: 'running', step: 'inspect' })));
  expect(names).toEqual(subjects.slice(0, names.length));
  expect(JSON.stringify(names).length).toBeGreaterThan(1500);
  expect(JSON.stringify(names).length).toBeLessThan(2000);
});
