// The compute host's side: whether unmoor and Nova agree, and the state of multipath, iSCSI and libvirt.
import { existsSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import { basename, dirname } from 'node:path';
import { isPresent, NOVA_COMPUTE, readSetting } from '../config/oslo.ts';
import type { Settings } from '../config/settings.ts';
import type { Files, Machine } from '../host/machine/machine.ts';
import { askMultipathd } from '../host/topology/multipathd.ts';
import { Journal } from '../nova-hook/journal.ts';
import { readLockPath } from '../openstack/nova-conf.ts';
import { localHost, lockPathOf } from '../roles/local-host.ts';
import { type CheckResult, check, type Diagnosis, fail, ok, skipped, warn } from './check.ts';
import { novaHook, runningNova } from './nova-hook.ts';
import { runningSettings } from './running-settings.ts';

const AS_ROOT = 'Run this as root.';
const PROGRAM_DIRS = ['/usr/sbin', '/sbin', '/usr/bin', '/usr/local/sbin'];
const LIBVIRT_SOCKETS = ['/run/libvirt/libvirt-sock', '/run/libvirt/virtqemud-sock'];

const ADVISED_MULTIPATH = [
  { option: 'recheck_wwid', otherwise: "a path that comes back as another tenant's volume rejoins its old map" },
  { option: 'skip_kpartx', otherwise: "guests' partitions become devices on the host" },
];

export async function examineHost(settings: Settings): Promise<Diagnosis[]> {
  const onMachine = (examine: (machine: Machine) => Promise<CheckResult | CheckResult[]>) => async () => {
    const { machine } = await localHost(settings);
    return examine(machine).finally(() => machine.close());
  };
  const findings = await Promise.all([
    check('host name', AS_ROOT, () => hostName(settings)),
    check('lock directory', AS_ROOT, () => lockDirectory(settings)),
    check('multipath', AS_ROOT, onMachine(multipath)),
    check(
      'iscsi',
      AS_ROOT,
      onMachine(async (machine) => iscsi(await machine.files())),
    ),
    check(
      'libvirt',
      AS_ROOT,
      onMachine(async (machine) => libvirt(await machine.files(), settings)),
    ),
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

async function multipath(machine: Machine): Promise<CheckResult | CheckResult[]> {
  const reply = await askMultipathd(machine, 'show config');
  if (reply.kind === 'absent') {
    return warn('multipathd cannot be reached', 'If volumes have several paths: systemctl start multipathd');
  }
  if (reply.kind !== 'ok') return fail('multipathd does not answer', 'See its log: journalctl -u multipathd');
  if (!isInstalled(await machine.files(), 'dmsetup')) {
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

/** An option's last value in the `defaults` and `overrides` sections of `multipathd show config`. */
function generalSetting(config: string, option: string): string | undefined {
  const sections = [...config.matchAll(/^(?:defaults|overrides) \{$(.*?)^\}/gms)].map(([, body]) => body);
  const settings = [...sections.join('').matchAll(new RegExp(`^\\s*${option} "?(\\w+)`, 'gm'))];
  return settings.at(-1)?.[1];
}

function iscsi(files: Files): CheckResult {
  const conf = files.read('/etc/iscsi/iscsid.conf');
  if (conf === undefined && files.list('/sys/class/iscsi_session').length === 0) return skipped('it is not in use');
  if (!isInstalled(files, 'iscsiadm')) return fail('there is no iscsiadm', 'Install open-iscsi.');
  if (/^\s*node\.session\.scan\s*=\s*manual\s*$/m.test(conf ?? '')) {
    return ok('new sessions are scanned only on request');
  }
  return warn(
    'a session that os-brick did not make scans by itself, which brings detached volumes back',
    'Set "node.session.scan = manual" in /etc/iscsi/iscsid.conf. "unmoor scan" lists such targets.',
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

function exists(files: Files, path: string): boolean {
  return files.list(dirname(path)).includes(basename(path));
}

function isInstalled(files: Files, program: string): boolean {
  return PROGRAM_DIRS.some((dir) => exists(files, `${dir}/${program}`));
}
