// The host worker's version, and the state of the Nova hook beside it.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { WorkerFacts } from '../../activities/host/report.ts';
import { NOVA_COMPUTE, readSetting } from '../config/oslo.ts';
import type { Settings } from '../config/settings.ts';
import { groupId } from '../daemon/hook-socket.ts';
import { Journal } from '../nova-hook/journal.ts';
import { wasLoadedBy } from '../nova-hook/loaded-hook.ts';
import { NovaFinder } from '../nova-hook/nova-finder.ts';
import { ifReadable } from '../util/files.ts';
import { ownVersion } from '../util/installation.ts';

export function workerFacts(settings: Settings): () => Promise<WorkerFacts> {
  // An upgrade replaces the file under a running worker.
  const version = ownVersion();
  const finder = new NovaFinder(settings.nova_hook.program, groupId(settings.nova_hook.group));
  const journal = new Journal(settings);
  return async () => {
    const nova = await finder.current().catch(() => 'unknown' as const);
    if (nova === 'unknown') return { version, hook: 'unknown' };
    if (!nova) return { version, hook: 'no-nova' };
    const loaded = nova.hooked ? journal.loaded() : undefined;
    if (!loaded || !wasLoadedBy(nova, loaded)) return { version, hook: 'not-loaded' };
    return { version, hook: 'loaded', fingerprint: loaded.hook, mode: modeOf(settings) };
  };
}

function modeOf({ DEFAULT, host }: Settings): WorkerFacts['mode'] {
  if (existsSync(join(DEFAULT.state_dir, 'observe'))) return 'observe';
  const novaConf = ifReadable(() => readSetting(NOVA_COMPUTE, host.nova_conf));
  if (!novaConf) return undefined;
  return novaConf.get('unmoor')?.get('mode')?.at(-1)?.toLowerCase() === 'observe' ? 'observe' : 'enforce';
}
