import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { loadCredentials } from '../../src/openstack/credentials.ts';
import { InputError } from '../../src/util/errors.ts';

const root = mkdtempSync(join(tmpdir(), 'unmoor-'));
afterAll(() => rmSync(root, { recursive: true }));

/** Loads from a home directory that holds these files. */
function load(files: Record<string, string>, cloud?: string, env: NodeJS.ProcessEnv = {}) {
  const HOME = mkdtempSync(join(root, 'home-'));
  const dir = join(HOME, '.config/openstack');
  mkdirSync(dir, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  return loadCredentials({ cloud }, { HOME, ...env });
}

const CLOUDS = `clouds:
  prod:
    auth:
      auth_url: https://keystone.example:5000/v3
      username: unmoor
      password: 0123456
      project_name: service
      user_domain_name: Default
      project_domain_id: default
    region_name: RegionOne
    interface: internal
`;
const EXPECTED = {
  authUrl: 'https://keystone.example:5000/v3',
  auth: {
    identity: {
      methods: ['password'],
      password: { user: { name: 'unmoor', domain: { name: 'Default' }, password: '0123456' } },
    },
    scope: { project: { name: 'service', domain: { id: 'default' } } },
  },
  region: 'RegionOne',
  interface: 'internal',
  overrides: {},
  tls: { rejectUnauthorized: true },
};

test.each([
  ['as it is', CLOUDS],
  ['with a BOM and CRLF', `\uFEFF${CLOUDS.replaceAll('\n', '\r\n')}`],
  ['with bare CRs', CLOUDS.replaceAll('\n', '\r')],
  ['with quotes, comments and spacing', `---\n# ours\n${CLOUDS.replace(/: (.+)/g, ':   "$1"  # set\n')}`],
  ['with dashes in its keys', CLOUDS.replaceAll('_', '-')],
  ['with an unversioned address', CLOUDS.replace('/v3', '/')],
  ['with the old spelling of the interface', CLOUDS.replace('interface: internal', 'endpoint_type: internalURL')],
  ['with empty and unknown options', `${CLOUDS}    cacert:\n    key: null\n    identity_api_version: 3\n`],
  ['with a merge key', `base: &base\n  interface: internal\n${CLOUDS.replace('interface: internal', '<<: *base')}`],
  ['beside an empty entry', `${CLOUDS}  old:\n`],
])('clouds.yaml is read %s', (_, text) => {
  expect(load({ 'clouds.yaml': text }, 'prod')).toEqual(EXPECTED);
});

test('the password may come from secure.yaml or OS_PASSWORD', () => {
  const open = CLOUDS.replace(/ +password.*\n/, '');
  const secure = 'clouds:\n  prod:\n    auth:\n      password: 0123456\n';
  expect(load({ 'clouds.yaml': open, 'secure.yaml': secure }, 'prod')).toEqual(EXPECTED);
  expect(load({ 'clouds.yaml': open, 'secure.yaml': '' }, 'prod', { OS_PASSWORD: '0123456' })).toEqual(EXPECTED);
  expect(() => load({ 'clouds.yaml': open }, 'prod')).toThrow('cloud "prod": password is missing');
});

test("an openrc's variables give the same, and a named cloud wins over them", () => {
  const env = {
    OS_AUTH_URL: 'https://keystone.example:5000',
    OS_AUTH_TYPE: 'password',
    OS_USERNAME: 'unmoor',
    OS_PASSWORD: '0123456',
    OS_PROJECT_NAME: 'service',
    OS_USER_DOMAIN_NAME: 'Default',
    OS_REGION_NAME: 'RegionOne',
    OS_INTERFACE: 'internal',
    OS_CACERT: '',
  };
  expect(load({}, undefined, env)).toEqual(EXPECTED);
  expect(load({ 'clouds.yaml': CLOUDS }, 'prod', { ...env, OS_USERNAME: 'else', OS_PASSWORD: 'else' })).toEqual(
    EXPECTED,
  );
});

test('an application credential is sent without a scope', () => {
  const credential = '      application_credential_id: abc\n      application_credential_secret: s3\n';
  const text = `${CLOUDS.replace('    region', `${credential}    region`)}    auth_type: v3applicationcredential\n`;
  expect(load({ 'clouds.yaml': text })?.auth).toEqual({
    identity: { methods: ['application_credential'], application_credential: { id: 'abc', secret: 's3' } },
  });
});

test('an only cloud needs no name, and one of several is never guessed', () => {
  const two = { 'clouds.yaml': CLOUDS + CLOUDS.replace('clouds:\n  prod', '  staging') };
  expect(load({ 'clouds.yaml': CLOUDS })).toEqual(EXPECTED);
  expect(load(two)).toBeUndefined();
  expect(() => load(two, 'prd')).toThrow('one of its clouds: prod, staging');
});

test('certificates are verified unless that is turned off', () => {
  expect(load({ 'clouds.yaml': `${CLOUDS}    verify: False\n` })?.tls.rejectUnauthorized).toBe(false);
  expect(() => load({ 'clouds.yaml': `${CLOUDS}    cacert: /no/such.pem\n` })).toThrow('cannot read /no/such.pem');
});

test.each([
  ['password: 0123456', 'password: "Secret', /line \d+: not valid YAML/],
  ['password: 0123456', 'password: !Secret', /line 6: not valid YAML/],
  ['password: 0123456', 'password: *Secret', /quote any value/],
  ['password: 0123456', 'password: [Secret]', /password: must be text/],
  ['https://', 'https://me:Secret@', /auth_url: must not hold a user name or password/],
  ['https://', '', /auth_url: must be an http or https address/],
  ['interface: internal', 'auth_type: v3oidcpassword', /auth_type: must be password or/],
  ['clouds:', 'Secret:', /clouds: must map names to clouds/],
])('%s changed to %s is refused without quoting it', (from, to, message) => {
  const attempt = () => load({ 'clouds.yaml': CLOUDS.replace(from, to) }, 'prod');
  expect(attempt).toThrow(InputError);
  expect(attempt).toThrow(message);
  expect(attempt).not.toThrow(/Secret/);
});

const REGIONS = CLOUDS.replace(
  'region_name: RegionOne',
  'regions:\n      - RegionOne\n      - name: RegionTwo\n        values: { interface: admin }',
);

test("the region is OS_REGION_NAME's, or else the first that is listed", () => {
  const inRegion = (text: string, OS_REGION_NAME?: string) => load({ 'clouds.yaml': text }, 'prod', { OS_REGION_NAME });
  expect(inRegion(REGIONS)).toEqual(EXPECTED);
  expect(inRegion(REGIONS, 'RegionTwo')).toEqual({ ...EXPECTED, region: 'RegionTwo', interface: 'admin' });
  expect(inRegion(CLOUDS.replace(/ +region_name.*\n/, ''), 'RegionTwo')?.region).toBe('RegionTwo');
  expect(inRegion(CLOUDS.replace('RegionOne', 'RegionOne, RegionTwo'), 'RegionTwo')?.region).toBe('RegionTwo');
  expect(() => inRegion(CLOUDS, 'RegionTwo')).toThrow('OS_REGION_NAME is RegionTwo, but the cloud has only RegionOne');
});

test('a profile supplies what the entry leaves out', () => {
  const entry = `${CLOUDS.replace(/ +auth_url.*\n/, '')}    profile: ours\n`;
  const profiles =
    'public-clouds:\n  ours:\n    interface: admin\n    auth:\n      auth_url: https://keystone.example:5000\n';
  expect(load({ 'clouds.yaml': entry, 'clouds-public.yaml': profiles })).toEqual(EXPECTED);
  expect(() => load({ 'clouds.yaml': entry })).toThrow('its profile is in no clouds-public.yaml');
});

test.each([
  [
    'volume_endpoint_override: https://cinder.example/v3',
    { overrides: { 'block-storage': 'https://cinder.example/v3' } },
  ],
  ['volumev3_endpoint: https://cinder.example/v3', { overrides: { 'block-storage': 'https://cinder.example/v3' } }],
  ['compute_interface: admin', { interface: 'internal', compute: { interface: 'admin', region: 'RegionOne' } }],
  [
    'block_storage_region_name: Two',
    { region: 'RegionOne', 'block-storage': { interface: 'internal', region: 'Two' } },
  ],
  ['interface: [admin, public]', { interface: 'admin', otherInterfaces: ['public'] }],
  ['cacert: ~/.config/openstack/ca.pem', { tls: { ca: 'our CA' } }],
])('clouds.yaml takes %s', (line, expected) => {
  expect(load({ 'clouds.yaml': `${CLOUDS}    ${line}\n`, 'ca.pem': 'our CA' })).toMatchObject(expected);
});

test('default_domain_name stands for the domains that are not given', () => {
  expect(
    load({ 'clouds.yaml': CLOUDS.replace('user_domain_name: Default', 'default_domain_name: corp') })?.auth,
  ).toMatchObject({
    identity: { password: { user: { domain: { name: 'corp' } } } },
    scope: { project: { domain: { id: 'default' } } },
  });
});
