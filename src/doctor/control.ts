import type { Settings } from '../config/settings.ts';
import { HOW_TO_CONFIGURE, openCloud, probeCloud } from '../openstack/cloud.ts';
import { probeArrays } from '../service/array-checks.ts';
import { check, type Finding, fail, ok, skipped, type Verdict, warn } from './finding.ts';
import { cinderHook } from './hooks.ts';

const UNREADABLE = 'Correct cinder.conf, or run as a user who can read it.';

export async function examineControl(settings: Settings): Promise<Finding[]> {
  const { cinder_conf } = settings.array;
  const findings = await Promise.all([
    check('array', UNREADABLE, () => arrays(settings)),
    check('openstack', `${HOW_TO_CONFIGURE}.`, () => openstack(settings)),
    cinder_conf ? check('cinder hook', UNREADABLE, () => cinderHook(settings, cinder_conf)) : [],
  ]);
  return findings.flat();
}

async function arrays(settings: Settings): Promise<Verdict | Verdict[]> {
  const { cinder_conf, verify_certificates } = settings.array;
  if (!cinder_conf) return skipped('no cinder.conf is given; a controller needs --cinder-conf or [array] cinder_conf');
  const probes = await probeArrays(settings);
  if (probes.length === 0) return fail(`${cinder_conf} enables no VMAX or PowerMax`, 'Check its enabled_backends.');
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

async function openstack(settings: Settings): Promise<Verdict> {
  const cloud = openCloud(settings.openstack);
  if (cloud) return ok(`Nova and Cinder answer; compute hosts: ${(await probeCloud(cloud)).computeHosts.length}`);
  if (!settings.array.cinder_conf) return skipped('no cloud is configured');
  return warn('no cloud is configured, which rollback and the Cinder check of a delete need', `${HOW_TO_CONFIGURE}.`);
}
