import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { examineControl } from '../../src/doctor/control.ts';
import { examineHost } from '../../src/doctor/host.ts';
import { examineTemporal } from '../../src/doctor/temporal.ts';
import { type Rig, startRig } from '../ops/rig.ts';

let rig: Rig;
let multipathConfig = 'defaults {\n\trecheck_wwid "yes"\n\tskip_kpartx "yes"\n}\ndevices {\n}\n';
const at = (name: string) => join(rig.cloud.dir, name);
const driver = 'compute_driver = unmoor.UnmoorDriver';
const novaConf = (lockPath = at('os-brick'), options = driver) =>
  writeFileSync(at('nova.conf'), `[DEFAULT]\nhost = compute-1\n${options}\n[os_brick]\nlock_path = ${lockPath}\n`);
const hookLoaded = (host: string, loadedAt = Date.now()) =>
  writeFileSync(at('state/host/nova-hook/loaded.json'), JSON.stringify({ nova: '26.2.2', host, loadedAt }));

/** The faults among the findings, by check. */
const faults = (findings) =>
  Object.fromEntries(
    findings.filter(({ fix }) => fix).map((each) => [each.check, `${each.state}: ${each.message}. ${each.fix}`]),
  );
const hostFaults = async () => faults(await examineHost(rig.cloud.settings()));
const like = (pattern: RegExp | string) => expect.stringMatching(pattern);

beforeAll(async () => {
  rig = await startRig();
  const { multipathd } = rig.host.devices;
  rig.host.devices.multipathd = async (command) => (command === 'show config' ? multipathConfig : multipathd(command));
  for (const path of ['/usr/sbin/iscsiadm', '/sbin/dmsetup', '/etc/libvirt/qemu/networks', '/run/libvirt/qemu/slirp']) {
    rig.kernel.files.set(path, '');
  }
  rig.kernel.files.set('/etc/iscsi/iscsid.conf', 'node.session.scan = manual\n');
  rig.unisphere.writeCinderConf({ volume_driver: 'unmoor_hooks.cinder_driver.PowerMaxISCSIDriver' });
  mkdirSync(at('os-brick'), { recursive: true });
  novaConf();
  // A process with nova-compute's name and arguments, which is all that the doctor reads of it.
  writeFileSync(at('nova.js'), 'process.stdin.resume()');
  const args = [at('nova.js'), '--config-file', at('nova.conf')];
  const nova = execa(process.execPath, args, { argv0: rig.cloud.settings().nova_hook.program, reject: false });
  hookLoaded('compute-1', Date.now() + 60_000);
  return () => nova.kill();
});
afterAll(() => rig.close());

test('a sound set-up passes every check', async () => {
  await expect.poll(async () => faults(await examineTemporal(rig.cloud.settings(), true))).toEqual({});
  const { exitCode, checks } = await rig.cloud.json(['doctor']);
  expect(checks.filter(({ state }) => state !== 'ok')).toEqual([]);
  expect({ exitCode, count: checks.length }).toEqual({ exitCode: 0, count: 13 });
});

test('a namespace without workers or search attributes fails, with the commands that mend it', async () => {
  const workflowExecutionRetentionPeriod = { seconds: 86_400 };
  await rig.cloud.client.workflowService.registerNamespace({ namespace: 'bare', workflowExecutionRetentionPeriod });
  const settings = rig.cloud.settings();
  settings.temporal.namespace = 'bare';
  await expect
    .poll(async () => faults(await examineTemporal(settings, true)))
    .toEqual({
      'search attributes': like(/^fail: missing: UnmoorState.*--name UnmoorVolume --type KeywordList/),
      'control worker': like(/^fail: .*unmoor serve control/),
      'host worker': like(/^fail: nothing polls unmoor-host-compute-1/),
    });
});

test("another host name and lock directory than Nova's fail", async () => {
  novaConf(rig.cloud.dir);
  hookLoaded('compute-1.example', Date.now() + 60_000);
  expect(await hostFaults()).toEqual({
    'host name': like(/^fail: .*set host = compute-1.example$/),
    'lock directory': like(/^fail: .*is not the directory that Nova has/),
  });
});

test('risky multipath, iSCSI and libvirt settings, and a hook that is not loaded, each have their fix', async () => {
  novaConf();
  hookLoaded('compute-1', 0);
  multipathConfig += 'overrides {\n\trecheck_wwid "no"\n}\n';
  rig.kernel.files.set('/etc/iscsi/iscsid.conf', '# node.session.scan = manual\nnode.session.scan = auto\n');
  rig.kernel.files.set('/run/libvirt/libvirt-sock', '').delete('/etc/libvirt/qemu/networks');
  expect(await hostFaults()).toEqual({
    multipath: like(/^warn: recheck_wwid is off.*multipathd reconfigure/),
    iscsi: like(/^warn: .*node.session.scan = manual/),
    libvirt: like(/^fail: cannot see \/etc\/libvirt\/qemu\./),
    'nova hook': like(/^fail: .*has not reported loading it/),
  });
  novaConf(undefined, '');
  expect(await hostFaults()).toMatchObject({ 'nova hook': like(driver) });
});

test('an untrusted array, a rejected OpenStack user and the stock Cinder driver are named', async () => {
  rig.unisphere.writeCinderConf({ driver_ssl_cert_path: '' });
  rig.openstack.users.clear();
  expect(faults(await examineControl(rig.cloud.settings()))).toEqual({
    array: like(/^fail: 000197800123: .*not trusted.*driver_ssl_cert_path/),
    openstack: like(/^fail: /),
    'cinder hook': like(/^warn: .*volume_driver = unmoor_hooks.cinder_driver.PowerMaxISCSIDriver$/),
  });
});

test('a worker that has just died fails, though Temporal still lists it', async () => {
  await rig.worker.kill();
  expect(faults(await examineTemporal(rig.cloud.settings(), true))).toEqual({
    'control worker': like(/^fail: no worker on unmoor-control answered/),
  });
});

test("with Temporal and the worker down, doctor still examines the host, and status lists Nova's spool", async () => {
  await rig.cloud.temporal.kill();
  const { volumeId, wwid } = rig.volume();
  const request = { format: 1, op: 'detach', flow: 'migration', instance: volumeId, ticket: volumeId, waitMs: 1 };
  const volumes = [{ volumeId, wwid, generation: 1, connectionInfo: {} }];
  writeFileSync(at('state/host/nova-hook/spool/1.json'), JSON.stringify({ ...request, requestedAt: 1, volumes }));

  const [doctor, status] = await Promise.all([rig.cloud.json(['doctor']), rig.cloud.cli(['status'])]);
  expect(doctor.exitCode).toBe(1);
  expect(faults(doctor.checks)).toMatchObject({
    temporal: like(/no Temporal answers/),
    'nova hook': like(/left on disk/),
  });
  expect(status).toMatchObject({
    exitCode: 1,
    stdout: like(new RegExp(`spooled.*${volumeId}.*host-worker-down`, 's')),
    stderr: like(/no Temporal answers/),
  });
});
