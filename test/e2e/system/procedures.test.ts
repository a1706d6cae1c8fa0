// docs/procedures.md, with each block taken from the page and given to a shell.
import { randomUUID } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deleteRequest } from '../../../src/contract/delete-request.ts';
import { hookSocketPath } from '../../../src/nova-hook/journal.ts';
import type { SimServer } from '../../../src/sim/openstack/state.ts';
import { listQueue } from '../../../src/work/array-queue.ts';
import { submit } from '../../../src/work/work.ts';
import { auditRig } from '../../audit/rig.ts';
import { type Disk, type SimulatedRig, startSimulatedRig } from '../../support/cloud-rig.ts';
import { ensurePackages } from '../../support/debian.ts';
import { callSocket } from '../../support/nova-hook.ts';
import { connectionInfo } from '../../support/world.ts';

const [, ...sections] = readFileSync('docs/procedures.md', 'utf8').split(/^## /m);
const unrun = new Map(
  sections.map((text) => [text.split('\n')[0], [...text.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block)]),
);
const disks = new Map<string, Disk>();
let rig: SimulatedRig;
let temporal: SimulatedRig['control'];

beforeAll(async () => {
  await ensurePackages(['jq']);
  rig = await startSimulatedRig();
  temporal = rig.deployment.temporal;
  rig.openstack.state.disconnect = async ({ operation: flow, volumeIds, ...request }) => {
    const volumes = volumeIds.map((volumeId) => {
      const { wwid, addresses } = disks.get(volumeId);
      return { volumeId, generation: 0, wwid, connectionInfo: connectionInfo(addresses) };
    });
    const message = { format: 1, op: 'detach', flow, ticket: randomUUID(), requestedAt: Date.now(), waitMs: 60_000 };
    const reply = await callSocket(hookSocketPath(rig.deployment.settings()), { ...message, ...request, volumes });
    if (reply.verdict !== 'clean') throw new Error(reply.message);
  };
});
afterAll(() => rig.close());

/** The test's name is the heading. `next` runs its next block. */
function procedure(heading: string, run: (next: (instance?: string) => Promise<string>) => Promise<void>) {
  test(heading, () =>
    run(async (instance = '') => {
      const variables = `INSTANCE=${instance} HOST=compute-1 ARRAY=${rig.array.serial}`;
      return (await auditRig(rig).shell(`${variables}\n${unrun.get(heading).shift()}`)).stdout;
    }),
  );
}

async function failedDelete() {
  const { state: nova } = rig.openstack;
  const instance = await rig.world.addServer('stopped', 'compute-1');
  const disk = await rig.addDisk(instance);
  disks.set(disk.volumeId, disk);
  const holder = rig.kernel.open(disk.map, { command: 'backup-agent' });
  const server = nova.servers.get(instance) as SimServer;
  await nova.runDelete(server);
  expect(server.situation).toBe('failed-delete');
  return { nova, instance, server, disk, holder };
}

/** A delete that Cinder has reported as done, of a clone that is still copying. */
async function queuedDelete() {
  const { array, deployment } = rig;
  const volumeId = randomUUID();
  const device = array.addClone(array.addVolume(), { volumeId, copy: true, readyInMs: Infinity });
  const terms = { format: 1, array: array.serial, cinderCheck: 'hook', origin: { by: 'a test' } } as const;
  await submit(deployment.client, deleteRequest({ ...terms, volumeId, device }), { name: 'cinderToldDone', input: 0 });
  await expect.poll(() => listQueue(deployment.client, { volumeId })).toMatchObject([{ state: 'waiting' }]);
  return { volumeId, device, untilErased: () => expect.poll(() => array.volumes.has(device)).toBe(false) };
}

const owedBy = (instance: string) => async () => (await rig.deployment.json(['status', instance])).owed;

procedure('An instance will not delete', async (next) => {
  const { nova, instance, server, holder } = await failedDelete();
  await expect.poll(async () => (await rig.deployment.cli(['status', instance])).stdout).toContain('backup-agent');
  expect(await next(instance)).toMatch(/Why: .*backup-agent/);
  nova.record(server, 'lock');
  await next(instance);
  await expect.poll(owedBy(instance)).toMatchObject([{ kind: 'operation' }]);
  await next(instance);
  await expect.poll(() => nova.servers.has(instance)).toBe(false);
  await rig.kernel.close(holder);
});

procedure('Draining a host', async (next) => {
  const wwid = '360000970000197800123533030464645';
  const addresses = [{ transport: 'iscsi', portal: '192.0.2.9:3260', iqn: 'iqn.2020-01.test:gone', lun: 1 }] as const;
  rig.kernel.attach(wwid, [...addresses]);
  rig.kernel.unexport(wwid);
  expect(await next()).toContain('Nothing is running or blocked');
  expect(await next()).toMatch(/^compute-1 .* up .* none$/m);
  expect(rig.kernel.disksOf(wwid)).toEqual([]);
});

procedure('Array maintenance', async (next) => {
  const { device, untilErased } = await queuedDelete();
  await next();
  const writes = rig.unisphere.writes.length;
  rig.array.finishLink(device);
  await expect.poll(() => listQueue(rig.deployment.client)).toMatchObject([{ blocker: { code: 'array-paused' } }]);
  expect(await next()).toMatch(/blocked.*array maintenance/s);
  expect(rig.unisphere.writes).toHaveLength(writes);
  await next();
  await untilErased();
});

procedure('Temporal is down', async (next) => {
  await temporal.kill();
  const { nova, instance, disk, holder } = await failedDelete();
  const stuck = nova.addVolume({ status: 'error_deleting' });
  const device = rig.array.addVolume({ volumeId: stuck });
  expect(await next(instance)).toMatch(/backup-agent.*quarantined/s);
  expect(rig.kernel.disksOf(disk.wwid)).toEqual([]);
  temporal = await rig.deployment.serve(['temporal']);
  await expect.poll(() => nova.servers.has(instance)).toBe(false);
  await next();
  expect([rig.array.volumes.has(device), nova.volumes.has(stuck)]).toEqual([false, false]);
  await rig.kernel.close(holder);
});

procedure("Temporal's database is lost", async (next) => {
  const [{ volumeId, device, untilErased }, { nova, instance, holder }] = [await queuedDelete(), await failedDelete()];
  const finishing = `WorkflowType = 'finishNovaOperation' AND UnmoorInstance = '${instance}'`;
  await expect.poll(async () => (await rig.deployment.client.workflow.count(finishing)).count).toBe(1);
  await Promise.all([temporal.kill(), rig.control.kill()]);
  rmSync(join(rig.deployment.settings().DEFAULT.state_dir, 'temporal'), { recursive: true });
  await rig.deployment.serve(['temporal']);
  await rig.deployment.serve(['control']);
  expect(await next()).toContain(`unknown-device: ${volumeId}`);
  await next();
  rig.array.finishLink(device);
  await untilErased();
  await rig.kernel.close(holder);
  await expect.poll(() => nova.servers.has(instance)).toBe(false);
});

// upgrade.test.ts has the step between these two.
procedure('An upgrade', async (next) => {
  const { volumeId } = await queuedDelete();
  expect(await next()).toContain(volumeId.slice(0, 8));
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(await next()).toMatch(new RegExp(`^compute-1 +up +up +${version} `, 'm'));
});

test('that was every block', () => {
  expect([...unrun.values()].flat()).toEqual([]);
});
