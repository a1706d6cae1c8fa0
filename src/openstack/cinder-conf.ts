// The VMAX and PowerMax backends of a cinder.conf, read as Cinder reads them.
import { z } from 'zod';
import { type Ini, substitute } from '../config/ini.ts';
import { CINDER_VOLUME, filesOfSetting, mergeFiles } from '../config/oslo.ts';
import { flag } from '../config/values.ts';
import { arraySerial } from '../contract/array-names.ts';
import type { Backend, BackendFault, Backends } from '../contract/backends.ts';
import { InputError, validate } from '../util/errors.ts';
import { untilChanged } from '../util/files.ts';

export interface CinderConf extends Backends {
  /** One option's value, with its references expanded. */
  option(section: string, name: string): string | undefined;
}

const FORMER_NAMES: Record<string, string> = { powermax_array: 'vmax_array', san_api_port: 'san_rest_port' };
const BUILT_IN = { state_path: '/var/lib/cinder' };

const required = z.string('must be set');

const server = z
  .object({
    san_ip: required.regex(/^([\w.-]+|\[?[0-9a-f:.]+\]?)$/i, 'must be a host name or an address'),
    san_api_port: z.coerce.number('must be a port').int().min(1).max(65_535).default(8443),
    san_login: required,
    san_password: required,
    driver_ssl_cert_path: z.string().optional(),
  })
  .transform((options) => ({
    host: options.san_ip.replace(/[[\]]/g, ''),
    port: options.san_api_port,
    login: options.san_login,
    password: options.san_password,
    caPath: options.driver_ssl_cert_path,
  }));

const array = z.object({ powermax_array: required.pipe(arraySerial), snapvx_unlink_symforce: flag.default(false) });

const cached = untilChanged<CinderConf>();

/** `setting` is `cinder_conf`. The same object is returned until one of its files changes. */
export function readCinderConf(setting: string): CinderConf {
  const files = filesOfSetting(CINDER_VOLUME, setting);
  return cached(setting, files, () => interpret(mergeFiles(files), setting));
}

/** The backends that can be used. If there are only faulty ones, it throws their faults. */
export function readBackends(setting: string): Backend[] {
  const { backends, faults } = readCinderConf(setting);
  if (backends.length === 0 && faults.length > 0) throw new InputError(faults.map(({ message }) => message).join('; '));
  return backends;
}

function interpret(ini: Ini, source: string): CinderConf {
  const expand = (section: string, name: string, value: string): string =>
    substitute(ini, section, value, `${source} [${section}] ${name}`, BUILT_IN);
  const option = (section: string, name: string): string | undefined =>
    expand(section, name, ini.get(section)?.get(name)?.at(-1) ?? '') || undefined;
  const enabled = (option('DEFAULT', 'enabled_backends') ?? '').split(',').map((name) => name.trim());

  const conf: CinderConf = { backends: [], faults: [], option };
  for (const name of enabled.filter(Boolean)) {
    const found = readBackend(name, backendOptions(ini, name, expand), `${source} [${name}]`);
    if (found && 'message' in found) conf.faults.push(found);
    else if (found) conf.backends.push(found);
  }
  return conf;
}

/** Only the values that are returned are expanded: an overridden one may have a reference that fails. */
interface BackendOptions {
  last(option: string): string | undefined;
  all(option: string): string[];
}

/** An option is looked for in the backend's section, then in [backend_defaults], then under its former name. */
function backendOptions(
  ini: Ini,
  backend: string,
  expand: (section: string, option: string, value: string) => string,
): BackendOptions {
  function read(option: string, choose: (values: string[]) => string[]): string[] {
    for (const section of [backend.toLowerCase(), 'backend_defaults']) {
      const values = ini.get(section)?.get(option);
      if (values) return choose(values).map((value) => expand(section, option, value));
    }
    const former = FORMER_NAMES[option];
    return former ? read(former, choose) : [];
  }
  return {
    last: (option) => read(option, (values) => values.slice(-1))[0] || undefined,
    all: (option) => read(option, (values) => values.filter(Boolean)),
  };
}

/** Gives `undefined` for a backend that is not a VMAX or PowerMax. */
function readBackend(name: string, { last, all }: BackendOptions, where: string): Backend | BackendFault | undefined {
  const pick = (options: object): object => Object.fromEntries(Object.keys(options).map((key) => [key, last(key)]));
  let serial: string | undefined;
  try {
    const driver = last('volume_driver') ?? '';
    if (!/vmax|powermax|unmoor/i.test(driver)) return undefined;
    const options = validate(array, pick(array.shape), where);
    serial = options.powermax_array;
    const backups = all('u4p_failover_target').map((line) =>
      validate(server, parseFailoverTarget(line, where), `${where} u4p_failover_target`),
    );
    const primary = validate(server, pick(server.in.shape), where);
    return { name, driver, serial, symforce: options.snapvx_unlink_symforce, primary, backups };
  } catch (error) {
    if (error instanceof InputError) return { name, serial, message: error.message };
    throw error;
  }
}

function parseFailoverTarget(line: string, where: string): Record<string, string> {
  const entries = line.split(',').map((pair) => {
    const [, key, value = ''] = /^([^:]+):(.*)$/s.exec(pair) ?? [];
    if (!key) throw new InputError(`${where} u4p_failover_target: must be key:value pairs separated by commas`);
    return [key.trim(), value.trim()];
  });
  return Object.fromEntries(entries);
}
