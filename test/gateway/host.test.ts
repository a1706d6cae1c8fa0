// All that a compute host does, by real processes, with nothing but its own certificate.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { MANY_VOLUMES } from '../../src/contract/messages.ts';
import { examineTemporal } from '../../src/doctor/temporal.ts';
import { askHosts } from '../../src/work/fleet.ts';
import { submitDetach } from '../../src/work/work.ts';
import { operate } from '../support/compute-rig.ts';
import type { Served } from '../support/deployment.ts';
import { type HookHost, startHookHost } from '../support/nova-hook.ts';
import { detachOn, type GatewayRig, gatewayRig, type Holder } from './rig.ts';

const GONE = [undefined, 0];

let site: HookHost;
let rig: GatewayRig;
let host: Holder;
let worker: Served;
const gateways: Served[] = [];
let theirs: string;

async function serveGateway() {
  gateways.push(await site.deployment.serve(['gateway'], { waitFor: 'gateway is ready' }));
}

beforeAll(async () => {
  site = await startHookHost();
  const { deployment, services } = site;
  deployment.configure({ host: { sweep_interval: '300ms' } });
  rig = await gatewayRig(deployment);
  host = await rig.holder('compute-1');
  await Promise.all([services.worker.stop(), serveGateway()]);
  worker = await deployment.serve(['host'], { env: host.env });
  theirs = await submitDetach(deployment.client, detachOn('compute-10'));
});
afterAll(async () => {
  await rig.close();
  await site.close();
});

const complaints = () =>
  gateways.flatMap((gateway) => gateway.log().split('\n')).filter((line) => /"level":"(warn|error)"/.test(line));

test("Nova's detach runs as a workflow, and the sweep clears what a rescan brought back", async () => {
  const volume = await site.attach();
  expect(await site.detach('detach', volume)).toMatchObject({ verdict: 'clean' });
  expect(site.devices(volume)).toEqual(GONE);
  expect(await site.ended(volume)).toMatchObject([{ state: 'done', outcome: 'detached' }]);

  site.kernel.attach(volume.wwid, volume.addresses);
  site.kernel.unexport(volume.wwid);
  await expect.poll(() => site.devices(volume)).toEqual(GONE);
  expect(worker.log()).toContain('"by":"the sweep on compute-1 [from compute-1]"');
});

test("a repeat joins Nova's blocked detach, which outlasts a restart of the gateway", async () => {
  const volume = await site.attach();
  const opener = site.kernel.open(volume.device);
  for (const _ of [1, 2]) expect(await site.detach('delete', volume)).toMatchObject({ verdict: 'fail' });
  await expect.poll(() => site.workflowsOf(volume)).toHaveLength(1);
  const detach = operate(site.deployment, (await site.workflowsOf(volume))[0].workflowId);
  await detach.blocksOn('in-use');

  expect(await gateways[0].stop()).toBe(0);
  await serveGateway();
  site.kernel.close(opener);
  expect(await detach.endings()).toMatchObject([{ state: 'done' }]);
  expect(site.devices(volume)).toEqual(GONE);

  const owed = async () => (await site.deployment.json(['status', volume.instance], { env: host.env })).owed;
  await expect.poll(owed).toMatchObject([{ kind: 'operation', next: `openstack server delete ${volume.instance}` }]);
  await site.deployment.cli(['dismiss', volume.instance, '--reason', 'deleted by hand']);
  await expect.poll(owed).toEqual([]);
});

test('the commands detach, show, retry, cancel, resume and force', async () => {
  const volume = await site.attach();
  const { instance } = volume;
  site.kernel.open(volume.device);
  expect(await host.json('detach', instance, '--dry-run')).toMatchObject({
    exitCode: 0,
    volumes: [{ wwid: volume.wwid }],
  });
  const { workflows, ...blocked } = await host.json('detach', instance);
  expect(blocked).toMatchObject({ exitCode: 3, state: 'blocked' });
  const [{ workflowId }] = workflows;

  const { workflows: listed, exitCode } = await host.json('status');
  expect([exitCode, listed.filter(({ status }) => status === 'RUNNING')]).toMatchObject([
    0,
    [{ workflowId, state: 'blocked' }],
  ]);
  expect(listed.filter((work) => work.host !== 'compute-1')).toEqual([]);
  expect(await host.json('retry', instance)).toMatchObject({ exitCode: 0, workflows: [{ action: 'retried' }] });
  expect(await host.json('cancel', '--all')).toMatchObject({ workflows: [{ workflowId, action: 'cancelled' }] });
  expect(await host.json('retry', workflowId)).toMatchObject({ exitCode: 0, workflows: [{ action: 'resumed' }] });
  const detach = operate(site.deployment, workflowId);
  await detach.blocksOn('in-use');
  expect(site.devices(volume)[1]).toBe(2);

  expect(await host.json('force', volume.id, '--reason', 'the guest is gone')).toMatchObject({ exitCode: 0 });
  expect(await detach.endings()).toMatchObject([{ forced: { by: expect.stringMatching(/@.* \[from compute-1\]$/) } }]);
  expect(site.devices(volume)[1]).toBe(0);
  expect((await operate(site.deployment, theirs).work()).status).toBe('RUNNING');
});

test('many volumes share one watch, and go when they are let go', async () => {
  const instance = randomUUID();
  const volumes = await Promise.all(Array.from({ length: MANY_VOLUMES + 1 }, () => site.attach(instance)));
  const openers = volumes.map(({ device }) => site.kernel.open(device));
  const input = detachOn('compute-1', { instance, volumes: [] });
  const detach = operate(site.deployment, await submitDetach(host.client, input));
  await detach.blocksOn('in-use');
  for (const opener of openers) site.kernel.close(opener);
  await detach.endings();
  expect(volumes.map(site.devices)).toEqual(volumes.map(() => GONE));
  expect(await site.deployment.completedSteps(detach.workflowId)).toContain('watchMany');
});

test("a step that fails says why, and a controller's question is answered", async () => {
  const { deployment } = site;
  const detach = operate(deployment, await submitDetach(deployment.client, detachOn('compute-1', { ticket: '?' })));
  await detach.blocksOn('step-failed');
  expect(await detach.items()).toMatchObject([{ blocker: { message: expect.stringContaining('ticket') } }]);
  await detach.cancel();
  const answers = await askHosts(deployment.client, ['compute-1'], 'inventory', { by: 'a test' });
  expect(answers.get('compute-1')).toMatchObject({ worker: 'up' });
});

test('doctor finds both workers', async () => {
  const checks = await examineTemporal(host.settings, true);
  expect(checks.filter(({ state }) => state !== 'ok')).toEqual([]);
  expect(checks.map(({ check }) => check)).toEqual(expect.arrayContaining(['host certificate', 'host worker']));
});

test('the worker stops cleanly, and none of this was refused', async () => {
  expect(await worker.stop()).toBe(0);
  expect(complaints()).toEqual([]);
});

test("a command that is not a host's says so", async () => {
  const commands = [['rollback', randomUUID()], ['status', theirs], ['queue']];
  for (const result of await Promise.all(commands.map((command) => host.json(...command)))) {
    expect(result).toMatchObject({
      exitCode: 1,
      error: expect.stringMatching(/from host compute-1: .* on a controller/),
    });
  }
});

test("a worker with another host's certificate says so, and still detaches for Nova", async () => {
  const { env } = await rig.holder('compute-10');
  await site.deployment.serve(['host'], { env, waitFor: "A host's certificate must have its name in Nova" });
  const volume = await site.attach();
  expect(await site.detach('detach', volume)).toMatchObject({ verdict: 'clean' });
  expect(site.devices(volume)).toEqual(GONE);
});
