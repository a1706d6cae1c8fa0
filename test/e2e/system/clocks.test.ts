// Whether a connect came before or after a request is decided rightly with every machine's clock ten minutes off.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import { installRuntime } from '../../../src/roles/worker.ts';
import { type SimulatedRig, startSimulatedRig } from '../../support/cloud-rig.ts';
import { computeHost, operate, silent, skewedBy } from '../../support/compute-rig.ts';
import { connectionInfo } from '../../support/world.ts';

let rig: SimulatedRig;
beforeAll(async () => {
  rig = await startSimulatedRig();
  installRuntime(silent);
});
afterAll(() => rig?.close());

const TEN_MINUTES = 600_000;
/** Longer than the host can be wrong about Temporal's clock, even on a busy machine. */
const WELL_BEFORE_MS = 30_000;

/** A host whose clock is `skew` ahead of Temporal's, and an operator's machine that is as far behind. */
async function skewedSite(skew: number, context: TestContext) {
  const host = await computeHost(rig.deployment, context);
  await rig.world.addHost(host.name);

  async function connect({ volumeId, wwid }, instance: string, agoMs = 0) {
    await host.connect(volumeId, wwid, instance);
    const record = host.host.records.byVolume(volumeId);
    await host.host.records.save({ ...record, connectedAt: Date.now() + skew - agoMs });
  }

  /** A failed delete with one volume, and the work that `command` starts on it while the host has no worker. */
  async function request(command: 'detach' | 'rollback') {
    const instance = await rig.world.addServer('failed-delete', host.name);
    const volume = { ...host.volume(), ...(await rig.world.addVolume()) };
    const connected = {
      status: 'attached',
      host: host.name,
      connectionInfo: connectionInfo(volume.addresses),
    } as const;
    await rig.world.attach({ instance, volumeId: volume.volumeId, ...connected });
    await connect(volume, instance, WELL_BEFORE_MS);
    const args = [command, instance, '--no-wait', ...(command === 'detach' ? ['--host', host.name] : [])];
    const { workflows } = await rig.deployment.json(args, { env: skewedBy(-skew) });
    const work = operate(rig.deployment, workflows[0].workflowId);
    await work.blocksOn('no-worker');
    return { ...work, ...volume, reconnect: () => connect(volume, instance) };
  }

  return { ...host, connect, request, serve: () => host.serve(skewedBy(skew)) };
}

describe.concurrent.for([
  ['ahead', TEN_MINUTES],
  ['behind', -TEN_MINUTES],
] as const)("the host's clock is %s", ([, skew]) => {
  test('what was connected before the request goes, and what was connected since stays', async (context) => {
    const { expect } = context;
    const site = await skewedSite(skew, context);
    const commands = ['detach', 'rollback', 'detach', 'detach', 'detach', 'rollback', 'rollback'] as const;
    const [detach, rollback, ...overtaken] = await Promise.all(commands.map(site.request));
    const [, reset, resumed, , resumedRollback] = overtaken;
    for (const stopped of [reset, resumed, resumedRollback]) await stopped.cancel();
    for (const work of overtaken) await work.reconnect();
    await reset.reset();
    for (const { workflowId } of [resumed, resumedRollback]) {
      expect(await rig.deployment.json(['retry', workflowId], { env: skewedBy(-skew) })).toMatchObject({ exitCode: 0 });
    }
    await site.serve();

    for (const work of overtaken) {
      expect(await work.endings(), work.workflowId).toMatchObject([{ state: 'superseded' }]);
      expect(work.paths()).toBe(2);
    }
    expect(await detach.endings()).toMatchObject([{ outcome: 'detached' }]);
    expect(await rollback.endings()).toMatchObject([{ outcome: 'kept' }]);
    expect([detach.paths(), rollback.paths()]).toEqual([0, 0]);
  });

  test('a search that keeps failing continues as new, with its summary and its time', async (context) => {
    const { expect } = context;
    const site = await skewedSite(skew, context);
    const [volume, instance] = [site.volume(), randomUUID()];
    const failing = site.work(() => ({ findVolumes: () => Promise.reject(new Error('sysfs is unreadable')) }));
    const detach = await site.start([], { instance, acceptedAt: 'start', requestedAt: Date.now() - skew });
    await detach.blocksOn('step-failed');
    await site.connect(volume, instance);
    await detach.fillHistory(1000);
    await detach.cancel();
    await rig.deployment.json(['retry', detach.workflowId]);
    expect(await (await detach.handle.describe()).staticSummary()).toContain(instance);
    await failing.stop();
    await site.serve();
    expect([await detach.endings(), volume.paths()]).toMatchObject([[{ state: 'superseded' }], 2]);
  });
});
