// The VMAX and PowerMax backends of a cinder.conf, read as Cinder reads them.
import { z } from 'zod';
import { arraySerial } from '../config/array-names.ts';
import { type Ini, parseIni, substitute } from '../config/ini.ts';
import { flag } from '../config/values.ts';
import { InputError, validate } from '../errors.ts';
import { readText } from '../files.ts';

export interface Backend {
  name: string;
  serial: string;
  primary: z.infer<typeof server>;
  backups: z.infer<typeof server>[];
  symforce: boolean;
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

export function readBackends(file: string): Backend[] {
  const ini = parseIni(readText(file), file);
  const enabled = ini.get('DEFAULT')?.get('enabled_backends')?.at(-1) ?? '';
  const names = substitute(ini, 'DEFAULT', enabled, `${file} [DEFAULT] enabled_backends`, BUILT_IN).split(',');
  return names.flatMap((name) => (name.trim() && readBackend(ini, name.trim(), file)) || []);
}

function readBackend(ini: Ini, name: string, file: string): Backend | undefined {
  const given = (option: string, keep: (values: string[]) => string[]): string[] => {
    for (const section of [name.toLowerCase(), 'backend_defaults']) {
      const values = ini.get(section)?.get(option);
      if (values)
        return keep(values).map((value) => substitute(ini, section, value, `${file} [${section}] ${option}`, BUILT_IN));
    }
    const former = FORMER_NAMES[option];
    return former ? given(former, keep) : [];
  };
  const last = (option: string): string | undefined => given(option, (values) => values.slice(-1))[0] || undefined;
  const pick = (options: object): object => Object.fromEntries(Object.keys(options).map((key) => [key, last(key)]));
  if (!/vmax|powermax|unmoor/i.test(last('volume_driver') ?? '')) return undefined;

  const where = `${file} [${name}]`;
  const { powermax_array: serial, snapvx_unlink_symforce: symforce } = validate(array, pick(array.shape), where);
  const backups = given('u4p_failover_target', (values) => values.filter(Boolean)).map((line) =>
    validate(server, pairs(line, where), `${where} u4p_failover_target`),
  );
  return { name, serial, symforce, primary: validate(server, pick(server.in.shape), where), backups };
}

function pairs(line: string, where: string): Record<string, string> {
  const entries = line.split(',').map((pair) => {
    const [, key, value = ''] = /^([^:]+):(.*)$/s.exec(pair) ?? [];
    if (!key) throw new InputError(`${where} u4p_failover_target: must be key:value pairs separated by commas`);
    return [key.trim(), value.trim()];
  });
  return Object.fromEntries(entries);
}
