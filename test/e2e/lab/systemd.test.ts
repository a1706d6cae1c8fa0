// The units as the .deb installs them, run by a real systemd.
import { copyFileSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { temporalBinary } from '../../../src/roles/temporal-binary.ts';
import { devicesOf, loggedIn, newVolume } from '../../host/scenarios/volumes.ts';
import { cached } from '../../support/debian-root.ts';
import { type Deployment, deploy } from '../../support/deployment.ts';
import { authority } from '../../support/tls.ts';
import { type Guest, startGuest } from './guest.ts';
import { fromCache } from './install.ts';
import { labRig } from './rig.ts';

const SLOWLY = { timeout: 180_000, interval: 2000 };

let guest: Guest;
let unitsOnInstall: string;
let cloud: Deployment;
let rig: Awaited<ReturnType<typeof labRig>>;

const property = (role: string, name: string) => guest.sh(`systemctl show --value -p ${name} unmoor-${role}`);
const ending = async (role: string) => [await property(role, 'Result'), await property(role, 'ExecMainStatus')];
const journal = (role: string) =>
  guest.sh(`journalctl -o cat _SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID unmoor-${role})`);
const ready = (role: string) =>
  vi.waitFor(async () => expect(await journal(role)).toContain('worker is ready'), SLOWLY);

beforeAll(async () => {
  [guest, cloud] = await Promise.all([startGuest(), deploy()]);
  await guest.configure(cloud, '[array]\ncinder_conf = /etc/cinder/cinder.conf\n[cinder_hook]\ngroup = nova');
  await guest.write('/etc/cinder/cinder.conf', '[DEFAULT]\n');
  unitsOnInstall = await guest.sh('systemctl show --value -p UnitFileState,ActiveState unmoor-{temporal,control,host}');
  await guest.sh(`chown nova /etc/cinder/cinder.conf; chmod 600 /etc/cinder/cinder.conf
    systemctl enable --now unmoor-host unmoor-control`);
  rig = await labRig(guest);
  await ready('host');
  await ready('control');
});
afterAll(async () => {
  await guest.close();
  await cloud.close();
});

test('the package enables and starts nothing', () => {
  expect(new Set(unitsOnInstall.split(/\s+/))).toEqual(new Set(['disabled', 'inactive']));
});

test('systemd finds no fault in any unit', async () => {
  expect(await guest.sh('systemd-analyze verify --man=no /usr/lib/systemd/system/unmoor-*.service 2>&1')).toBe('');
});

test("the hooks' sockets are open to their service's group, also from the control worker's sandbox", async () => {
  const sockets = 'stat -c "%G %a" /run/unmoor/cinder-hook.sock /var/lib/unmoor/nova-hook.sock';
  await expect.poll(() => guest.sh(sockets), SLOWLY).toBe('nova 660\nnova 660');
});

test('a stop drains the control worker', async () => {
  await guest.sh('systemctl stop unmoor-control');
  expect(await ending('control')).toEqual(['success', '0']);
  // Workflows are too slow under emulation, so from here on they run outside.
  await cloud.serve(['control']);
});

test("doctor reads a real multipathd's and iscsid's settings", async () => {
  const { checks } = JSON.parse((await guest.spawn('unmoor doctor --json', { input: '' })).stdout as string);
  expect(checks).toEqual(
    expect.arrayContaining([
      { check: 'host name', state: 'ok', message: 'compute-1, as in Nova' },
      { check: 'lock directory', state: 'ok', message: "/var/lib/nova/tmp is Nova's" },
      expect.objectContaining({ check: 'multipath', message: expect.stringContaining('recheck_wwid is off') }),
      expect.objectContaining({ check: 'iscsi', state: 'warn' }),
    ]),
  );
});

test('a killed host worker is restarted, and finishes the detach that had blocked', async () => {
  const volume = await newVolume(rig, await loggedIn(rig), 1);
  const opener = await rig.open(volume.device);
  const { workflows } = await cloud.json(['detach', '--wwid', volume.wwid, '--no-wait']);
  const status = async () => (await cloud.cli(['status', workflows[0].workflowId])).stdout;
  await expect.poll(status, SLOWLY).toContain(`(pid ${opener.pid})`);

  await guest.sh('systemctl kill --kill-whom=main --signal=KILL unmoor-host');
  await opener.release();
  await cloud.client.workflow.getHandle(workflows[0].workflowId).result();
  expect(await devicesOf(rig, volume)).toEqual({ disks: [], map: undefined });
  expect(await property('host', 'NRestarts')).toBe('1');
  expect(await journal('host')).toContain('"audit":true');
});

test('a stop drains the host worker, and spares a device agent that cannot end yet', async () => {
  const worker = await property('host', 'MainPID');
  // A stopped agent stands in for one that is inside a kernel call.
  const agent = await guest.sh(`pgrep --parent ${worker} --exact unmoor-agent`);
  await guest.sh(`kill -STOP ${agent}; systemctl stop unmoor-host`);
  expect(await ending('host')).toEqual(['success', '0']);
  await guest.sh(`systemctl start unmoor-host; kill -CONT ${agent}`);
  await expect.poll(() => guest.sh(`[ -e /proc/${agent} ] || echo gone`), SLOWLY).toBe('gone');
});

test('the gateway answers from inside its sandbox, with a key that only root can read', async () => {
  const ca = await authority(cloud.dir, 'ca');
  const { cert_file, key_file } = await ca.issue('controller-1');
  const [trusted, cert, key] = [ca.ca_file, cert_file, key_file].map((file) => readFileSync(file, 'utf8'));
  await guest.write('/etc/unmoor/tls/ca.pem', trusted);
  await guest.write('/etc/unmoor/tls/gateway.pem', `${cert}\n${key}`);
  const pair = 'cert_file = /etc/unmoor/tls/gateway.pem\nkey_file = /etc/unmoor/tls/gateway.pem';
  const trust = 'server_name = controller-1\nca_file = /etc/unmoor/tls/ca.pem';
  await guest.write('/root/through-gateway.conf', `[temporal]\naddress = 127.0.0.1:7443\n${trust}\n${pair}\n`);
  await guest.configure(cloud, '[gateway]\nlisten = 127.0.0.1:7443');
  await guest.sh('chmod 600 /etc/unmoor/tls/gateway.pem; systemctl start unmoor-gateway');
  await vi.waitFor(async () => expect(await journal('gateway')).toContain('gateway is ready'), SLOWLY);
  const status = await guest.sh('unmoor status --json --config /root/through-gateway.conf');
  expect(JSON.parse(status)).toMatchObject({ workflows: [] });
  await guest.sh('systemctl stop unmoor-gateway');
  expect(await ending('gateway')).toEqual(['success', '0']);
});

test('a mistake in the settings fails the unit once, and is in the journal', async () => {
  await guest.sh('echo "colour = red" >> /etc/unmoor/unmoor.conf; systemctl restart unmoor-host');
  await expect.poll(() => property('host', 'ActiveState'), SLOWLY).toBe('failed');
  expect(await journal('host')).toContain('colour');
});

/** The Temporal that the other tests run, where the guest can read it. */
async function lendTemporal() {
  const binary = await temporalBinary();
  const dir = await cached('temporal', [binary, `${statSync(binary).mtimeMs}`], async (out) =>
    copyFileSync(binary, join(out, 'temporal')),
  );
  return fromCache(guest.sh, join(dir, 'temporal'));
}

test('the embedded Temporal answers from inside its sandbox, and a stop ends its server', async () => {
  await guest.write('/etc/unmoor/unmoor.conf', `[temporal]\nbinary = ${await lendTemporal()}\n`);
  await guest.sh('systemctl start unmoor-temporal');
  await vi.waitFor(async () => expect(await journal('temporal')).toContain('temporal is ready'), SLOWLY);
  expect(JSON.parse(await guest.sh('unmoor status --json'))).toMatchObject({ workflows: [] });
  await guest.sh('test -s /var/lib/unmoor/temporal/temporal.db; systemctl stop unmoor-temporal');
  expect(await ending('temporal')).toEqual(['success', '0']);
  expect(await guest.sh('pgrep --exact temporal || true')).toBe('');
});
