// Turns a cloud's options into what a Keystone session needs.
import { z } from 'zod';
import { flag } from '../config/values.ts';
import { InputError, validate } from '../util/errors.ts';
import { expandHome, readText } from '../util/files.ts';
import { type CloudChoice, type CloudOptions, findCloud } from './clouds-file.ts';

export type ServiceType = 'compute' | 'block-storage';

/** Which of the catalog's endpoints are used. */
export interface EndpointChoice {
  region?: string;
  interface: string;
  /** Used, in order, for a service that the catalog does not list under `interface`. */
  otherInterfaces?: string[];
}

export interface Credentials extends EndpointChoice {
  /** Ends in `/v3`. */
  authUrl: string;
  /** The `auth` object of Keystone's token request. */
  auth: object;
  /** For a service with a region or an interface of its own. */
  compute?: EndpointChoice;
  'block-storage'?: EndpointChoice;
  overrides: Partial<Record<ServiceType, string>>;
  tls: { rejectUnauthorized: boolean; ca?: string; cert?: string; key?: string };
}

/** What an option for one service may start with, best first. */
const PREFIXES: Record<ServiceType, string[]> = {
  compute: ['compute'],
  'block-storage': ['block_storage', 'volumev3', 'volume', 'block_store'],
};

const text = z.string('must be text').optional();
const url = z
  .url({ protocol: /^https?$/, error: 'must be an http or https address' })
  .refine((address) => !/^[^/]*\/\/[^/]*@/.test(address), 'must not hold a user name or password');
const lowerCase = z.string().trim().toLowerCase();

const interfaceName = lowerCase
  .regex(/^(public|internal|admin)(url)?$/, 'must be public, internal or admin')
  .transform((name) => name.replace(/url$/, ''));
const interfaces = z.preprocess(
  (names) => (typeof names === 'string' ? names.split(',') : names),
  z.array(interfaceName),
);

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
  default_domain_id: text,
  default_domain_name: text,
  application_credential_id: text,
  application_credential_name: text,
  application_credential_secret: text,
  cacert: text,
  cert: text,
  key: text,
  verify: flag.default(true),
  insecure: flag.default(false),
});
type CloudEntry = z.infer<typeof entrySchema>;

/** Gives `undefined` when no cloud is configured, and throws when one is named but unusable. */
export function loadCredentials(choice: CloudChoice, env: NodeJS.ProcessEnv = process.env): Credentials | undefined {
  const found = findCloud(choice, env);
  return found && credentialsOf(found.options, found.source, env.HOME);
}

/** `options` have the names that they have in clouds.yaml. */
export function credentialsOf(options: CloudOptions, source: string, home?: string): Credentials {
  const entry = validate(entrySchema, options, source);
  const first = <T>(schema: z.ZodType<T>, names: string[]): T | undefined => {
    const name = names.find((each) => options[each] !== undefined);
    return name === undefined ? undefined : validate(schema, options[name], `${source}: ${name}`);
  };
  const namesFor = (service: ServiceType, ...suffixes: string[]): string[] =>
    suffixes.flatMap((suffix) => PREFIXES[service].map((prefix) => `${prefix}_${suffix}`));

  const region = first(text, ['region_name']);
  const kinds = first(interfaces, ['interface', 'endpoint_type']) ?? [];
  const ownChoice = (service: ServiceType): EndpointChoice | undefined => {
    const ownRegion = first(text, namesFor(service, 'region_name'));
    const ownKinds = first(interfaces, namesFor(service, 'interface', 'endpoint_type'));
    return ownRegion || ownKinds ? endpointChoice(ownRegion ?? region, ownKinds ?? kinds) : undefined;
  };
  const override = (service: ServiceType): string | undefined =>
    first(url, namesFor(service, 'endpoint_override', 'endpoint'));
  const pem = (file: string | undefined): string | undefined => file && readText(expandHome(file, home));
  return {
    authUrl: `${entry.auth_url.replace(/\/+$/, '').replace(/\/v(3|2\.0)$/, '')}/v3`,
    auth: authOf(entry, source),
    ...endpointChoice(region, kinds),
    compute: ownChoice('compute'),
    'block-storage': ownChoice('block-storage'),
    overrides: { compute: override('compute'), 'block-storage': override('block-storage') },
    tls: {
      rejectUnauthorized: entry.verify && !entry.insecure,
      ca: pem(entry.cacert),
      cert: pem(entry.cert),
      key: pem(entry.key ?? entry.cert),
    },
  };
}

function endpointChoice(region: string | undefined, [best = 'public', ...others]: string[]): EndpointChoice {
  return { region, interface: best, otherInterfaces: others.length > 0 ? others : undefined };
}

function authOf(entry: CloudEntry, source: string): object {
  const usesCredential = entry.auth_type
    ? entry.auth_type.endsWith('credential')
    : Boolean(entry.application_credential_secret);
  return usesCredential ? applicationCredentialAuth(entry, source) : passwordAuth(entry, source);
}

function applicationCredentialAuth(entry: CloudEntry, source: string): object {
  const { application_credential_id: id, application_credential_name: name } = entry;
  const credential =
    name && !id ? { name, user: userOf(entry, source) } : { id: need(id, 'application_credential_id', source) };
  const secret = need(entry.application_credential_secret, 'application_credential_secret', source);
  return { identity: { methods: ['application_credential'], application_credential: { ...credential, secret } } };
}

function passwordAuth(entry: CloudEntry, source: string): object {
  const user = { ...userOf(entry, source), password: need(entry.password, 'password', source) };
  return { identity: { methods: ['password'], password: { user } }, scope: { project: projectOf(entry, source) } };
}

function userOf(entry: CloudEntry, source: string): object {
  if (entry.user_id) return { id: entry.user_id };
  return { name: need(entry.username, 'username or user_id', source), domain: domainOf(entry, 'user') };
}

function projectOf(entry: CloudEntry, source: string): object {
  const id = entry.project_id ?? entry.tenant_id;
  if (id) return { id };
  const name = need(entry.project_name ?? entry.tenant_name, 'project_name or project_id', source);
  return { name, domain: domainOf(entry, 'project') };
}

/** The user's or project's own domain wins over the shared one, and that over the default. An id wins over a name. */
function domainOf(entry: CloudEntry, owner: 'user' | 'project'): object {
  const candidates = [
    { id: entry[`${owner}_domain_id`], name: entry[`${owner}_domain_name`] },
    { id: entry.domain_id, name: entry.domain_name },
    { id: entry.default_domain_id ?? entry.default_domain, name: entry.default_domain_name },
  ];
  for (const { id, name } of candidates) {
    if (id) return { id };
    if (name) return { name };
  }
  return { id: 'default' };
}

function need(value: string | undefined, option: string, source: string): string {
  if (value === undefined) throw new InputError(`${source}: ${option} is missing`);
  return value;
}
