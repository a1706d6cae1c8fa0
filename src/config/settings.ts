// Settings come from flags, then the environment, then unmoor.conf.
import { existsSync } from 'node:fs';
import { homedir, hostname } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { hostName } from '../contract/names.ts';
import { InputError, validate } from '../util/errors.ts';
import { readOptions } from './options-file.ts';
import { arraySection } from './sections/array.ts';
import { cinderHookSection } from './sections/cinder-hook.ts';
import { gatewaySection } from './sections/gateway.ts';
import { hostSection } from './sections/host.ts';
import { monitoringSection } from './sections/monitoring.ts';
import { novaHookSection } from './sections/nova-hook.ts';
import { openstackSection } from './sections/openstack.ts';
import { temporalSection } from './sections/temporal.ts';
import { path } from './values.ts';

const SYSTEM_FILE = '/etc/unmoor/unmoor.conf';
const SYSTEM_STATE_DIR = '/var/lib/unmoor';

const schema = z.strictObject({
  DEFAULT: z
    .strictObject({
      host: hostName.default(hostname),
      state_dir: path.default(() =>
        process.getuid?.() === 0 ? SYSTEM_STATE_DIR : join(homedir(), '.local/state/unmoor'),
      ),
      log_level: z
        .string()
        .toLowerCase()
        .pipe(z.enum(['debug', 'info', 'warn', 'error']))
        .default('info'),
    })
    .prefault({}),
  temporal: temporalSection.prefault({}),
  gateway: gatewaySection.prefault({}),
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

/** The options of each section. */
const KNOWN = new Map(
  Object.entries(schema.shape).map(([name, section]) => [name, Object.keys(section.unwrap().shape)]),
);

function defaultFile(env: NodeJS.ProcessEnv): string | undefined {
  if (env.UNMOOR_CONFIG) return env.UNMOOR_CONFIG;
  return existsSync(SYSTEM_FILE) ? SYSTEM_FILE : undefined;
}

export function loadSettings(flags: SettingFlags = {}, env: NodeJS.ProcessEnv = process.env): Settings {
  const file = flags.config ?? defaultFile(env);
  const given = file ? readOptions(file, KNOWN) : [];
  const override = (section: string, option: string, value: string | undefined, source: string): void => {
    if (value) given.push({ section, option, value, source });
  };
  override('DEFAULT', 'state_dir', env.UNMOOR_STATE_DIR, 'UNMOOR_STATE_DIR');
  override('temporal', 'address', env.TEMPORAL_ADDRESS, 'TEMPORAL_ADDRESS');
  override('temporal', 'namespace', env.TEMPORAL_NAMESPACE, 'TEMPORAL_NAMESPACE');
  override('openstack', 'cloud', env.OS_CLOUD, 'OS_CLOUD');
  override('host', 'simulator', env.UNMOOR_SIMULATOR, 'UNMOOR_SIMULATOR');
  override('DEFAULT', 'host', validate(hostName.optional(), flags.host, '--host'), '--host');
  override('array', 'cinder_conf', flags.cinderConf, '--cinder-conf');
  override('host', 'lock_path', flags.lockPath, '--lock-path');

  const sections: Record<string, Record<string, string>> = {};
  for (const { section, option, value } of given) sections[section] = { ...sections[section], [option]: value };
  const parsed = schema.safeParse(sections);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path: [section, option], message }) => {
    const source = given.findLast((each) => each.section === section && each.option === option)?.source;
    const subject = option ? `[${String(section)}] ${String(option)}:` : `[${String(section)}]`;
    return `${source ?? file ?? 'settings'}: ${subject} ${message}`;
  });
  throw new InputError(faults.join('\n'));
}

/** Where sockets go. A deployment with a state directory of its own must not take the machine's. */
export function runtimeDir({ DEFAULT: { state_dir } }: Settings): string {
  return state_dir === SYSTEM_STATE_DIR ? '/run/unmoor' : state_dir;
}
