import { loadSettings } from '../config/settings.ts';
import { isComputeHost } from '../config/this-machine.ts';
import { type Diagnosis, skipped } from '../doctor/check.ts';
import { examineControl } from '../doctor/control.ts';
import { examineHost } from '../doctor/host.ts';
import { examineTemporal } from '../doctor/temporal.ts';
import type { CommonOptions } from './options.ts';
import { EXIT, type ExitCode, print, table } from './output.ts';

export async function run(options: CommonOptions): Promise<ExitCode> {
  const settings = loadSettings(options);
  const isHost = isComputeHost(settings);
  const reason = `no compute_driver is set in ${settings.host.nova_conf}, so this is no compute host`;
  const notHost: Diagnosis = { check: 'host', ...skipped(reason) };
  const groups = await Promise.all([
    examineTemporal(settings, isHost),
    isHost ? examineHost(settings) : [notHost],
    examineControl(settings),
  ]);
  const checks = groups.flat();
  const rows = checks.map((each) => {
    const detail = 'fix' in each ? `${each.message}\nFix: ${each.fix}` : each.message;
    return [each.check, each.state, detail];
  });
  const healthy = !checks.some(({ state }) => state === 'fail');
  print(options, { healthy, checks }, table(['CHECK', 'STATE', 'DETAIL'], rows));
  return healthy ? EXIT.done : EXIT.failed;
}
