// The compute host's side: whether unmoor and Nova agree, and the state of multipath, iSCSI, LVM, RAID and libvirt.
import { existsSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import { isPresent, NOVA_COMPUTE, readSetting } from '../config/oslo.ts';
import type { Settings } from '../config/settings.ts';
import type { Host } from '../host/host.ts';
import type { Files, Machine } from '../host/machine/machine.ts';
import { exists, findProgram, THIS_PROCESS } from '../host/machine/roots.ts';
import { askMultipathd } from '../host/topology/multipathd.ts';
import { Journal } from '../nova-hook/journal.ts';
import { readLockPath } from '../openstack/nova-conf.ts';
import { localHost, lockPathOf } from '../roles/local-host.ts';
import { lvm, raid } from './activation/checks.ts';
import { type CheckResult, check, type Diagnosis, fail, ok, warn } from './check.ts';
import { iscsi } from './iscsi.ts';
import { generalSetting } from './multipath-config.ts';
import { novaHook, runningNova } from './nova-hook.ts';
import { runningSettings } from './running-settings.ts';

const AS_ROOT = 'Run this as root.';
const BY_HAND = 'Run this as root, or check the settings by hand, as docs/runbook.md describes.';
const LIBVIRT_SOCKETS = ['/run/libvirt/libvirt-sock', '/run/libvirt/virtqemud-sock'];

const ADVISED_MULTIPATH = [
  { option: 'recheck_wwid', otherwise: "a path that comes back as another tenant's volume rejoins its old map" },
  { option: 'skip_kpartx', otherwise: "guests' partitions become devices on the host" },
];

type Findings = CheckResult | CheckResult[];

export async function examineHost(settings: Settings): Promise<Diagnosis[]> {
  const onHost = (examine: (host: Host, files: Files) => Findings | Promise<Findings>) => async () => {
    const host = await localHost(settings);
    try {
      return await examine(host, await host.machine.files());
    } finally {
      host.machine.close();
    }
  };
  const ofMultipath = onHost(({ machine }) => multipath(machine));
  const ofIscsi = onHost((_, files) => iscsi(files, runningNova(settings)?.pid));
  const ofLibvirt = onHost((_, files) => libvirt(files, settings));
  const findings = await Promise.all([
    check('host name', AS_ROOT, () => hostName(settings)),
    check('lock directory', AS_ROOT, () => lockDirectory(settings)),
    check('multipath', AS_ROOT, ofMultipath),
    check('iscsi', AS_ROOT, ofIscsi),
    check('lvm', BY_HAND, onHost(lvm)),
    check('raid', BY_HAND, onHost(raid)),
    check('libvirt', AS_ROOT, ofLibvirt),
    check('host settings', AS_ROOT, () => runningSettings(settings, 'host')),
    check('nova hook', AS_ROOT, () => novaHook(settings)),
  ]);
  return findings.flat();
}

function unconfirmed(what: string, { host }: Settings): CheckResult {
  return warn(`there is no ${host.nova_conf} to confirm ${what}`, 'Set [host] nova_conf.');
}

/** The hook reports the name that Nova really runs under. Without the hook, nova.conf is the best source. */
function hostName(settings: Settings): CheckResult {
  const ours = settings.DEFAULT.host;
  const novas = new Journal(settings).loaded()?.host ?? hostInNovaConf(settings.host.nova_conf);
  if (novas === undefined) return unconfirmed(ours, settings);
  if (novas === ours) return ok(`${ours}, as in Nova`);
  return fail(`unmoor calls this host ${ours}, and Nova calls it ${novas}`, `In [DEFAULT], set host = ${novas}`);
}

function hostInNovaConf(file: string): string | undefined {
  if (!isPresent(file)) return undefined;
  return readSetting(NOVA_COMPUTE, file).get('DEFAULT')?.get('host')?.at(-1) || hostname();
}

function lockDirectory(settings: Settings): CheckResult {
  const ours = lockPathOf(settings);
  const file = settings.host.nova_conf;
  if (!existsSync(ours)) return fail(`${ours} does not exist`, "Set [host] lock_path to Nova's lock_path.");
  if (!isPresent(file)) return unconfirmed(ours, settings);
  const novas = readLockPath(file);
  if (!novas) return warn(`${file} names no lock_path`, `In its [oslo_concurrency], set lock_path = ${ours}`);
  // In a container the same path can be another directory, so it is looked up as nova-compute sees it.
  const nova = runningNova(settings);
  const mine = statSync(ours, { throwIfNoEntry: false });
  const theirs = statSync(nova ? `/proc/${nova.pid}/root${novas}` : novas, { throwIfNoEntry: false });
  if (mine?.ino === theirs?.ino && mine?.dev === theirs?.dev) return ok(`${ours} is Nova's`);
  return fail(
    `${ours} is not the directory that Nova has as ${novas}, so a logout could race an attach`,
    "Set [host] lock_path to Nova's directory; in a container, mount it.",
  );
}

async function multipath(machine: Machine): Promise<Findings> {
  const reply = await askMultipathd(machine, 'show config');
  if (reply.kind === 'absent') {
    return warn('multipathd cannot be reached', 'If volumes have several paths: systemctl start multipathd');
  }
  if (reply.kind !== 'ok') return fail('multipathd does not answer', 'See its log: journalctl -u multipathd');
  if (!findProgram(await machine.files(), THIS_PROCESS, 'dmsetup')) {
    return fail('there is no dmsetup to quarantine with', 'Install it.');
  }
  const off = ADVISED_MULTIPATH.filter(({ option }) => generalSetting(reply.text, option) !== 'yes');
  if (off.length === 0) return ok('multipathd answers, with recheck_wwid and skip_kpartx on');
  return off.map(({ option, otherwise }) =>
    warn(
      `${option} is off, so ${otherwise}`,
      `Add "${option} yes" to defaults in /etc/multipath.conf, then: multipathd reconfigure`,
    ),
  );
}

/** Without libvirt's files, a shut-off guest's volume looks unused. */
function libvirt(files: Files, { host }: Settings): CheckResult {
  const unseen = host.libvirt_dirs.filter((dir) => !exists(files, dir)).join(' and ');
  if (!unseen) return ok(`domains are read from ${host.libvirt_dirs.join(' and ')}`);
  const report = LIBVIRT_SOCKETS.some((path) => exists(files, path)) ? fail : warn;
  return report(
    `cannot see ${unseen}`,
    "Set [host] libvirt_dirs to libvirt's directories; in a container, mount them.",
  );
}
