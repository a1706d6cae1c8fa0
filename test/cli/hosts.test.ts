// `unmoor hosts`, and `unmoor scan` from a controller.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, test } from 'vitest';
import { shippedFingerprint } from '../../src/doctor/shipped-hooks.ts';
import { freePort } from '../../src/util/ports.ts';
import { askHosts } from '../../src/work/fleet.ts';
import { computeHost } from '../support/compute-rig.ts';
import { type Rig, startRig } from '../support/operator-rig.ts';

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));

let rig: Rig;
beforeAll(async () => {
  rig = await startRig({ host: { sweep_interval: '1h' } });
  // For the second host worker.
  rig.cloud.configure({ monitoring: { listen: `127.0.0.1:${await freePort()}` } });
});
afterAll(() => rig.close());

test.concurrent('a fleet is listed, scanned and cleaned from a controller, and silent hosts are named', async (context) => {
  const { expect } = context;
  const [current, old] = [await computeHost(rig.cloud, context), await computeHost(rig.cloud, context)];
  // It has every activity but the report, as unmoor 0.1 does.
  old.work();
  await current.serve();
  const [dead, alsoDead, busy] = [current.volume(), current.volume(), current.heldVolume()];
  current.kernel.unexport(dead.wwid);
  for (const name of [current.name, old.name, 'no-worker']) rig.openstack.state.computeHosts.add(name);
  rig.openstack.state.forcedDown.add('no-worker');

  const [listed, text, scanned, ofOld] = await Promise.all([
    rig.cloud.json(['hosts']),
    rig.cloud.cli(['hosts']),
    rig.cloud.json(['scan', '--all', '--clean', '--dry-run']),
    rig.cloud.json(['scan', '--host', old.name]),
  ]);
  const rowOf = (name: string) => listed.hosts.find(({ host }) => host === name);
  expect(listed).toMatchObject({ exitCode: 1, controllers: [{ version }] });
  expect(rowOf(current.name)).toMatchObject({ nova: 'up', worker: 'up', version, leftovers: { 'lun-gone': 1 } });
  expect(rowOf(old.name)).toMatchObject({ worker: 'old', version: '0.1', leftovers: null });
  expect(rowOf('no-worker')).toMatchObject({ nova: 'forced-down', worker: 'none', version: null, leftovers: null });
  expect(text.stdout).toMatch(/^no-worker +forced-down +none +- +- +- +-$/m);
  expect(text.stdout).toContain('2 of 4 hosts reported');
  expect(ofOld).toMatchObject({ exitCode: 1, error: expect.stringContaining('unmoor 0.1') });

  const { findings, wouldClean } = scanned.hosts.find(({ host }) => host === current.name);
  expect(scanned.exitCode).toBe(1);
  expect(scanned.unscanned.map(({ host }) => host)).toEqual([old.name, 'no-worker']);
  expect([wouldClean, dead.paths()]).toEqual([[dead.wwid], 2]);

  // A remedy works from the controller as it is printed.
  const { remedy } = findings.find(({ wwid }) => wwid === dead.wwid);
  expect((await rig.cloud.cli(remedy.split(' ').slice(1))).exitCode).toBe(0);
  expect([dead.paths(), alsoDead.paths(), busy.paths()]).toEqual([0, 2, 2]);

  const local = rig.volume();
  rig.kernel.unexport(local.wwid);
  current.kernel.unexport(alsoDead.wwid);
  rig.openstack.state.computeHosts.delete('no-worker');
  expect(await rig.cloud.json(['scan', '--all', '--clean'])).toMatchObject({
    exitCode: 1,
    state: 'done',
    unscanned: [{ host: old.name }],
  });
  expect([local.paths(), alsoDead.paths(), busy.paths()]).toEqual([0, 0, 2]);
});

test.concurrent("a host's hook and mode are those of its running nova-compute", async ({ expect, onTestFinished }) => {
  const at = (name: string) => join(rig.cloud.dir, name);
  const row = async () => (await rig.cloud.json(['hosts', 'compute-1'])).hosts[0];
  const load = (hook: string) =>
    writeFileSync(at('state/host/nova-hook/loaded.json'), JSON.stringify({ hook, loadedAt: Date.now() + 60_000 }));
  load(shippedFingerprint('nova'));
  expect(await row()).toMatchObject({ nova: null, hook: 'no-nova', mode: null });

  writeFileSync(at('nova.conf'), '[DEFAULT]\ncompute_driver = unmoor.UnmoorDriver\n');
  writeFileSync(at('nova.js'), 'process.stdin.resume()');
  const args = [at('nova.js'), '--config-file', at('nova.conf')];
  const nova = execa(process.execPath, args, { argv0: rig.cloud.settings().nova_hook.program, reject: false });
  onTestFinished(() => void nova.kill());
  await expect.poll(row).toMatchObject({ hook: 'loaded', mode: 'enforce' });

  load('0123456789ab');
  writeFileSync(at('state/observe'), '');
  expect(await row()).toMatchObject({ hook: 'other-version', mode: 'observe' });
});

test.concurrent("a host's huge, garbled or failed report costs no other host its own", async (context) => {
  const large = { volumes: [], initiators: ['x'.repeat(1_000_000)] };
  const reports = [large, large, large, { volumes: 'none' }, new Error('sysfs is gone')];
  const names = [];
  for (const report of reports) {
    const host = await computeHost(rig.cloud, context);
    host.work(() => ({ reportHost: () => (report instanceof Error ? Promise.reject(report) : report) }));
    names.push(host.name);
  }
  const answers = await askHosts(rig.cloud.client, names, 'inventory', { by: 'a test' });
  context
    .expect([...answers.values()].map((answer) => Object(answer).reason ?? answer.worker))
    .toEqual(['up', 'up', 'up', 'its report cannot be read', 'its worker failed: sysfs is gone']);
});
