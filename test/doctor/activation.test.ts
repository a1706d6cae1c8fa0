// Guests' LVM and RAID on a simulated host. test/e2e/container compares these readings with the real lvm2 and mdadm.
import { randomUUID } from 'node:crypto';
import { describe, expect } from 'vitest';
import { findActive } from '../../src/doctor/activation/active.ts';
import { lvm, raid } from '../../src/doctor/activation/checks.ts';
import { futureGuestDevices } from '../../src/doctor/activation/guest-devices.ts';
import { lvmExposure } from '../../src/doctor/activation/lvm.ts';
import { test } from '../host/fixture.ts';
import { domainXml, iscsi, type PlainHost, wwidOf } from '../support/plain-host.ts';
import { ON_THE_HOST } from '../support/process-files.ts';

const [BOOT, GUEST] = [wwidOf(1), wwidOf(2)];
const RULES = {
  '/usr/lib/udev/rules.d/69-lvm.rules': 'IMPORT{program}="/usr/sbin/lvm pvscan --cache $env{DEVNAME}"',
  '/usr/lib/udev/rules.d/64-md.rules': 'IMPORT{program}="/usr/sbin/mdadm --incremental --export $devnode"',
};

/** Puts these among the host's own files, and gives all that the worker sees. */
function install({ kernel, host }: PlainHost, hostFiles: Record<string, string> = {}) {
  for (const [path, text] of Object.entries(ON_THE_HOST)) kernel.files.set(path, text);
  for (const [path, text] of Object.entries(hostFiles)) kernel.files.set(`/proc/1/root${path}`, text);
  return host.machine.files();
}

test('a host with neither program is passed over, and one that cannot be seen is not', async ({ site }) => {
  const both = async (files) => [...(await lvm(site.host, files)), ...(await raid(site.host, files))];
  const unseen = { state: 'warn', message: expect.stringMatching(/^cannot tell/) };
  expect(await both(await site.host.machine.files())).toMatchObject([unseen, unseen]);
  expect(await both(await install(site))).toMatchObject([{ state: 'skipped' }, { state: 'skipped' }]);
});

describe("LVM's settings", () => {
  const GENERATOR = { '/usr/lib/systemd/system-generators/lvm2-activation-generator': '' };
  const ONLY = (pattern: string) => `global_filter=["a|${pattern}|","r|.*|"]`;

  test.for([
    ['filter=["a|.*|"]', {}, /^\/dev\/mapper\/36/],
    [ONLY('^/dev/sda$'), {}, undefined],
    [ONLY('^/dev/sda[0-9]+$'), {}, undefined],
    [ONLY('/dev/sda'), {}, /^\/dev\/sdaa$/],
    [ONLY('^/dev/sd.2$'), {}, /^\/dev\/sdc2$/],
    [ONLY('^/dev/sd[a-z]{1,2}$'), {}, undefined],
    [ONLY(`^/dev/mapper/${BOOT}`), {}, undefined],
    ['event_activation=0', {}, undefined],
    ['event_activation=0', GENERATOR, /^\/dev/],
    ['auto_activation_volume_list=[]', {}, undefined],
    ['use_devicesfile=1\n\tdevicesfile="system.devices"', { '/etc/lvm/devices/system.devices': '' }, undefined],
    ['use_devicesfile=1\n\tdevicesfile="system.devices"', {}, /^\/dev/],
    ['event_activation=1', { '/etc/udev/rules.d/69-lvm.rules': '# no pvscan here' }, undefined],
  ] as const)('%s with %o', async ([setting, hostFiles, example], { site }) => {
    site.kernel.attach(BOOT, iscsi(1));
    const files = await install(site, { ...RULES, ...hostFiles });
    expect(lvmExposure(files, `devices {\n\t${setting}\n}\n`, await futureGuestDevices(site.host))).toMatchObject(
      example ? { kind: 'exposed', example: expect.stringMatching(example) } : { kind: 'safe' },
    );
  });
});

test.for([
  ['', "echo 'AUTO -all' >> /etc/mdadm.conf"],
  ['AUTO +imsm +1.x -all', "sed -i '1i AUTO -all' /etc/mdadm.conf"],
  ['AUTO -1.x', "sed -i '1i AUTO -all' /etc/mdadm.conf"],
  ['# AUTO -all\nDEVICE /dev/sd*', "echo 'AUTO -all' >> /etc/mdadm.conf"],
  ['AUTO homehost -all', "sed -i '1i AUTO -all' /etc/mdadm.conf"],
  ['MAILADDR root\nauto +imsm\n  -all', undefined],
  ['DEVICE /dev/nvme*', undefined],
] as const)('mdadm.conf with %j', async ([conf, command], { site }) => {
  const files = await install(site, { ...RULES, '/usr/sbin/mdadm': '', '/etc/mdadm.conf': conf });
  const expected = command ? { state: 'warn', fix: `On the host: ${command}` } : { state: 'ok' };
  expect(await raid(site.host, files)).toMatchObject([expected]);
});

test("a host that boots from SAN, with Nova's disks in its volume group, has activated nothing", async ({ site }) => {
  const { kernel, host } = site;
  const array = kernel.addMapping('md0', 'MD-1', [kernel.attach(BOOT, iscsi(1))]);
  const disk = kernel.addMapping('host--vg-instance_disk', 'LVM-1', [array.name]);
  kernel.files.set('/etc/libvirt/qemu/1.xml', domainXml(randomUUID(), '', `/dev/${disk.name}`, true));
  const files = await install(site, { ...RULES, '/usr/sbin/mdadm': '' });
  expect(findActive(host, files)).toEqual({ guests: [], ownGroups: ['host-vg'], ownArrays: ['md0'] });
  expect(await raid(host, files)).toMatchObject([{ fix: expect.stringContaining('mdadm --detail --brief /dev/md0') }]);
});

test("what is active on a guest's volume fails, with the commands that close it from the top", async ({ site }) => {
  const { kernel, host } = site;
  const array = kernel.addMapping('md0', 'MD-1', [kernel.attach(GUEST, iscsi(2))]);
  kernel.addMapping('guest-root', 'LVM-a#b', [array.name]);
  await site.connect(randomUUID(), GUEST, randomUUID());
  const files = await install(site);
  expect((await lvm(host, files))[0]).toMatchObject({ state: 'fail', message: expect.stringContaining('guest-root') });
  expect((await raid(host, files))[0]).toMatchObject({
    message: expect.stringContaining(GUEST),
    fix: expect.stringMatching(/: dmsetup remove -u 'LVM-a#b'; mdadm --stop \/dev\/md0$/),
  });
  expect(findActive(host, files)).toMatchObject({ ownGroups: [], ownArrays: [] });
});
