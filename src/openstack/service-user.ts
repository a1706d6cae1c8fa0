// The Keystone user that Cinder itself logs in as.
import { InputError } from '../util/errors.ts';
import type { CinderConf } from './cinder-conf.ts';
import { type Credentials, credentialsOf } from './credentials.ts';

const SECTIONS = ['service_user', 'keystone_authtoken'];

/** keystoneauth's options, which clouds.yaml names alike. */
const LOGIN_OPTIONS = [
  'auth_url',
  'auth_type',
  'username',
  'user_id',
  'password',
  'project_id',
  'project_name',
  'tenant_id',
  'tenant_name',
  'user_domain_id',
  'user_domain_name',
  'project_domain_id',
  'project_domain_name',
  'default_domain_id',
  'default_domain_name',
  'application_credential_id',
  'application_credential_name',
  'application_credential_secret',
];

/** Gives `undefined` if cinder.conf holds no login, and throws if it holds only ones that can't be used. */
export function serviceUserOf(conf: CinderConf, source: string): Credentials | undefined {
  let fault: InputError | undefined;
  for (const section of SECTIONS) {
    try {
      const credentials = loginIn(conf, section, source);
      if (credentials) return credentials;
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      fault ??= error;
    }
  }
  if (fault) throw fault;
  return undefined;
}

function loginIn({ option }: CinderConf, section: string, source: string): Credentials | undefined {
  const loginSection = option(section, 'auth_section')?.toLowerCase() ?? section;
  const login = Object.fromEntries(LOGIN_OPTIONS.map((name) => [name, option(loginSection, name)]));
  if (!login.auth_url || !(login.password || login.application_credential_secret)) return undefined;
  // Both sections describe the same cloud, and deployment tools often describe it in only one.
  const shared = (name: string): string | undefined => option(section, name) ?? option('keystone_authtoken', name);
  const credentials = credentialsOf(
    {
      ...login,
      username: login.username ?? option(loginSection, 'user_name'),
      region_name: shared('region_name') ?? option('nova', 'region_name') ?? option('DEFAULT', 'os_region_name'),
      interface: shared('interface') ?? 'internal',
      cacert: shared('cafile'),
      cert: option(section, 'certfile'),
      key: option(section, 'keyfile'),
      insecure: option(section, 'insecure'),
    },
    `${source} [${loginSection}]`,
  );
  // `interface` is how Cinder reaches Keystone. Nova and Cinder may not be listed under it.
  return { ...credentials, otherInterfaces: ['internal', 'public'] };
}
