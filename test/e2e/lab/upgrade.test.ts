// The documented upgrade from version 0.1.0 to the .deb, on real devices and with a detach open. The tests are its steps.
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventually } from '../../host/scenarios/volumes.ts';
import { type Deployment, deploy } from '../../support/deployment.ts';
import { cloudOf, startRig } from '../openstack/nova/cloud.ts';
import { installHarness, startCompute } from '../openstack/nova/compute.ts';
import { type Guest, startGuest } from './guest.ts';
import { INSTALLED, installDeb } from './install.ts';
import { installReleasedIn, NPM_COPY, releasedPrefix } from './released.ts';

type Cloud = ReturnType<typeof cloudOf>;
type Booted = Awaited<ReturnType<Cloud['boot']>>;

let guest: Guest;
let deployment: Deployment;
let cloud: Cloud;
let releasedControl: ReturnType<typeof execa>;
let releasedHooks: string;
let blocked: Booted;
let bystander: Booted;
let holder: Awaited<ReturnType<Cloud['hold']>>;

const unit = (property: string) => guest.sh(`systemctl show --value -p ${property} unmoor-host`);
const workerIsReady = () =>
  eventually(async () =>
    expect(await guest.sh(`journalctl -o cat _PID=${await unit('MainPID')}`)).toContain('worker is ready'),
  );

beforeAll(async () => {
  const prefix = await releasedPrefix();
  [guest, deployment] = await Promise.all([startGuest(), deploy()]);
  const options = { env: deployment.env, extendEnv: false, reject: false, stdio: 'ignore' } as const;
  releasedControl = execa(process.execPath, [join(prefix, 'bin/unmoor'), 'serve', 'control'], options);
  await Promise.all([
    guest.sh('dpkg --purge unmoor'),
    guest.configure(deployment, '[host]\npark_after = 2s'),
    installHarness(guest),
  ]);
  releasedHooks = await installReleasedIn(guest);
  const [san, nova] = await Promise.all([startRig(guest), startCompute(guest), workerIsReady()]);
  cloud = cloudOf({ guest, deployment, nova, ...san });
  [blocked, bystander] = await Promise.all([cloud.boot(), cloud.boot()]);
});
afterAll(async () => {
  releasedControl?.kill('SIGKILL');
  await guest?.close();
  await deployment?.close();
});

const detach = ({ server, disk }: Booted) => server.run('detach', { volume: disk.id });

test('the released version blocks a detach whose volume is held', async () => {
  holder = await cloud.hold(blocked.disk);
  await expect(detach(blocked)).rejects.toThrow(new RegExp(`DetachFailed.*${holder.pid}`));
  await cloud.expectWhole(blocked.disk);
});

test("the .deb takes over from npm's command and the copied unit, and restarts the worker", async () => {
  expect(await installDeb(guest.sh)).toContain(`rm -r ${NPM_COPY}`);
  await guest.sh(`umount --lazy ${NPM_COPY}; rm -r ${NPM_COPY} /usr/local/bin/node`);
  await workerIsReady();

  expect(await guest.sh('readlink -f $(command -v unmoor)')).toBe(`${INSTALLED}/bin/unmoor`);
  expect(await guest.sh(`readlink /proc/${await unit('MainPID')}/exe`)).toBe(`${INSTALLED}/libexec/node`);
  expect(await unit('FragmentPath')).toMatch(/\/lib\/systemd\/system\/unmoor-host.service$/);
  expect(await unit('UnitFileState')).toBe('enabled');
  await cloud.expectWhole(blocked.disk);
});

test('the open detach finishes on the new workers once the volume is let go', async () => {
  releasedControl.kill();
  await releasedControl;
  await deployment.serve(['control']);
  await cloud.expectWhole(blocked.disk);

  await holder.release();
  expect(await cloud.ended(blocked.server)).toMatchObject([{ outcome: 'detached', wwid: blocked.disk.wwid }]);
  await cloud.expectGone(blocked.disk);
  await cloud.expectWhole(bystander.disk);
  expect(await bystander.server.run('read_disk')).toBe(512);
});

test('the released hook, still loaded in Nova, connects and detaches through the new worker', async () => {
  const [fresh] = await Promise.all([cloud.boot(), detach(blocked)]);
  await Promise.all([detach(fresh), bystander.server.run('delete')]);
  for (const { server, disk } of [fresh, bystander]) {
    expect(await cloud.ended(server)).toMatchObject([{ outcome: 'detached', wwid: disk.wwid }]);
    await cloud.expectGone(disk);
  }
  expect([blocked, fresh, bystander].map(({ disk }) => cloud.nova.hasUnmapped(disk))).toEqual([true, true, true]);
});

test("hook install names pip's old copy, which would hide the new one", async () => {
  const install = () => guest.spawn('unmoor hook install nova', { input: '' });
  expect(await install()).toMatchObject({ exitCode: 1, stdout: expect.stringContaining(releasedHooks) });
  await guest.sh(`rm -r ${releasedHooks}`);
  expect(await install()).toMatchObject({ exitCode: 0 });
  const imported = await guest.sh(`/usr/bin/python3 -c 'import unmoor_hooks; print(*unmoor_hooks.__path__)'`);
  await guest.sh(`diff --exclude=__pycache__ --exclude=py.typed ${imported} ${INSTALLED}/hooks/unmoor_hooks`);
});
