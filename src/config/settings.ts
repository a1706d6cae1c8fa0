// Settings come from flags, then the environment, then unmoor.conf.
import { existsSync } from 'node:fs';
import { homedir, hostname } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { validate } from '../errors.ts';
import { readText } from '../files.ts';
import { hostName } from '../names.ts';
import { parseIni } from './ini.ts';
import { arraySection } from './sections/array.ts';
import { cinderHookSection } from './sections/cinder-hook.ts';
import { hostSection } from './sections/host.ts';
import { monitoringSection } from './sections/monitoring.ts';
import { novaHookSection } from './sections/nova-hook.ts';
import { openstackSection } from './sections/openstack.ts';
import { temporalSection } from './sections/temporal.ts';
import { path } from './values.ts';

const SYSTEM_FILE = '/etc/unmoor/unmoor.conf';

const schema = z.strictObject({
  DEFAULT: z
    .strictObject({
      host: hostName.default(hostname),
      state_dir: path.default(() =>
        process.getuid?.() === 0 ? '/var/lib/unmoor' : join(homedir(), '.local/state/unmoor'),
      ),
      log_level: z
        .string()
        .toLowerCase()
        .pipe(z.enum(['debug', 'info', 'warn', 'error']))
        .default('info'),
    })
    .prefault({}),
  temporal: temporalSection.prefault({}),
  host: hostSection.prefault({}),
  array: arraySection.prefault({}),
  openstack: openstackSection.prefault({}),
  nova_hook: novaHookSection.prefault({}),
  cinder_hook: cinderHookSection.prefault({}),
  monitoring: monitoringSection.prefault({}),
});

/** unmoor.conf's sections and options, parsed. Durations are in milliseconds. */
export type Settings = z.infer<typeof schema>;

export interface SettingFlags {
  config?: string;
  host?: string;
  cinderConf?: string;
  lockPath?: string;
}

export function loadSettings(flags: SettingFlags = {}, env: NodeJS.ProcessEnv = process.env): Settings {
  const file = flags.config ?? (env.UNMOOR_CONFIG || (existsSync(SYSTEM_FILE) ? SYSTEM_FILE : undefined));
  const sections = new Map<string, Record<string, string>>();
  const set = (section: string, option: string, value: string | undefined): void => {
    if (value) sections.set(section, { ...sections.get(section), [option]: value });
  };
  for (const [section, options] of file ? parseIni(readText(file), file) : []) {
    for (const [option, values] of options) set(section === 'default' ? 'DEFAULT' : section, option, values.at(-1));
  }
  set('DEFAULT', 'state_dir', env.UNMOOR_STATE_DIR);
  set('temporal', 'address', env.TEMPORAL_ADDRESS);
  set('temporal', 'namespace', env.TEMPORAL_NAMESPACE);
  set('openstack', 'cloud', env.OS_CLOUD);
  set('host', 'simulator', env.UNMOOR_SIMULATOR);
  set('DEFAULT', 'host', flags.host === undefined ? undefined : validate(hostName, flags.host, '--host'));
  set('array', 'cinder_conf', flags.cinderConf);
  set('host', 'lock_path', flags.lockPath);
  return validate(schema, Object.fromEntries(sections), file ?? 'settings');
}
