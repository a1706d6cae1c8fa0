// doctor's reading of LVM's and mdadm's settings, against what the real ones then do with a guest's volumes.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { domainXml, eventually, loggedIn, newVolume } from '../../host/scenarios/volumes.ts';
import { type Guest, quote, startGuest } from '../lab/guest.ts';
import { labRig } from '../lab/rig.ts';
import { diagnose, pastedPart } from './doctor.ts';

const lvmConf = (text: string) => `echo ${quote(text)} >> /etc/lvm/lvmlocal.conf`;
const mdadmConf = (text: string, file = 'mdadm.conf') => `echo ${quote(text)} >> /etc/mdadm/${file}`;
const masked = (rules: string) => `ln -s /dev/null /etc/udev/rules.d/${rules}`;
const DEVICES_FILE = 'mkdir -p /etc/lvm/devices; echo VERSION=1.1.1 > /etc/lvm/devices/system.devices';

/** The two do not affect each other, so each attach tries one setting of both. True if it activates a guest's. */
const SETTINGS: { lvm: [string, boolean]; raid: [string, boolean] }[] = [
  {
    lvm: [lvmConf('devices { global_filter = ["a|^/dev/vda$|", "r|.*|"] }'), false],
    raid: [mdadmConf('AUTO -all'), false],
  },
  {
    lvm: [lvmConf('devices { filter = "r/.*/" }'), false],
    raid: [mdadmConf('aut +imsm\n  -all # +1.x'), false],
  },
  {
    lvm: [lvmConf('devices { global_filter = ["r|^/dev/sd|"] }'), true],
    raid: [mdadmConf('AUTO +imsm +1.x -all'), true],
  },
  {
    lvm: [lvmConf('devices { global_filter = ["r|^/dev/mapper/|"] }'), true],
    raid: [mdadmConf('AUTO +all\nAUTO -all'), true],
  },
  {
    lvm: [lvmConf('devices { global_filter = ["r|/by-path/ip-|", "r|-fc-|", "r|dm-uuid-mpath-|"] }'), false],
    raid: [mdadmConf('AUTO -all', 'mdadm.conf.d/guests.conf'), false],
  },
  {
    lvm: [lvmConf('devices { global_filter = ["a|/by-id/wwn-|", "r|.*|"] }'), true],
    raid: [mdadmConf('DEVICE /dev/disk/by-id/*'), true],
  },
  {
    lvm: [`${lvmConf('devices { use_devicesfile = 1 }')}; ${DEVICES_FILE}`, false],
    raid: [mdadmConf('DEVICE /dev/vd*'), false],
  },
  {
    lvm: [lvmConf('devices { use_devicesfile = 1 }'), true],
    raid: [mdadmConf('DEVICE partitions\nAUTO homehost -all'), true],
  },
  { lvm: [lvmConf('global { event_activation = 0 }'), false], raid: [mdadmConf('AUTO -1.2 -0'), false] },
  { lvm: [lvmConf('activation { volume_list = ["host"] }'), false], raid: [mdadmConf('AUTO no'), false] },
  { lvm: [masked('69-lvm.rules'), false], raid: [masked('64-md-raid-assembly.rules'), false] },
];

let guest: Guest;
let volumes: Awaited<ReturnType<typeof newVolume>>[];

/** Takes every volume off the host, applies the settings, and attaches them again. Says what became active. */
async function attachWith(...settings: string[]) {
  await guest.sh(`udevadm settle; mdadm --stop --scan
    for name in $(ls /dev/mapper | grep ^guest); do dmsetup remove --retry $name; done
    multipath -R 5 -F
    for disk in /sys/block/sd*; do echo 1 > $disk/device/delete; done; udevadm settle
    rm -rf /run/lvm/{pvs_online,vgs_online,pvs_lookup}/* /run/lvm/hints /etc/lvm/devices /etc/mdadm/mdadm.conf.d/*
    rm -f /etc/udev/rules.d/{69-lvm,64-md-raid-assembly}.rules
    cp /root/lvmlocal.conf /etc/lvm; cp /root/mdadm.conf /etc/mdadm
    ${settings.join('\n')}
    udevadm control --reload; iscsiadm -m session --rescan`);
  await eventually(async () => expect(await guest.sh('ls -d /sys/block/sd*/holders/* | wc -l')).toMatch(/[2-9]/));
  await eventually(async () => expect(await guest.sh('ls /dev/mapper | grep -c ^36')).toBe('2'));
  await guest.sh(`udevadm settle
    while [ -n "$(systemctl list-units --no-legend --state=active,activating 'lvm-activate-*')" ]; do sleep 0.3; done`);
  return active();
}

async function active() {
  const listing = await guest.sh('ls /dev/mapper; cat /proc/mdstat');
  return { lvm: /^guest/m.test(listing), raid: /^md\d+ :/m.test(listing) };
}

const doctor = () => diagnose(guest, 'unmoor');
const states = (checks, name: string) => checks.filter(({ check }) => check === name).map(({ state }) => state);

beforeAll(async () => {
  guest = await startGuest();
  const rig = await labRig(guest);
  const ports = await loggedIn(rig, { portals: 1 });
  const policies = ['multipath', 'blacklisted', 'multipath', 'blacklisted'] as const;
  volumes = await Promise.all(policies.map((policy, at) => newVolume(rig, ports, at + 1, { policy })));
  const [mapped, single, ...members] = volumes.map(({ device }) => `/dev/${device}`);
  await guest.sh(`mkdir -p /etc/mdadm/mdadm.conf.d; cp /etc/lvm/lvmlocal.conf /etc/mdadm/mdadm.conf /root
    vgcreate guest-mapped ${mapped}; lvcreate -Zn -L 4M -n root guest-mapped
    vgcreate guest-single ${single}; lvcreate -Zn -L 4M -n root guest-single
    for disk in ${members.join(' ')}; do
      mdadm --create --run /dev/md/\${disk#/dev/} --homehost guest --level 1 --bitmap none --force -n 1 $disk
    done`);
});
afterAll(() => guest?.close());

test("as installed, both activate a guest's; doctor says so, and its commands put that right", async () => {
  expect(await attachWith()).toEqual({ lvm: true, raid: true });
  for (const volume of volumes) {
    await guest.write(`/etc/libvirt/qemu/${volume.id}.xml`, domainXml(randomUUID(), volume));
  }
  const found = (await doctor()).filter(({ check }) => ['lvm', 'raid'].includes(check));
  expect(found).toMatchObject([
    { check: 'lvm', state: 'fail', message: expect.stringMatching(/guest--mapped-root/) },
    { check: 'lvm', state: 'warn', fix: expect.stringContaining('auto_activation_volume_list = []') },
    { check: 'raid', state: 'fail', message: expect.stringContaining(volumes[2].wwid) },
    { check: 'raid', state: 'warn' },
  ]);
  const [closeLvm, fixLvm, closeRaid, fixRaid] = found.map(pastedPart);
  await guest.sh([fixLvm, fixRaid, closeLvm, closeRaid].join('\n'));
  expect(await active()).toEqual({ lvm: false, raid: false });

  expect(await attachWith(fixLvm, fixRaid)).toEqual({ lvm: false, raid: false });
  const checks = await doctor();
  expect([states(checks, 'lvm'), states(checks, 'raid')]).toEqual([['ok'], ['ok']]);
});

test.for(SETTINGS)('settings %$: $lvm.0', async ({ lvm: [lvmSetting, lvm], raid: [raidSetting, raid] }) => {
  const activated = await attachWith(lvmSetting, raidSetting);
  const checks = await doctor();
  const expected = (activates: boolean) => (activates ? ['fail', 'warn'] : ['ok']);
  expect({ activated, lvm: states(checks, 'lvm'), raid: states(checks, 'raid') }).toEqual({
    activated: { lvm, raid },
    lvm: expected(lvm),
    raid: expected(raid),
  });
});
