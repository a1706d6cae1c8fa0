// Which iscsiadm logs out, whether it sees Nova's node records, and whether sessions scan by themselves.
import {
  DATABASE_ROOTS,
  findIscsid,
  type IscsiadmHome,
  type Iscsid,
  iscsiadmHome,
  nodeDatabases,
} from '../host/machine/iscsid.ts';
import type { Files } from '../host/machine/machine.ts';
import { FIRST_PROCESS, findProgram, isSamePlace, rootOf, THIS_PROCESS } from '../host/machine/roots.ts';
import { type CheckResult, fail, ok, skipped, warn } from './check.ts';

/** `nova` is the pid of the running nova-compute. */
export function iscsi(files: Files, nova: string | undefined): CheckResult[] {
  const iscsid = findIscsid(files);
  if (!isInUse(files, iscsid)) return [skipped('it is not in use')];
  if (iscsid.state === 'stopped') {
    const fix = "systemctl start iscsid, or start its container. In a container, share the host's PID namespace.";
    return [fail('this host has iSCSI sessions, and no iscsid is running', fix)];
  }
  const home = iscsiadmHome(files, iscsid);
  if (!home.program) return [fail(`there is no iscsiadm ${whereIs(home)}`, 'Install open-iscsi there.')];
  if (home.pid !== THIS_PROCESS && !findProgram(files, THIS_PROCESS, 'nsenter')) {
    return [fail(`there is no nsenter to run the iscsiadm ${whereIs(home)}`, 'Install util-linux.')];
  }
  const faults = [replacedIscsid(files, iscsid), unsharedRecords(files, home, nova), automaticScans(files, home)];
  return [ok(`logouts use ${home.program} ${whereIs(home)}`), ...faults.filter((fault) => fault !== undefined)];
}

/** Distributions install and start open-iscsi on hosts that have only Fibre Channel. */
function isInUse(files: Files, iscsid: Iscsid): boolean {
  const hasEntries = (dir: string): boolean => files.list(dir).length > 0;
  if (hasEntries('/sys/class/iscsi_session')) return true;
  if (iscsid.state === 'stopped') return false;
  return !hasEntries('/sys/class/fc_host') || nodeDatabases(files).some(hasEntries);
}

function whereIs({ pid }: IscsiadmHome): string {
  if (pid === THIS_PROCESS) return 'beside iscsid';
  return pid === FIRST_PROCESS ? 'on the host, beside iscsid' : `in the container of iscsid (pid ${pid})`;
}

function replacedIscsid(files: Files, iscsid: Iscsid): CheckResult | undefined {
  if (iscsid.state !== 'running' || !files.link(`/proc/${iscsid.pid}/exe`)?.endsWith(' (deleted)')) return undefined;
  return warn(
    'open-iscsi was upgraded after iscsid started, so iscsiadm may be of another version',
    'systemctl restart iscsid',
  );
}

/** Kolla shares only /etc/iscsi, where newer builds of open-iscsi keep no records. */
function unsharedRecords(files: Files, home: IscsiadmHome, nova: string | undefined): CheckResult | undefined {
  // The directory is chosen when iscsiadm is compiled, and no option prints it.
  const binary = files.read(`${rootOf(home.pid)}${home.program}`) ?? '';
  const dir = DATABASE_ROOTS.find((root) => binary.includes(`${root}/nodes`));
  if (!dir || !nova || isSamePlace(files, nova, home.pid, `${dir}/nodes`)) return undefined;
  return fail(
    `nova-compute has another ${dir} than iscsid, so its node records are never deleted`,
    `Mount one directory there for both. In Kolla, add "iscsi_nodes:${dir}" to nova_compute_extra_volumes and iscsid_extra_volumes.`,
  );
}

function automaticScans(files: Files, home: IscsiadmHome): CheckResult | undefined {
  const conf = files.read(`${rootOf(home.pid)}/etc/iscsi/iscsid.conf`) ?? '';
  if (/^\s*node\.session\.scan\s*=\s*manual\s*$/m.test(conf)) return undefined;
  return warn(
    'a session that os-brick did not make scans by itself, which brings detached volumes back',
    `Set "node.session.scan = manual" in /etc/iscsi/iscsid.conf ${whereIs(home)}. "unmoor scan" lists such targets.`,
  );
}
