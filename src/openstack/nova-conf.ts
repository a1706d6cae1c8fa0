import { substitute } from '../config/ini.ts';
import { NOVA_COMPUTE, readSetting } from '../config/oslo.ts';

const BUILT_IN = { state_path: '/var/lib/nova' };

/** The directory of os-brick's locks, as Nova finds it. `setting` is `nova_conf`. [DEFAULT] counts up to 2023.2. */
export function readLockPath(setting: string): string | undefined {
  const ini = readSetting(NOVA_COMPUTE, setting);
  for (const section of ['os_brick', 'oslo_concurrency', 'DEFAULT']) {
    const value = ini.get(section)?.get('lock_path')?.at(-1);
    if (value) return substitute(ini, section, value, `${setting} [${section}] lock_path`, BUILT_IN);
  }
  return undefined;
}
