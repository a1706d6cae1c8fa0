import { parseIni } from '../config/ini.ts';
import { readText } from '../files.ts';

/** The directory of os-brick's locks, as Nova finds it. */
export function readLockPath(file: string): string | undefined {
  const ini = parseIni(readText(file), file);
  const option = (section: string, name: string): string | undefined =>
    ini.get(section)?.get(name)?.at(-1) || undefined;
  const lockPath = option('os_brick', 'lock_path') ?? option('oslo_concurrency', 'lock_path');
  return lockPath?.replace(/\$\{?state_path\}?/, () => option('DEFAULT', 'state_path') ?? '/var/lib/nova');
}
