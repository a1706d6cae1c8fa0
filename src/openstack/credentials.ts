// Finds a cloud's address and credentials where OpenStack's own clients do: clouds.yaml, secure.yaml and OS_*.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { parseDocument } from 'yaml';
import { z } from 'zod';
import { flag } from '../config/values.ts';
import { InputError, validate } from '../errors.ts';
import { readText, untilChanged } from '../files.ts';

export type ServiceType = 'compute' | 'block-storage';

export interface Credentials {
  /** Ends in `/v3`. */
  authUrl: string;
  /** The `auth` object of Keystone's token request. */
  auth: object;
  region?: string;
  interface: string;
  /** Used, in order, for a service that the catalog does not list under `interface`. */
  otherInterfaces?: string[];
  overrides: Partial<Record<ServiceType, string>>;
  tls: { rejectUnauthorized: boolean; ca?: string; cert?: string; key?: string };
}

export interface CloudChoice {
  cloud?: string;
  clouds_file?: string;
}

type Options = Record<string, unknown>;

const text = z.string('must be text').optional();
const url = z
  .url({ protocol: /^https?$/, error: 'must be an http or https address' })
  .refine((address) => !/^[^/]*\/\/[^/]*@/.test(address), 'must not hold a user name or password');
const lowerCase = z.string().trim().toLowerCase();

const entrySchema = z.object({
  auth_url: url,
  auth_type: lowerCase
    .regex(/^(v3)?(password|application_?credential)$/, 'must be password or v3applicationcredential')
    .optional(),
  username: text,
  user_id: text,
  password: text,
  project_id: text,
  project_name: text,
  tenant_id: text,
  tenant_name: text,
  user_domain_id: text,
  user_domain_name: text,
  project_domain_id: text,
  project_domain_name: text,
  domain_id: text,
  domain_name: text,
  default_domain: text,
  application_credential_id: text,
  application_credential_name: text,
  application_credential_secret: text,
  region_name: text,
  interface: lowerCase
    .regex(/^(public|internal|admin)(url)?$/, 'must be public, internal or admin')
    .transform((name) => name.replace(/url$/, ''))
    .default('public'),
  compute_endpoint_override: url.optional(),
  block_storage_endpoint_override: url.optional(),
  cacert: text,
  cert: text,
  key: text,
  verify: flag.default(true),
  insecure: flag.default(false),
});
type Entry = z.infer<typeof entrySchema>;

const mapping = z.record(z.string(), z.unknown(), 'must be a mapping');
const cloudEntry = z.preprocess((entry) => entry || {}, z.looseObject({ auth: mapping.optional() }));
const fileSchema = z.object(
  { clouds: z.record(z.string(), cloudEntry, 'must map names to clouds') },
  'must be a mapping with the key "clouds"',
);

/** Gives `undefined` when no cloud is configured, and throws when one is named but unusable. */
export function loadCredentials(choice: CloudChoice, env: NodeJS.ProcessEnv = process.env): Credentials | undefined {
  const variables = Object.entries(env).filter(([name]) => name.startsWith('OS_'));
  const fromEnv = normalized(Object.fromEntries(variables.map(([name, value]) => [name.slice(3), value])));
  if (!choice.cloud && !choice.clouds_file && fromEnv.auth_url) return credentialsOf(fromEnv, 'the OS_* variables');

  const dirs = [
    '.',
    join(env.XDG_CONFIG_HOME || join(env.HOME || homedir(), '.config'), 'openstack'),
    '/etc/openstack',
  ];
  const file = choice.clouds_file ?? (env.OS_CLIENT_CONFIG_FILE || findFile('clouds', dirs));
  if (!file) {
    if (choice.cloud)
      throw new InputError(`cloud "${choice.cloud}" is named, but ${dirs.join(', ')} have no clouds.yaml`);
    return undefined;
  }
  const clouds = readClouds(file);
  const names = [...clouds.keys()];
  const name = choice.cloud?.trim() ?? (names.length === 1 ? names[0] : undefined);
  if (name === undefined && !choice.clouds_file) return undefined;
  if (name === undefined || !clouds.has(name)) {
    throw new InputError(
      `${file}: OS_CLOUD or [openstack] cloud must name one of its clouds: ${names.join(', ') || 'it has none'}`,
    );
  }
  const secureFile = env.OS_CLIENT_SECURE_FILE || findFile('secure', [dirname(file), ...dirs]);
  const secrets = secureFile ? readClouds(secureFile).get(name) : undefined;
  // Horizon's clouds.yaml leaves the password out, for the user to supply.
  return credentialsOf({ password: fromEnv.password, ...clouds.get(name), ...secrets }, `${file}, cloud "${name}"`);
}

function findFile(stem: string, dirs: string[]): string | undefined {
  return dirs.flatMap((dir) => ['yaml', 'yml', 'json'].map((ext) => join(dir, `${stem}.${ext}`))).find(existsSync);
}

const parsed = untilChanged<Map<string, Options>>();

function readClouds(file: string): Map<string, Options> {
  return parsed(file, [file], () => parseClouds(file));
}

/** Every value is read as text, so that a password of digits keeps its zeros. */
function parseClouds(file: string): Map<string, Options> {
  const lines = readText(file).replace(/\r\n?/g, '\n');
  const document = parseDocument(lines, { schema: 'failsafe', merge: true, uniqueKeys: false });
  // The parser's own messages quote the text, which may be a password.
  const [fault] = [...document.errors, ...document.warnings];
  if (fault) {
    const kind = fault.code.toLowerCase().replaceAll('_', ' ');
    throw new InputError(`${file}, line ${fault.linePos?.[0].line}: not valid YAML (${kind})`);
  }
  let content: unknown;
  try {
    content = document.toJS();
  } catch {
    throw new InputError(`${file}: an alias cannot be resolved; quote any value that starts with *`);
  }
  const { clouds } = validate(fileSchema, content || { clouds: {} }, file);
  return new Map(Object.entries(clouds).map(([name, entry]) => [name, normalized({ ...entry, ...entry.auth })]));
}

function normalized(options: Options): Options {
  const given = Object.entries(options).filter(([, value]) => !/^(|~|null|undefined)$/.test(String(value)));
  return Object.fromEntries(given.map(([name, value]) => [name.toLowerCase().replaceAll('-', '_'), value]));
}

/** `options` have the names that they have in clouds.yaml. */
export function credentialsOf(options: Options, source: string): Credentials {
  const entry = validate(entrySchema, { interface: options.endpoint_type, ...options }, source);
  const pem = (file: string | undefined): string | undefined => file && readText(file);
  return {
    authUrl: `${entry.auth_url.replace(/\/+$/, '').replace(/\/v(3|2\.0)$/, '')}/v3`,
    auth: authOf(entry, source),
    region: entry.region_name,
    interface: entry.interface,
    overrides: { compute: entry.compute_endpoint_override, 'block-storage': entry.block_storage_endpoint_override },
    tls: {
      rejectUnauthorized: entry.verify && !entry.insecure,
      ca: pem(entry.cacert),
      cert: pem(entry.cert),
      key: pem(entry.key ?? entry.cert),
    },
  };
}

function authOf(entry: Entry, source: string): object {
  const need = (option: keyof Entry, alternative = ''): unknown => {
    if (entry[option] === undefined) throw new InputError(`${source}: ${option}${alternative} is missing`);
    return entry[option];
  };
  const domain = (of: 'user' | 'project'): object => {
    const own = entry[`${of}_domain_id`] ?? entry[`${of}_domain_name`];
    const id = own ? entry[`${of}_domain_id`] : entry.domain_id;
    const name = entry[`${of}_domain_name`] ?? entry.domain_name;
    return id || !name ? { id: id ?? entry.default_domain ?? 'default' } : { name };
  };
  const user = (): object =>
    entry.user_id ? { id: entry.user_id } : { name: need('username', ' or user_id'), domain: domain('user') };

  if (entry.auth_type ? entry.auth_type.endsWith('credential') : entry.application_credential_secret) {
    const which = entry.application_credential_name && !entry.application_credential_id;
    const credential = which
      ? { name: entry.application_credential_name, user: user() }
      : { id: need('application_credential_id') };
    const secret = need('application_credential_secret');
    return { identity: { methods: ['application_credential'], application_credential: { ...credential, secret } } };
  }
  const identity = { methods: ['password'], password: { user: { ...user(), password: need('password') } } };
  const id = entry.project_id ?? entry.tenant_id;
  const project = id
    ? { id }
    : {
        name: entry.project_name ?? entry.tenant_name ?? need('project_name', ' or project_id'),
        domain: domain('project'),
      };
  return { identity, scope: { project } };
}
