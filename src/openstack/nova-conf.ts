import { parseIni, substitute } from '../config/ini.ts';
import { readText } from '../files.ts';

/** The directory of os-brick's locks, as Nova finds it. */
export function readLockPath(file: string): string | undefined {
  const ini = parseIni(readText(file), file);
  for (const section of ['os_brick', 'oslo_concurrency']) {
    const value = ini.get(section)?.get('lock_path')?.at(-1);
    if (value)
      return substitute(ini, section, value, `${file} [${section}] lock_path`, { state_path: '/var/lib/nova' });
  }
  return undefined;
}
