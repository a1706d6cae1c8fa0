// The .deb on Debian 12 and the tarball on Debian 13, each in a scratch root that has no Node or npm.
import { spawn } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { glibcNeeded } from '../../../scripts/package/binaries.js';
import { agentMachine } from '../../../src/host/machine/agent-client.ts';
import { gatewayRig } from '../../gateway/rig.ts';
import { controllerRoot } from '../../support/controller-root.ts';
import { type Rig, startRig } from '../../support/operator-rig.ts';
import { expectRun, overlayRoot } from '../../support/overlay-root.ts';
import { packages } from '../../support/packages.ts';

const MB = 1 << 20;
const INSTALL_DEB = 'dpkg --install /mnt/unmoor.deb';
/** The Debian 13 root has no gzip. */
const INSTALL_TARBALL = `mkdir -p '/opt/any where' /usr/local/bin
  python3 -m tarfile --extract /mnt/unmoor.tar.gz '/opt/any where' 2>/dev/null
  ln -s '/opt/any where/unmoor/bin/unmoor' /usr/local/bin`;

async function bareRoot(lower = '/') {
  const root = overlayRoot(lower);
  onTestFinished(root.remove);
  const { deb, tarball } = await packages();
  cpSync(deb, join(root.shared, 'unmoor.deb'));
  cpSync(tarball, join(root.shared, 'unmoor.tar.gz'));
  await expectRun(root, 'for dir in /usr/bin /usr/local/bin; do rm -f $dir/node $dir/nodejs $dir/npm; done', 0);
  await expectRun(root, 'command -v node || command -v npm || echo none', 0, /^none$/);
  return root;
}

describe('the contents', () => {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-contents-'));
  const home = join(dir, 'unmoor');
  const read = (path: string) => readFileSync(join(home, path), 'utf8');
  const files = () => readdirSync(home, { recursive: true }).filter((name) => statSync(join(home, name)).isFile());
  beforeAll(async () => void (await execa`tar --extract --file ${(await packages()).tarball} --directory ${dir}`));
  afterAll(() => rmSync(dir, { recursive: true }));

  test("are few and small, with one platform's native modules and no simulator or bundler", () => {
    const bytes = files().reduce((sum, name) => sum + statSync(join(home, name)).size, 0);
    expect(bytes - statSync(process.execPath).size).toBeLessThan(50 * MB);
    expect(files().length).toBeLessThan(250);
    expect(files().filter((name) => /\.(node|rs)$|node_modules/.test(name))).toEqual([
      'dist/koffi.node',
      'dist/temporal-core.node',
    ]);
    const code = files().filter((name) => /^dist\/.*\.js$/.test(name));
    const holding = (name: RegExp) => code.filter((file) => name.test(read(file)));
    expect(holding(/function startHostRole/)).toHaveLength(1);
    expect(holding(/SimKernel|SimArray|startOpenStack|Narrator|class WorkflowCodeBundler/)).toEqual([]);
    expect(read('NOTICES')).not.toMatch(/^(webpack|@swc\/core) /m);
  });

  test('name the locked version and the licence of what they bundle', () => {
    const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
    const { selfsigned: _onlyForTheSimulators, ...bundled } = dependencies;
    for (const [name, version] of Object.entries(bundled)) expect(read('NOTICES')).toContain(`\n${name} ${version} (`);
    expect(read('NOTICES')).toMatch(/Node\.js is licensed for use.*Copyright.*Temporal Technologies/s);
  });

  test('need no newer libraries than EL9 has, and a build refuses a file that does', () => {
    const binaries = ['libexec/node', 'dist/koffi.node', 'dist/temporal-core.node'].map((name) => join(home, name));
    expect(glibcNeeded(binaries)).toMatch(/^2\.(2\d|3[0-4])$/);
    writeFileSync(join(dir, 'newer'), '\0GLIBC_2.4\0GLIBC_2.38\0');
    expect(() => glibcNeeded([join(dir, 'newer')])).toThrow('needs GLIBC 2.38, which EL9 does not have');
  });

  test("have a device agent that takes the kernel's locks", async () => {
    const start = () =>
      spawn(join(home, 'libexec/node'), [join(home, 'dist/agent-main.js')], { stdio: ['ignore', 1, 2, 'pipe'] })
        .stdio[3];
    const [first, second] = [agentMachine(start, undefined), agentMachine(start, undefined)];
    onTestFinished(() => [first, second].forEach((agent) => void agent.close()));
    expect(await first.tryLock([join(dir, 'lock')])).toBeDefined();
    expect(await second.tryLock([join(dir, 'lock')])).toBeUndefined();
  });

  test('say so where the demo or a Temporal server is missing', async () => {
    const root = await bareRoot();
    await expectRun(root, `${INSTALL_TARBALL}; unmoor demo`, 2, /^unmoor: this package has no simulators/);
    const withNoFetcher = 'rm -f $(command -v micromamba) $(command -v temporal); export XDG_CACHE_HOME=/mnt';
    await expectRun(root, `${withNoFetcher}; unmoor serve temporal`, 1, /^unmoor: .*Put the temporal CLI on PATH/m);
  });
});

describe('the workers and the gateway', () => {
  let rig: Rig;
  beforeAll(async () => {
    rig = await startRig();
    await rig.worker.stop();
    return rig.close;
  });

  test.for([
    ['the .deb on Debian 12', async () => '/', INSTALL_DEB],
    ['the tarball on Debian 13', controllerRoot, INSTALL_TARBALL],
  ] as const)('detach and delete a volume, from %s', async ([, lower, install]) => {
    const root = await bareRoot(await lower());
    await expectRun(root, install, 0);
    const { volumeId, device, wwid, paths } = rig.volume();
    const [bystander, config] = [rig.volume(), rig.cloud.env.UNMOOR_CONFIG];
    rig.openstack.state.volumes.get(volumeId).status = 'error_deleting';
    const gateway = await gatewayRig(rig.cloud);
    onTestFinished(gateway.close);
    const asHost = (await gateway.holder('compute-1')).env.UNMOOR_CONFIG;
    const script = `export UNMOOR_CONFIG=${config}
      unmoor serve control host gateway & worker=$!
      unmoor detach --wwid ${wwid} --wait 90
      unmoor delete ${volumeId} --wait 90
      unmoor detach --wwid ${wwid} --wait 90 --config ${asHost}
      kill $worker; wait $worker`;
    const { exitCode, all } = await root.sh(script, { beside: rig.cloud.dir });
    expect(exitCode, all).toBe(0);
    expect([paths(), rig.array.volumes.has(device)]).toEqual([0, false]);
    expect([bystander.paths(), rig.array.volumes.has(bystander.device)]).toEqual([2, true]);
  });
});

describe("the .deb's scripts", () => {
  const UNITS = '/etc/systemd/system';
  /** The lab upgrades under a real systemd. This one only notes what it is asked. */
  const NOTING_SYSTEMD = `mkdir -p /run/systemd/system; rm -f /usr/sbin/policy-rc.d /usr/bin/systemctl
    printf '#!/bin/sh\\necho "$*" >>/mnt/asked' >/usr/bin/systemctl; chmod +x /usr/bin/systemctl`;

  test('enable nothing, restart only what runs, hosts first, and keep the state through a purge', async () => {
    const root = await bareRoot();
    const asked = () =>
      readFileSync(join(root.shared, 'asked'), 'utf8')
        .replace(/--\S+ /g, '')
        .trim()
        .split('\n');
    await expectRun(root, `${NOTING_SYSTEMD}; ${INSTALL_DEB}; rm /mnt/asked; dpkg --verify unmoor`, 0);
    await expectRun(root, `${INSTALL_DEB}; test -z "$(find ${UNITS} -name 'unmoor*')"`, 0, 'unmoor hook check');
    const restarts = ['temporal', 'gateway', 'host', 'control'].map((role) => `try-restart unmoor-${role}.service`);
    expect(asked().filter((call) => /unmoor/.test(call))).toEqual(restarts);
    expect(asked()[0]).toBe('daemon-reload');

    const kept = '/var/lib/unmoor/record /etc/unmoor/unmoor.conf';
    await expectRun(root, `mkdir -p /var/lib/unmoor /etc/unmoor; touch ${kept}; dpkg --purge unmoor; ls ${kept}`, 0);
    expect(asked().join('\n')).toMatch(/^stop .*unmoor-host/m);
    await expectRun(root, 'test ! -e /usr/lib/unmoor; test ! -L /usr/bin/unmoor', 0);
  });

  test("take over from npm's install of 0.1.0, but leave a unit that was edited", async () => {
    const root = await bareRoot();
    for (const unit of ['unmoor-host.service', 'unmoor-control.service']) {
      writeFileSync(
        join(root.shared, unit),
        (await execa({ stripFinalNewline: false })`git show 168e285:deploy/systemd/${unit}`).stdout,
      );
    }
    await root.sh(`old=/usr/local/lib/node_modules/unmoor; mkdir -p $old/bin ${UNITS}/multi-user.target.wants
      touch $old/bin/unmoor.js; chmod +x $old/bin/unmoor.js; ln -s ../lib/node_modules/unmoor/bin/unmoor.js /usr/local/bin/unmoor
      cp /mnt/*.service ${UNITS}; echo Nice=5 >>${UNITS}/unmoor-control.service
      ln -s ${UNITS}/unmoor-host.service ${UNITS}/multi-user.target.wants`);
    await expectRun(root, INSTALL_DEB, 0, /rm -r \/usr\/local\/lib\/node_modules.*control.service is used in place/s);
    await expectRun(root, 'command -v unmoor', 0, /^\/usr\/bin\/unmoor$/);
    await expectRun(root, `cd ${UNITS}; ls unmoor-*`, 0, /^unmoor-control.service$/);
    await expectRun(root, `cat ${UNITS}/multi-user.target.wants/unmoor-host.service`, 0, '=/usr/bin/unmoor serve host');
  });
});
