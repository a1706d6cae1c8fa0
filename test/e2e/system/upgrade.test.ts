// The documented upgrade from the released version, with work open: the hosts first, then the control workers.
import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { controlWorkers } from '../../../src/work/fleet.ts';
import { installReleased } from '../../compat/released/package.ts';
import { DELETED, DETACHED, KEPT, type SimulatedRig, startSimulatedRig, UNTOUCHED } from '../../support/cloud-rig.ts';
import { operate } from '../../support/compute-rig.ts';

let rig: SimulatedRig;
let released: string;
beforeAll(async () => {
  rig = await startSimulatedRig();
  const { dir, settings } = rig.deployment;
  await Promise.all([rig.control.stop(), rig.host.stop()]);
  rmSync(join(settings().DEFAULT.state_dir, 'host'), { recursive: true });
  released = await installReleased('0.1.0', join(dir, 'released'));
});
afterAll(() => rig?.close());

const runReleased = (...args: string[]) =>
  execa(process.execPath, [released, ...args], { env: rig.deployment.env, extendEnv: false, reject: false });

/** Gives a function that stops it. */
async function serveReleased(role: string, ...flags: string[]) {
  const worker = runReleased('serve', role, ...flags);
  onTestFinished(() => void worker.kill('SIGKILL'));
  let log = '';
  worker.stderr.on('data', (chunk) => {
    log += chunk;
  });
  await expect.poll(() => log).toContain('worker is ready');
  return async () => {
    worker.kill();
    await worker;
  };
}

async function startReleased(...args: string[]) {
  const { stdout } = await runReleased(...args, '--no-wait', '--json');
  return operate(rig.deployment, JSON.parse(stdout).workflows[0].workflowId);
}

/** A failed delete whose volume is still open, and the work that `command` starts on it. */
async function blocked(command: 'detach' | 'rollback', options?: Parameters<SimulatedRig['addDisk']>[1]) {
  const instance = await rig.world.addServer('failed-delete', 'compute-1');
  const disk = await rig.addDisk(instance, options);
  const opener = rig.kernel.open(disk.map);
  const work = await startReleased(command, instance, ...(command === 'detach' ? ['--wwid', disk.wwid] : []));
  await work.blocksOn('in-use');
  return { ...work, instance, disk, release: () => rig.kernel.close(opener), state: () => rig.stateOf(disk) };
}

/** A stuck volume whose delete waits for its copy. */
async function waitingDelete() {
  const { array, world } = rig;
  const id = randomUUID();
  const device = array.addClone(array.addVolume(), { volumeId: id, copy: true, readyInMs: Infinity });
  await world.addVolume({ id, device, status: 'error_deleting' });
  const work = await startReleased('delete', id);
  await expect.poll(work.items).toMatchObject([{ state: 'waiting' }]);
  return { ...work, id, device, state: () => rig.stateOf({ volumeId: id, device, wwid: '' }) };
}

test('a detach, a delete and a rollback that the released version began all finish rightly', async () => {
  const { array, deployment, openstack } = rig;
  const [stopControl, stopHost] = await Promise.all([serveReleased('control'), serveReleased('host')]);
  const [early, late, forced, rollback, unmarked, deletion, reset] = await Promise.all([
    blocked('detach'),
    blocked('detach'),
    blocked('detach'),
    blocked('rollback', { clone: true }),
    blocked('rollback'),
    waitingDelete(),
    waitingDelete(),
  ]);

  await stopHost();
  await deployment.serve(['host']);
  await early.release();
  expect([await early.endings(), await early.state()]).toMatchObject([[{ outcome: 'detached' }], DETACHED]);
  expect(await deployment.json(['detach', early.instance, '--dry-run'])).toMatchObject({ exitCode: 0 });
  const fresh = await rig.addDisk(early.instance);
  expect(await deployment.json(['detach', '--wwid', fresh.wwid, '--wait', '100'])).toMatchObject({ exitCode: 0 });
  expect(await rig.stateOf(fresh)).toEqual(DETACHED);
  await rollback.release();
  await expect.poll(rollback.items).toMatchObject([{ blocker: { code: 'link-unfinished' } }]);

  await stopControl();
  await deployment.serve(['control']);
  expect([await late.state(), await forced.state()]).toEqual([UNTOUCHED, UNTOUCHED]);
  openstack.state.servers.get(unmarked.instance).mappings.get(unmarked.disk.volumeId).deleteOnTermination = false;
  openstack.state.volumes.get(reset.id).status = 'available';
  for (const { release } of [late, unmarked]) await release();
  for (const device of [rollback.disk.device, deletion.device, reset.device]) array.finishLink(device);
  await forced.handle.signal('force', { reason: 'the guest is gone', by: 'alice' });
  await forced.endings();
  await forced.release();

  for (const [work, ending, state] of [
    [late, { outcome: 'detached' }, DETACHED],
    [forced, { state: 'done', forced: { by: 'alice' } }, DETACHED],
    [rollback, { outcome: 'deleted' }, DELETED],
    [unmarked, { outcome: 'kept' }, KEPT],
    [deletion, { outcome: 'deleted' }, DELETED],
    [reset, { state: 'refused' }, KEPT],
  ] as const) {
    expect([await work.endings(), await work.state()], work.workflowId).toMatchObject([[ending], state]);
  }
});

test('a host that has not been upgraded is listed as old', async () => {
  const name = 'not-upgraded';
  rig.deployment.configure({ DEFAULT: { state_dir: join(rig.deployment.dir, name) } });
  const [control] = await Promise.all([rig.deployment.serve(['control']), serveReleased('host', '--host', name)]);
  onTestFinished(control.kill);
  expect(await rig.deployment.json(['hosts', name])).toMatchObject({
    exitCode: 0,
    hosts: [{ host: name, worker: 'old', version: '0.1' }],
  });
});

test('an audit says so if the control worker has not been upgraded', async () => {
  // Temporal tells the latest worker of a machine only to the second.
  await sleep(1100);
  await serveReleased('control');
  await expect.poll(() => controlWorkers(rig.deployment.client)).toMatchObject([{ version: null }]);
  expect(await rig.deployment.json(['audit'])).toMatchObject({ exitCode: 1, error: expect.stringContaining('0.1') });
});
