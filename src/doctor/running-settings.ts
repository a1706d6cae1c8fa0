// Whether the worker on this machine runs with the settings that the other checks examine.
import { z } from 'zod';
import type { Settings } from '../config/settings.ts';
import { askWorker, optionsOf, selfReportPath, type WorkerRole } from '../roles/self-report.ts';
import { type CheckResult, fail, ok, warn } from './check.ts';

/** A flag or a variable can give a worker these, so the file need not have them. */
const GIVEN_AT_START = ['[array] cinder_conf', '[host] lock_path', '[openstack] cloud'];

export async function runningSettings(settings: Settings, role: WorkerRole): Promise<CheckResult> {
  const path = selfReportPath(settings, role);
  const restart = `systemctl restart unmoor-${role}`;
  const running = await askWorker(path, { question: 'options' }, z.record(z.string(), z.string()));
  if (!running) {
    return fail(`no ${role} worker answers at ${path}: it is down, is older, or has another state_dir`, restart);
  }
  const configured = optionsOf(settings, role);
  // OS_CLOUD in an operator's shell says nothing of the worker's.
  const ignored = process.env.OS_CLOUD ? '[openstack] cloud' : undefined;
  const differing = Object.keys({ ...running, ...configured }).filter(
    (option) => running[option] !== configured[option] && option !== ignored,
  );
  if (differing.length === 0) return ok('the running worker has these settings');
  const differences = differing.map(
    (option) => `${option} = ${running[option] ?? 'nothing'}, not ${configured[option] ?? 'nothing'}`,
  );
  const onlyGivenAtStart = differing.every((option) => GIVEN_AT_START.includes(option) && !configured[option]);
  const report = onlyGivenAtStart ? warn : fail;
  return report(
    `the running worker has ${differences.join('; ')}`,
    `${restart}. If it was started with a flag or a variable, put that in unmoor.conf, or give doctor the same.`,
  );
}
