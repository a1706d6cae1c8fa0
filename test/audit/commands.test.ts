// `unmoor audit` and `unmoor repair`, through Temporal and the workers.
import { randomUUID } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { deleteRequest } from '../../src/contract/delete-request.ts';
import { poolOn } from '../../src/sim/openstack/state.ts';
import { startUnisphere } from '../../src/sim/unisphere/server.ts';
import { servedArrays } from '../../src/work/array-directory.ts';
import { listQueue } from '../../src/work/array-queue.ts';
import { submit } from '../../src/work/work.ts';
import { type SimulatedRig, startSimulatedRig } from '../support/cloud-rig.ts';
import { clientsOf } from '../support/world.ts';
import { everyKindCase } from './cases.ts';
import { auditRig, HOUR } from './rig.ts';

let rig: SimulatedRig;
let site: ReturnType<typeof auditRig>;
beforeAll(async () => {
  rig = await startSimulatedRig();
  site = auditRig(rig);
});
afterAll(() => rig.close());

// The real client runs the same commands in test:openstack.
everyKindCase(
  () => rig,
  async () => {
    const file = join(rig.deployment.dir, 'openstack-args');
    writeFileSync(file, '');
    async function after() {
      const args = readFileSync(file, 'utf8');
      writeFileSync(file, '');
      const [, attachment] = /volume attachment delete (\S+)$/m.exec(args) ?? [];
      const [, instance] = /^server reboot --hard (\S+)$/m.exec(args) ?? [];
      if (attachment) await clientsOf(rig.world, 'admin').cinder.deleteAttachment(attachment);
      if (instance) rig.openstack.state.servers.get(instance).actions = ['reboot', 'create'];
    }
    return { script: `echo "$@" > ${file}`, after };
  },
);

describe('a repair', () => {
  const repair = (kind: string, volumeId: string, ...flags: string[]) =>
    rig.deployment.json(['repair', kind, volumeId, ...flags]);
  const unmap = ({ volumeId, device }, ...flags: string[]) =>
    repair('stale-export', volumeId, '--array', rig.array.serial, '--device', device, '--host', 'compute-1', ...flags);
  const refusedAs = (code: string) => ({ exitCode: 4, items: [{ blocker: { code } }] });
  async function exported(host = 'compute-1') {
    const volume = await rig.world.addVolume();
    rig.array.mask(volume.device, host);
    return volume;
  }

  test.concurrent('unmaps no volume that the host still has', async ({ expect }) => {
    const volume = await exported();
    site.connect(volume.device);
    expect(await unmap(volume)).toMatchObject(refusedAs('host-has-volume'));
    expect(rig.array.isMasked(volume.device)).toBe(true);
  });

  test.concurrent('unmaps no volume that gets an attachment just before the write', async ({ expect }) => {
    const volume = await exported();
    // Each check reads the device twice. The plan's and the first of the unmap pass, and the gate's is next.
    let reads = 0;
    rig.unisphere.intercept(new RegExp(`^GET .*/volume/${volume.device}$`), (_, proceed) => {
      const reserved = { instance: randomUUID(), volumeId: volume.volumeId, status: 'attached' } as const;
      if (++reads === 5) rig.openstack.state.attach(reserved);
      return proceed();
    });
    expect(await unmap(volume)).toMatchObject(refusedAs('volume-attached'));
    expect([reads >= 5, rig.array.isMasked(volume.device)]).toEqual([true, true]);
  });

  test.concurrent("unmaps nothing from another host, from a silent one, or of another cloud's", async ({ expect }) => {
    const [elsewhere, unknown] = [await exported('compute-2'), await exported()];
    rig.openstack.state.volumes.delete(unknown.volumeId);
    const answers = await Promise.all([unmap(elsewhere), unmap(elsewhere, '--host', 'compute-2'), unmap(unknown)]);
    expect(answers).toMatchObject(['host-unconfirmed', 'host-unconfirmed', 'cinder-other-cloud'].map(refusedAs));
    expect(await unmap(unknown, '--skip-cinder-check', '--dry-run')).toMatchObject({
      items: [{ outcome: 'would-unmap' }],
    });
    expect([elsewhere, unknown].map(({ device }) => rig.array.isMasked(device))).toEqual([true, true]);
  });

  test.concurrent('leaves a volume that has changed since the audit', async ({ expect }) => {
    const [moved, whole] = [await rig.world.addVolume(), await rig.world.addVolume()];
    await rig.world.setStatus(moved.volumeId, 'extending', Date.now());
    const answers = await Promise.all([
      repair('stuck-volume', moved.volumeId, '--as-of', new Date(Date.now() - 2 * HOUR).toISOString()),
      repair('missing-device', whole.volumeId, '--array', rig.array.serial),
    ]);
    expect(answers).toMatchObject([refusedAs('finding-outdated'), refusedAs('finding-outdated')]);
    const statuses = [moved, whole].map(({ volumeId }) => rig.openstack.state.volumes.get(volumeId)?.status);
    expect(statuses).toEqual(['extending', 'available']);
  });

  test.concurrent.for([
    [['repair', 'unknown-device', randomUUID()], 'KIND must be one of'],
    [['repair', 'stale-export', randomUUID(), '--array', '000197800123', '--device', '12A'], 'needs --host'],
    [['repair', 'stuck-volume', randomUUID(), '--as-of', 'yesterday'], '--as-of: must be a time'],
    [['audit', '--skip', 'orphans'], '--skip: [0]: must be one of'],
  ] as const)('or an audit with bad input exits 2: %j', async ([args, message], { expect }) => {
    expect(await rig.deployment.json([...args])).toMatchObject({
      exitCode: 2,
      error: expect.stringContaining(message),
    });
  });
});

test("queued deletes are no findings, until Temporal's database is lost: then every one is", async () => {
  const { deployment, array } = rig;
  const source = array.addVolume();
  const queued = Array.from({ length: 12 }, (_, n) => {
    const volumeId = randomUUID();
    return {
      volumeId,
      device: array.addClone(source, { volumeId, gigabytes: n + 1, copy: true, readyInMs: Infinity }),
    };
  });
  for (const volume of queued) {
    const terms = { format: 1, array: array.serial, cinderCheck: 'hook', origin: { by: 'a test' } } as const;
    await submit(deployment.client, deleteRequest({ ...terms, ...volume }), { name: 'cinderToldDone', input: null });
  }
  await expect.poll(async () => (await listQueue(deployment.client)).length).toBe(queued.length);
  const found = async () => {
    const { findings } = await site.audit();
    return findings.filter(({ volumeId }) => queued.some((volume) => volume.volumeId === volumeId));
  };
  expect(await found()).toEqual([]);

  await Promise.all([deployment.temporal.kill(), rig.control.kill(), rig.host.kill()]);
  rmSync(join(deployment.settings().DEFAULT.state_dir, 'temporal'), { recursive: true });
  await deployment.serve(['temporal']);
  await deployment.serve(['control', 'host']);
  const findings = await found();
  expect(findings).toMatchObject(queued.map((volume, n) => ({ kind: 'unknown-device', ...volume, gigabytes: n + 1 })));
  array.finishLink(queued[0].device);
  expect((await site.shell(findings[0].repair)).exitCode).toBe(0);
  expect(array.volumes.has(queued[0].device)).toBe(false);
});

test("an array of another control worker's is audited by that one, and a paused one is not read", async () => {
  const { deployment, openstack } = rig;
  const other = await startUnisphere({ dir: deployment.dir, serial: '000197800777' });
  const conf = other.writeCinderConf({}, join(deployment.dir, 'other.conf'));
  const env = { UNMOOR_STATE_DIR: join(deployment.dir, 'other') };
  const control = await deployment.serve(['control', '--cinder-conf', conf], { env });
  openstack.state.pools.push(poolOn(other.array.serial));
  const device = other.array.addVolume({ volumeId: randomUUID() });
  await deployment.cli(['queue', 'pause', '--array', rig.array.serial]);
  onTestFinished(async () => {
    await Promise.all([control.kill(), other.close(), deployment.cli(['queue', 'resume'])]);
    openstack.state.pools.pop();
  });

  await expect.poll(() => servedArrays(deployment.client)).toContain(other.array.serial);
  const reads = rig.unisphere.requests.length;
  const { exitCode, stdout } = await deployment.cli(['audit', '--settle', '0']);
  expect([exitCode, rig.unisphere.requests.length]).toEqual([1, reads]);
  expect(stdout).toContain(`NOT AUDITED: array ${rig.array.serial}: the queue of array ${rig.array.serial} is paused`);
  expect(stdout).toContain(`--array ${other.array.serial} --device ${device} --skip-cinder-check`);
  expect(stdout).toMatch(/^unknown-device +1 +10$/m);
});
