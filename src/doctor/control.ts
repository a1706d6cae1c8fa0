// The controller's side. What it can reach is asked of the running worker, and tried from here only if there is none.
import type { Settings } from '../config/settings.ts';
import { HOW_TO_CONFIGURE } from '../openstack/cloud.ts';
import { type Access, accessSchema, probeAccess } from '../roles/control-access.ts';
import { askWorker, selfReportPath } from '../roles/self-report.ts';
import { isListening } from '../util/ports.ts';
import { type CheckResult, check, type Diagnosis, fail, ok, skipped, warn } from './check.ts';
import { cinderHook } from './cinder-hook.ts';
import { runningSettings } from './running-settings.ts';

const UNREADABLE = 'Correct cinder.conf, or run as a user who can read it.';
const AS_ROOT = "Run this as root, and read the worker's log: journalctl -u unmoor-control";
const GIVE_ADMIN = `${HOW_TO_CONFIGURE}, for the control worker, and restart it.`;

export async function examineControl(settings: Settings): Promise<Diagnosis[]> {
  const { cinder_conf } = settings.array;
  const path = selfReportPath(settings, 'control');
  const isController = Boolean(cinder_conf) || (await isListening({ path }));
  // A worker that gives no answer fails the check of its settings.
  const access = askWorker(path, { question: 'access' }, accessSchema)
    .catch(() => undefined)
    .then((answer) => answer ?? probeAccess(settings));
  const findings = await Promise.all([
    isController ? check('control settings', AS_ROOT, () => runningSettings(settings, 'control')) : [],
    check('array', UNREADABLE, async () => arrays(settings, await access)),
    check('openstack', GIVE_ADMIN, async () => openstack(await access)),
    cinder_conf ? check('cinder hook', UNREADABLE, () => cinderHook(settings, cinder_conf)) : [],
  ]);
  return findings.flat();
}

function arrays(settings: Settings, { arrays: probes }: Access): CheckResult | CheckResult[] {
  const { cinder_conf, verify_certificates } = settings.array;
  if ('fault' in probes) return fail(probes.fault, UNREADABLE);
  if (probes.length === 0) {
    if (cinder_conf) return fail(`no VMAX or PowerMax of ${cinder_conf} can be used`, 'Check its enabled_backends.');
    return skipped('no cinder.conf is given; a controller needs --cinder-conf or [array] cinder_conf');
  }
  return probes.map((probe) => {
    if ('blocker' in probe) return fail(`${probe.array}: ${probe.blocker.message}`, probe.blocker.next);
    const message = `${probe.array} answers through Unisphere ${probe.version} at ${probe.server}`;
    if (verify_certificates) return ok(`${message}, whose certificate is trusted`);
    return warn(
      `${message}, whose certificate is not checked`,
      'In [array], set ca_file and unset verify_certificates.',
    );
  });
}

function openstack({ arrays: probes, cinder, nova }: Access): CheckResult {
  const ours = 'fault' in probes ? [] : probes.map(({ array }) => array);
  const cannotAsk = 'Cinder cannot be asked before a volume is erased';
  if (!cinder || !nova) {
    if (ours.length === 0) return skipped('no cloud is configured');
    return fail(`${cannotAsk}: no cloud is configured, and cinder.conf has no service user`, GIVE_ADMIN);
  }
  if ('fault' in cinder) return fail(`${cannotAsk}: ${cinder.fault}`, GIVE_ADMIN);
  if ('fault' in nova) return fail(`Cinder answers, but a rollback needs Nova too: ${nova.fault}`, GIVE_ADMIN);
  const unknown = ours.filter((array) => !cinder.arrays.includes(array));
  if (unknown.length > 0) {
    return warn(
      `Cinder has no pool on array ${unknown.join(', ')}`,
      "Check the cloud and the region, and that the array's cinder-volume is up: openstack volume service list",
    );
  }
  return ok(`Nova and Cinder answer; compute hosts: ${nova.computeHosts}`);
}
