import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { examineControl } from '../../../src/doctor/control.ts';
import { examineHost } from '../../../src/doctor/host.ts';
import { shippedFingerprint } from '../../../src/doctor/shipped-hooks.ts';
import { examineTemporal } from '../../../src/doctor/temporal.ts';
import { askHook } from '../../support/cinder-hook-client.ts';
import { type Rig, startRig } from '../../support/operator-rig.ts';
import { ON_THE_HOST, processFiles } from '../../support/process-files.ts';

let rig: Rig;
let multipathConfig = 'defaults {\n\trecheck_wwid "yes"\n\tskip_kpartx "yes"\n}\ndevices {\n}\n';
const at = (name: string) => join(rig.cloud.dir, name);
const driver = 'compute_driver = unmoor.UnmoorDriver';
const novaConf = (lockPath = at('os-brick'), options = driver) =>
  writeFileSync(at('nova.conf'), `[DEFAULT]\nhost = compute-1\n${options}\n[os_brick]\nlock_path = ${lockPath}\n`);
const hookLoaded = (host: string, loadedAt = Date.now()) =>
  writeFileSync(
    at('state/host/nova-hook/loaded.json'),
    JSON.stringify({ nova: '26.2.2', host, loadedAt, hook: shippedFingerprint('nova') }),
  );

/** The faults among the findings, by check. */
const faults = (findings) =>
  Object.fromEntries(
    findings.filter(({ fix }) => fix).map((each) => [each.check, `${each.state}: ${each.message}. ${each.fix}`]),
  );
const hostFaults = async () => faults(await examineHost(rig.cloud.settings()));
const controlFaults = async (settings = rig.cloud.settings()) => faults(await examineControl(settings));
const like = (pattern: RegExp | string) => expect.stringMatching(pattern);

const HOOK = 'unmoor_hooks.cinder_driver.PowerMaxISCSIDriver';

/** Reports as the hook in a running cinder-volume does. Gives a function that ends it. */
function runCinderHook(misfits: string[] = []) {
  const versions = { cinder: '26.0.0', hook: shippedFingerprint('cinder') };
  const report = { action: 'report', backend: 'powermax', array: rig.array.serial, ...versions, misfits };
  let running = true;
  void (async () => {
    while (running) await askHook(rig.cloud, report);
  })().catch(() => undefined);
  return () => {
    running = false;
  };
}

beforeAll(async () => {
  rig = await startRig();
  const { multipathd } = rig.host.devices;
  rig.host.devices.multipathd = async (command) => (command === 'show config' ? multipathConfig : multipathd(command));
  for (const path of ['/usr/sbin/iscsiadm', '/sbin/dmsetup', '/etc/libvirt/qemu/networks', '/run/libvirt/qemu/slirp']) {
    rig.kernel.files.set(path, '');
  }
  const processes = { ...ON_THE_HOST, ...processFiles(50, 'iscsid') };
  for (const [path, text] of Object.entries(processes)) rig.kernel.files.set(path, text);
  rig.kernel.files.set('/etc/iscsi/iscsid.conf', 'node.session.scan = manual\n');
  rig.unisphere.writeCinderConf({ volume_driver: HOOK });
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

test('a sound set-up passes every check', async ({ onTestFinished }) => {
  onTestFinished(runCinderHook());
  await expect.poll(async () => faults(await examineTemporal(rig.cloud.settings(), true))).toEqual({});
  const { exitCode, checks } = await rig.cloud.json(['doctor']);
  expect(checks.filter(({ state }) => state !== 'ok')).toEqual([
    { check: 'lvm', state: 'skipped', message: 'the host has no LVM' },
    { check: 'raid', state: 'skipped', message: 'the host has no mdadm' },
  ]);
  expect({ exitCode, count: checks.length }).toEqual({ exitCode: 0, count: 17 });
});

test('a Cinder hook that is selected but has stopped, or that does not fit, fails', async ({ onTestFinished }) => {
  expect(await controlFaults()).toEqual({ 'cinder hook': like(/^fail: .*no cinder-volume .* has loaded it/) });
  onTestFinished(runCinderHook(['it has no method delete_volume']));
  expect(await controlFaults()).toEqual({ 'cinder hook': like(/^fail: .*does not fit Cinder 26.*delete_volume/) });
});

test('a misspelt driver class fails, and no driver of another protocol is advised', async () => {
  const advice = async (volume_driver: string) => {
    rig.unisphere.writeCinderConf({ volume_driver });
    return (await controlFaults())['cinder hook'];
  };
  expect(await advice('unmoor_hooks.cinder_driver.PowerMaxFcDriver')).toMatch(/^fail: .*Correct its spelling/);
  expect(await advice('cinder.volume.drivers.dell_emc.powermax.nvme_tcp.PowerMaxNVMETCPDriver')).toMatch(
    /^warn: .*volume_driver = unmoor_hooks.cinder_driver.PowerMaxNVMETCPDriver$/,
  );
});

test("workers that run with other settings than the file's fail", async () => {
  const settings = rig.cloud.settings();
  settings.cinder_hook.wait = true;
  settings.host.park_after = 7000;
  const [control, host] = await Promise.all([controlFaults(settings), examineHost(settings)]);
  expect({ ...control, ...faults(host) }).toMatchObject({
    'control settings': like(/^fail: .*\[cinder_hook\] wait = false, not true.*restart unmoor-control/),
    'host settings': like(/^fail: .*\[host\] park_after = 100, not 7000.*restart unmoor-host/),
  });
});

test("a worker that cannot ask Cinder fails, whatever doctor's own credentials can do", async ({ onTestFinished }) => {
  const { cloudsFile } = rig.openstack;
  const [sound, settings] = [readFileSync(cloudsFile, 'utf8'), rig.cloud.settings()];
  onTestFinished(() => writeFileSync(cloudsFile, sound));
  settings.openstack.clouds_file = at('doctors-clouds.yaml');
  writeFileSync(settings.openstack.clouds_file, sound);
  writeFileSync(cloudsFile, sound.replace(/username: .*/, 'username: tenant'));
  expect(await controlFaults(settings)).toMatchObject({ openstack: like(/^fail: Cinder cannot be asked.*admin/) });
});

test('a Nova hook that a file has put into observe mode is named', async ({ onTestFinished }) => {
  writeFileSync(at('state/observe'), '');
  onTestFinished(() => rmSync(at('state/observe')));
  expect(await hostFaults()).toEqual({ 'nova hook': like(/^warn: os-brick does the detaches.* rm /) });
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
  expect(await controlFaults()).toEqual({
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
  const withNoCloud = { ...rig.cloud.settings(), openstack: {} };
  expect(await controlFaults(withNoCloud)).toMatchObject({
    'control settings': like(/^fail: no control worker answers/),
    openstack: like(/^fail: Cinder cannot be asked.*no cloud is configured/),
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
