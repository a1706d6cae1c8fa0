import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Settings } from '../config/settings.ts';
import { groupId } from '../daemon/hook-socket.ts';
import { hookSocketPath, Journal } from '../nova-hook/journal.ts';
import { wasLoadedBy } from '../nova-hook/loaded-hook.ts';
import { findNova, HOOK_DRIVER, loadsHook, type NovaProcess } from '../nova-hook/nova-process.ts';
import { type CheckResult, fail, ok, warn } from './check.ts';
import { socketFault } from './hook-socket.ts';
import { staleHook } from './shipped-hooks.ts';

/** Any user can give a process nova-compute's name, so only processes of Nova's group count. */
export function runningNova({ nova_hook: { program, group } }: Settings): NovaProcess | undefined {
  const gid = groupId(group);
  return findNova(program, gid === undefined ? undefined : [gid]);
}

export async function novaHook(settings: Settings): Promise<CheckResult> {
  const { program, group } = settings.nova_hook;
  const journal = new Journal(settings);
  const spooled = journal.spooled().length;
  if (spooled > 0) {
    return fail(`requests that Nova left on disk for an absent worker: ${spooled}`, 'systemctl start unmoor-host');
  }
  const nova = runningNova(settings);
  if (!nova) return warn(`${program} is not running`, "Start it. In a container, share the host's PID namespace.");
  if (!loadsHook(nova)) {
    return warn(
      'Nova detaches without unmoor',
      `In nova.conf (on Debian and Ubuntu, nova-compute.conf), set compute_driver = ${HOOK_DRIVER}; see docs/install.md.`,
    );
  }
  const loaded = journal.loaded();
  if (!loaded || !wasLoadedBy(nova, loaded)) {
    return fail(
      `nova.conf selects the hook, but ${program} has not reported loading it`,
      `Restart it, and see that it can write to ${settings.DEFAULT.state_dir}/host/nova-hook.`,
    );
  }
  const observeFile = join(settings.DEFAULT.state_dir, 'observe');
  if (existsSync(observeFile))
    return warn(`os-brick does the detaches while ${observeFile} exists`, `rm ${observeFile}`);
  const fault = await socketFault(hookSocketPath(settings), group, 'nova', 'host');
  return fault ?? staleHook('nova', program, loaded.hook) ?? ok(`loaded into Nova ${loaded.nova}`);
}
