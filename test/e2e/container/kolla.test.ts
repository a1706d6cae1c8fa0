// The image, built from the package: its control role on this machine, and its host role in the guest, under Compose.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { freePort } from '../../../src/util/ports.ts';
import type { IscsiPort } from '../../host/scenarios/rig.ts';
import { devicesOf, eventually, loggedIn, newVolume, type Volume } from '../../host/scenarios/volumes.ts';
import { composed } from '../../support/compose.ts';
import { type Deployment, deploy } from '../../support/deployment.ts';
import { type Guest, startGuest } from '../lab/guest.ts';
import { type LabRig, labRig } from '../lab/rig.ts';
import { diagnose } from './doctor.ts';
import { buildImages, type Images } from './images.ts';
import { kollaHost, NOVA_ID } from './kolla-host.ts';

let images: Images;
let cloud: Deployment;
let inControl: (command: string[]) => ReturnType<Images['buildah']>;
let control: { command: string[]; healthcheck: { test: string[] } };
let controlWorker: ReturnType<typeof inControl> | undefined;
let monitoringPort: number;

beforeAll(async () => {
  [images, cloud, monitoringPort] = await Promise.all([buildImages(), deploy(), freePort()]);
  const etc = join(cloud.dir, 'etc');
  mkdirSync(etc);
  const conf = `[temporal]\naddress = 127.0.0.1:${cloud.port}\n[monitoring]\nlisten = 127.0.0.1:${monitoringPort}\n`;
  writeFileSync(join(etc, 'unmoor.conf'), conf);
  control = (await composed(join(images.unpacked, 'docker-compose.yml'))).services.control;
  const { stdout: container } = await images.buildah(['from', '--pull-never', 'unmoor']);
  inControl = (command) =>
    images.buildah(['run', '-v', `${etc}:/etc/unmoor:ro`, container, '--', ...command], { reject: false });
  controlWorker = inControl(['unmoor', ...control.command]);
});
afterAll(async () => {
  controlWorker?.kill();
  await controlWorker;
  await cloud?.close();
  await images?.remove();
});

test("the control role passes Compose's health check", async () => {
  const [, ...check] = control.healthcheck.test.map((word) => word.replace(':9464', `:${monitoringPort}`));
  await expect.poll(async () => (await inControl(check)).exitCode, { interval: 1000 }).toBe(0);
});

test('the image has the hooks, and not the password that lay beside them', async () => {
  const { stdout } = await inControl(['ls', '-A', '/usr/lib/unmoor']);
  expect(String(stdout).split('\n')).toContain('hooks');
  expect(stdout).not.toContain('.env');
});

describe('in the guest', () => {
  let guest: Guest;
  let rig: LabRig;
  let kolla: Awaited<ReturnType<typeof kollaHost>>;

  const doctor = () => diagnose(guest, 'podman exec unmoor_host unmoor');
  const findings = async (name: string) => (await doctor()).filter(({ check }) => check === name);
  const detach = ({ wwid }: Volume, ...flags: string[]) => cloud.json(['detach', '--wwid', wwid, ...flags]);
  const isGone = async (volume: Volume) => expect(await devicesOf(rig, volume)).toEqual({ disks: [], map: undefined });
  const hasNoSession = async () => expect((await rig.observe()).sessions).toEqual([]);

  async function attachedByNova() {
    const ports: IscsiPort[] = await rig.iscsiTarget();
    await kolla.login(ports);
    expect(await kolla.novasRecords()).toHaveLength(2);
    return newVolume(rig, ports, 1);
  }

  async function leftNothing(volume: Volume) {
    await isGone(volume);
    await hasNoSession();
    expect(await kolla.novasRecords()).toEqual([]);
  }

  beforeAll(async () => {
    const disk = await images.guestDisk();
    guest = await startGuest();
    await guest.configure(cloud, `[host]\npark_after = 1\n[nova_hook]\ngroup = ${NOVA_ID}`);
    rig = await labRig(guest);
    kolla = await kollaHost(guest, disk);
  });
  afterAll(() => guest?.close());
  beforeEach(({ onTestFailed }) => {
    onTestFailed(async () => {
      process.stderr.write(await guest.sh('podman ps --all; podman logs --tail 20 unmoor_host 2>&1 || true'));
    });
  });

  test('with only Fibre Channel, the compose file starts, a volume is detached, and doctor asks for no iSCSI', async () => {
    await kolla.startNova('trixie');
    await kolla.up();
    const volume = await newVolume(rig, await rig.fcTarget(), 1);
    expect(await detach(volume, '--wait', '120')).toMatchObject({ exitCode: 0 });
    await isGone(volume);

    const checks = await doctor();
    expect(Object.fromEntries(checks.map(({ check, state }) => [check, state])), JSON.stringify(checks)).toMatchObject({
      'control worker': 'ok',
      'host worker': 'ok',
      'host name': 'ok',
      'lock directory': 'ok',
      'host settings': 'ok',
      libvirt: 'ok',
      iscsi: 'skipped',
    });
    // These are the host's, which the image has none of.
    expect(checks.filter(({ check }) => ['lvm', 'raid'].includes(check))).toMatchObject([
      { message: expect.stringMatching(/^LVM would activate/) },
      { message: expect.stringMatching(/^mdadm would assemble/) },
    ]);
    expect(checks.find(({ check }) => check === 'multipath').message).toMatch(/^recheck_wwid is off/);
  });

  test("with iscsid 2.1.8 in a container, the last LUN's detach logs out and deletes Nova's records", async () => {
    await kolla.enableIscsi('bookworm');
    const volume = await attachedByNova();
    expect(await findings('iscsi')).toMatchObject([
      {
        state: 'ok',
        message: `logouts use /usr/sbin/iscsiadm in the container of iscsid (pid ${await kolla.pidOf('iscsid')})`,
      },
      { state: 'warn', fix: expect.stringContaining('node.session.scan = manual') },
    ]);
    expect(await detach(volume, '--wait', '120')).toMatchObject({ exitCode: 0 });
    await leftNothing(volume);
  });

  test("with iscsid 2.1.11, doctor finds that Kolla's volumes hide Nova's records, and names the one to add", async () => {
    await kolla.enableIscsi('trixie');
    await kolla.login(await rig.iscsiTarget({ portals: 1 }));
    await expect(guest.sh('podman exec iscsid iscsiadm -m node')).rejects.toThrow('No records found');
    const fault = (await findings('iscsi')).find(({ state }) => state === 'fail');
    await guest.sh('podman exec iscsid iscsiadm -m session --logout');
    await kolla.enableIscsi('trixie', [/"(.*)"/.exec(fault.fix)[1]]);
  });

  test("the worker's own iscsiadm 2.1.8 would hang that iscsid, and a held map names its opener in a container", async () => {
    const volume = await attachedByNova();
    const older = `/proc/1/root${await guest.sh('podman image mount kolla-bookworm')}/usr`;
    const libraries = `${older}/lib/x86_64-linux-gnu`;
    await guest.sh(
      `install /dev/stdin /proc/${await kolla.pidOf('unmoor_host')}/root/usr/sbin/iscsiadm`,
      `#!/bin/sh\nexec ${libraries}/ld-linux-x86-64.so.2 --library-path ${libraries} ${older}/sbin/iscsiadm "$@"\n`,
    );
    await expect(guest.sh('podman exec unmoor_host timeout 5 iscsiadm -m session --logout')).rejects.toThrow(
      'exit 124',
    );

    await kolla.start('opener', 'trixie', [], `sh -c 'exec sleep infinity <> /dev/${volume.device}'`);
    const { workflows } = await detach(volume, '--no-wait');
    const named = `sleep (pid ${await kolla.pidOf('opener')})`;
    await eventually(async () =>
      expect((await cloud.cli(['status', workflows[0].workflowId])).stdout).toContain(named),
    );
    expect(await devicesOf(rig, volume)).toMatchObject({ map: { slaves: { length: 2 } } });
    expect((await findings('iscsi')).map(({ state }) => state)).toEqual(['ok', 'warn']);

    await guest.sh('podman kill opener');
    await cloud.client.workflow.getHandle(workflows[0].workflowId).result();
    await leftNothing(volume);
  });

  test("while iscsid's container is down, nothing else is taken for it, and the logout waits", async () => {
    const volume = await attachedByNova();
    await guest.sh(`podman kill iscsid
      install -d -o nova /var/tmp/nova; install /usr/bin/sleep /var/tmp/nova/iscsid
      printf '#!/bin/sh\\ntouch /var/tmp/nova/was-run\\n' | install -o nova /dev/stdin /var/tmp/nova/iscsiadm
      systemd-run --uid nova unshare --map-root-user --mount sh -c 'mount --bind /var/tmp/nova /usr/sbin; exec /usr/sbin/iscsid 600'
      until pgrep -u nova -x iscsid; do sleep 0.2; done`);
    await detach(volume, '--no-wait');
    await eventually(async () =>
      expect(await guest.sh('podman logs unmoor_host 2>&1')).toContain('iscsid is not running'),
    );
    await isGone(volume);
    expect(await guest.sh('ls /var/tmp/nova; systemctl is-active iscsid.socket iscsid || true')).toBe(
      'iscsiadm\niscsid\ninactive\ninactive',
    );

    await guest.sh('podman start iscsid');
    await eventually(() => leftNothing(volume));
  });

  test("an iscsid on the host, sandboxed and started on demand, has the host's iscsiadm", async () => {
    await guest.write(
      '/etc/systemd/system/iscsid.service.d/sandbox.conf',
      '[Service]\nReadOnlyPaths=/var/lib/iscsi /etc\n',
    );
    await guest.sh('podman kill iscsid nova_compute; systemctl daemon-reload; systemctl start iscsid.socket');
    const volume = await newVolume(rig, await loggedIn(rig), 1);
    await guest.sh('systemctl stop iscsid.service');
    expect((await findings('iscsi'))[0].message).toBe('logouts use /usr/sbin/iscsiadm on the host, beside iscsid');
    await detach(volume, '--no-wait');
    await eventually(async () => expect(await rig.observe()).toMatchObject({ sessions: [], nodeRecords: [] }));
    await isGone(volume);
  });
});
