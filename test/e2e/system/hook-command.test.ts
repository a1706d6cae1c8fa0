// `unmoor hook` from the tarball, on Debian's own Nova and Cinder, with no configuration, network or service.
import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import { shippedFingerprint } from '../../../src/doctor/shipped-hooks.ts';
import { controllerRoot } from '../../support/controller-root.ts';
import { ensurePackages } from '../../support/debian.ts';
import { expectRun, type OverlayRoot, overlayRoot } from '../../support/overlay-root.ts';
import { packages } from '../../support/packages.ts';

const SITE = '/usr/lib/python3/dist-packages';
const POWERMAX = `${SITE}/cinder/volume/drivers/dell_emc/powermax`;

async function zed() {
  await ensurePackages(['python3-nova', 'python3-cinder']);
  return '/';
}

/** These roots have the Python packages, but not every service's own package with its script. */
const script = (path: string, firstLines: string) =>
  `mkdir -p "$(dirname ${path})"; cat >${path} <<'END'\n${firstLines}\nimport time; time.sleep(600)\nEND\nchmod +x ${path}\n`;

async function withUnmoor(lower: string) {
  const root = overlayRoot(lower);
  await execa`tar --extract --file ${(await packages()).tarball} --directory ${root.shared}`;
  const setUp = await root.sh(`mkdir -p /usr/local/bin; ln -sf /mnt/unmoor/bin/unmoor /usr/local/bin/unmoor
    rm -rf /usr/bin/nova-compute /usr/bin/cinder-volume /etc/nova /etc/cinder`);
  expect(setUp.exitCode, setUp.all).toBe(0);
  return root;
}

describe.for([
  { release: 'Zed', lower: zed, nova: '26', cinder: '21', flag: 'failover' },
  { release: '2025.1', lower: controllerRoot, nova: '31', cinder: '26', flag: 'failedover' },
])('on $release', ({ lower, nova, cinder, flag }) => {
  let root: OverlayRoot;
  beforeAll(async () => {
    root = await withUnmoor(await lower());
    await root.sh(script('/usr/bin/nova-compute', '#!/usr/bin/python3 -s'));
    await root.sh(script('/usr/bin/cinder-volume', '#! /usr/bin/python3'));
    return root.remove;
  });

  test('both hooks are missing, then installed and fitting, and the check changes nothing', async () => {
    await expectRun(root, 'unmoor hook check', 1, /nova .*not installed.*hook install nova.*cinder .*not installed/s);
    await expectRun(root, 'umask 077; unmoor hook install', 0, /nova .*installed in.*cinder .*installed in/s);
    await expectRun(root, `find ${SITE}/unmoor_hooks ${SITE}/nova/virt/unmoor.py ! -perm -o=r | wc -l`, 0, /^0$/);

    const changes = async () => (await execa`find ${root.changes} -type f -printf ${'%p %C@\n'}`).stdout;
    const before = await changes();
    await expectRun(root, 'unmoor hook check', 0, new RegExp(`fits Nova ${nova}\\..*fits Cinder ${cinder}\\.`, 's'));
    expect(await changes()).toBe(before);
  });

  test('after an upgrade of Nova and Cinder, the check names each method that has changed', async () => {
    await root.sh(`sed -i 's/def _hard_reboot(/def _reboot_hard(/' ${SITE}/nova/virt/libvirt/driver.py
      sed -i 's/def delete_snapshot(self, /&context, /' ${POWERMAX}/fc.py
      sed -i 's/self.${flag} = /self.is_over = /' ${POWERMAX}/common.py`);
    const named =
      /not fit Nova .*no LibvirtDriver._hard_reboot.*not fit Cinder .*delete_snapshot takes \(context.*no flag/s;
    await expectRun(root, 'unmoor hook check', 1, named);
  });
});

describe('with any release', () => {
  let root: OverlayRoot;
  const python = '--python /usr/bin/python3';
  /** A virtual environment whose Nova is only a directory. */
  const venv = (path: string) =>
    `/usr/bin/python3 -m venv --without-pip "${path}"; site=$(echo "${path}"/lib/*/site-packages)
    mkdir -p "$site/nova/virt"; touch "$site/nova/__init__.py"\n`;
  const inBackground = (command: string) => `${command} & until grep -q python /proc/$!/cmdline; do sleep 0.05; done\n`;

  beforeAll(async () => {
    root = await withUnmoor(await zed());
    return root.remove;
  });

  test.for([
    ['install', /no nova-compute or cinder-volume is running here.*--python/],
    ['upgrade', /the action: .*install/],
    ['check glance', /the service: .*nova/],
    ['check --python /opt/none', /--python: \/opt\/none is not an executable/],
  ] as const)('hook %s is bad usage', ([args, message]) => expectRun(root, `unmoor hook ${args}`, 2, message));

  test('a program that is no Python, or has no such service, is named', async () => {
    await expectRun(root, 'unmoor hook check nova --python /bin/true', 1, /\/bin\/true cannot run the hook's/);
    await root.sh(venv('/opt/nova'));
    await expectRun(root, 'unmoor hook install cinder --python /opt/nova/bin/python', 2, /python has no Cinder/);
  });

  test("Kolla's environment is found, then a script on PATH, and before both the running service", async () => {
    await root.sh(venv('/var/lib/kolla/venv') + venv('/opt/on path') + venv('/opt/running'));
    await root.sh(script('/var/lib/kolla/venv/bin/nova-compute', '#!/var/lib/kolla/venv/bin/python3'));
    await expectRun(root, 'unmoor hook install', 0, /installed in \/var\/lib\/kolla\/venv\/lib/);

    const asPipWritesIt = `#!/bin/sh\n'''exec' "/opt/on path/bin/python" "$0" "$@"\n' '''`;
    await root.sh(script('/usr/local/bin/nova-compute', asPipWritesIt));
    await expectRun(root, 'unmoor hook install', 0, /installed in \/opt\/on path\/lib/);

    await root.sh(script('/opt/running/bin/nova-compute', '#!/opt/running/bin/python -sE'));
    const start = inBackground('/opt/running/bin/nova-compute --config-file /etc/none');
    await expectRun(root, `${start}unmoor hook install`, 0, /installed in \/opt\/running\/lib/);
  });

  test("a running service's Python is not run if another user can change it", async () => {
    await root.sh(venv('/opt/theirs') + script('/opt/theirs/bin/nova-compute', '#!/opt/theirs/bin/python'));
    const start = inBackground('/opt/theirs/bin/nova-compute');
    await root.sh('rm -f /usr/local/bin/nova-compute /var/lib/kolla/venv/bin/nova-compute; chown nobody /opt/theirs');
    await expectRun(root, `${start}unmoor hook install`, 2, /--python/);
  });

  test("the script's own options decide which copy Python finds", async () => {
    await root.sh(script('/usr/local/bin/cinder-volume', '#!/usr/bin/env -S python3 -s'));
    const usersCopy = `user=$(HOME=/root python3 -m site --user-site); mkdir -p "$user"
      cp -r /mnt/unmoor/hooks/unmoor_hooks "$user"`;
    await expectRun(root, `${usersCopy}; HOME=/root unmoor hook check cinder`, 1, /the hook is not installed/);
    await root.sh('rm -r /usr/local/bin/cinder-volume /root/.local/lib/python*/site-packages/unmoor_hooks');
  });

  test("an older copy fails the check until it is installed again, and pip's copy in front of it is named", async () => {
    await expectRun(root, `unmoor hook install ${python}`, 0);
    await root.sh(`echo '# older' >>${SITE}/unmoor_hooks/nova_flows.py; touch ${SITE}/unmoor_hooks/nova_gone.py`);
    await expectRun(root, `unmoor hook check nova ${python}`, 1, /another version of unmoor\n.*hook install nova/);
    await expectRun(
      root,
      `unmoor hook install nova ${python}; diff -r -x py.typed /mnt/unmoor/hooks/unmoor_hooks ${SITE}/unmoor_hooks`,
      0,
    );

    const pips = '/usr/local/lib/python3.11/dist-packages/unmoor_hooks';
    await root.sh(`mkdir -p ${pips}; touch ${pips}/__init__.py`);
    await expectRun(
      root,
      `unmoor hook install cinder ${python}`,
      1,
      `${pips} is from another version of unmoor, and hides`,
    );
    await root.sh(`rm -r ${pips}`);
  });

  test('a hook is not removed while the service selects it', async () => {
    await expectRun(root, `unmoor hook install ${python}`, 0);
    await root.sh(`mkdir /etc/nova /etc/cinder
      printf '[DEFAULT]\\ncompute_driver = unmoor.UnmoorDriver' >/etc/nova/nova-compute.conf
      printf '[a]\\nvolume_driver = unmoor_hooks.cinder_driver.PowerMaxFCDriver' >/etc/cinder/cinder.conf`);
    await expectRun(root, `unmoor hook install nova ${python}`, 0, 'check nova", and restart nova-compute');
    await expectRun(root, `unmoor hook remove nova ${python}`, 4, /still has compute_driver/);
    await expectRun(root, `unmoor hook remove cinder ${python}`, 4, /still has volume_driver/);
    await expectRun(root, `rm -r /etc/nova /etc/cinder; ls ${SITE}/nova/virt/unmoor.py ${SITE}/unmoor_hooks`, 0);
  });

  test('the copy that Nova and Cinder share goes only when neither has its hook', async () => {
    await expectRun(
      root,
      `unmoor hook install ${python}; unmoor hook remove cinder ${python}`,
      0,
      /stays, because Nova/,
    );
    await expectRun(root, `unmoor hook remove nova ${python}; ls ${SITE}/unmoor_hooks`, 0, /stays for Cinder/);
    await expectRun(root, `unmoor hook check nova ${python}`, 1, /there is no .*nova\/virt\/unmoor.py/);
    await expectRun(root, `unmoor hook remove ${python}; test ! -e ${SITE}/unmoor_hooks`, 0);
  });

  test.for(['nova', 'cinder'] as const)('doctor expects the fingerprint that the %s hook reports', (service) => {
    const report = `from unmoor_hooks.installer import fingerprint; print(fingerprint("${service}"))`;
    return expectRun(root, `cd /mnt/unmoor/hooks; python3 -B -c '${report}'`, 0, shippedFingerprint(service));
  });
});
