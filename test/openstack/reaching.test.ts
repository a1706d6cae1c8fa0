// How the control worker gets in to Keystone and Unisphere: whose login, how often, by which route, and on whose word.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { arraySection } from '../../src/config/sections/array.ts';
import { loadSettings } from '../../src/config/settings.ts';
import { cloudOf } from '../../src/openstack/cloud-source.ts';
import { type OpenStack, startOpenStack } from '../../src/sim/openstack/server.ts';
import { startUnisphere } from '../../src/sim/unisphere/server.ts';
import { proxyFor } from '../../src/util/http.ts';
import { UnisphereServer } from '../../src/vmax/unisphere/server.ts';

const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
const cinderConf = join(dir, 'cinder.conf');
let openstack: OpenStack;
let unisphere: Awaited<ReturnType<typeof startUnisphere>>;
beforeAll(async () => {
  [openstack, unisphere] = await Promise.all([startOpenStack({ dir }), startUnisphere({ dir })]);
});
afterEach(() => void vi.useRealTimers().unstubAllEnvs());
afterAll(async () => {
  await Promise.all([openstack.close(), unisphere.close()]);
  rmSync(dir, { recursive: true });
});

const login = (section: string, password = openstack.password) =>
  `[${section}]\nauth_url = ${openstack.url}/identity\nusername = unmoor\npassword = ${password}\nproject_name = service\n`;
const logins = () => openstack.requests.filter((line) => line.includes('/auth/tokens')).length;

function cloudWith(text: string, env: NodeJS.ProcessEnv = {}) {
  writeFileSync(cinderConf, text);
  return cloudOf(loadSettings({ config: '/dev/null', cinderConf }, {}), { HOME: dir, ...env });
}

test.each([
  ['[service_user]', () => login('service_user') + login('keystone_authtoken', 'wrong')],
  ['[keystone_authtoken]', () => `[service_user]\nauth_type = password\n${login('keystone_authtoken')}`],
  ['an auth_section', () => `[keystone_authtoken]\nauth_section = ours\ninterface = admin\n${login('ours')}`],
])("with no cloud configured, Cinder's own login in %s is borrowed", async (_, text) => {
  const cloud = cloudWith(text());
  expect(cloud.borrowed).toBe(true);
  expect(await cloud.cinder.arrays()).toEqual([unisphere.array.serial]);
});

test('a configured cloud comes first, and without any login there is none', () => {
  expect(cloudWith(login('service_user'), { OS_CLIENT_CONFIG_FILE: openstack.cloudsFile }).borrowed).toBe(false);
  expect(cloudWith('[keystone_authtoken]\nauth_type = password')).toBeUndefined();
});

test("a borrowed login keeps to Cinder's region", async () => {
  const { cinder } = cloudWith(`${login('service_user')}[keystone_authtoken]\nregion_name = Elsewhere`);
  await expect(cinder.arrays()).rejects.toThrow('in region Elsewhere');
});

test('a rejected password is tried only now and then, and a corrected one at once', async () => {
  const { cinder } = cloudWith(login('service_user', 'mistyped'));
  const before = logins();
  for (let call = 0; call < 20; call++) await expect(cinder.arrays()).rejects.toThrow('rejected the credentials');
  expect(logins() - before).toBe(2);
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 20_000 });
  for (let call = 0; call < 20; call++) await expect(cinder.arrays()).rejects.toThrow('rejected the credentials');
  expect(logins() - before).toBe(3);
  expect(await cloudWith(login('service_user')).cinder.arrays()).toEqual([unisphere.array.serial]);
});

async function version(address: { host?: string; caPath?: string }, options: Record<string, string> = {}) {
  const { port, login, password } = unisphere;
  const where = { host: '127.0.0.1', port, login, password, ...address };
  const server = new UnisphereServer(where, arraySection.parse(options), () => undefined);
  onTestFinished(() => server.close());
  return (await server.send('GET', '/version')).status;
}

test("ca_file stands in for a backend's CA that is absent or another", async () => {
  const ca_file = unisphere.caFile;
  await expect(version({ caPath: '/no/such.pem' })).rejects.toThrow('cannot read /no/such.pem');
  expect(await version({ caPath: '/no/such.pem' }, { ca_file })).toBe(200);
  expect(await version({ caPath: openstack.cloudsFile }, { ca_file })).toBe(200);
});

test("with no CA named, the environment's bundle is trusted", async () => {
  await expect(version({})).rejects.toThrow('not trusted');
  vi.stubEnv('REQUESTS_CA_BUNDLE', unisphere.caFile);
  expect(await version({})).toBe(200);
});

test('Unisphere is reached through https_proxy, and its certificate is still checked', async () => {
  const proxy = createServer().on('connect', (_, socket) => {
    const upstream = connect(unisphere.port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    for (const end of [socket, upstream]) end.on('error', () => undefined);
    socket.pipe(upstream).pipe(socket);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  vi.stubEnv('https_proxy', `127.0.0.1:${proxy.address().port}`);
  const host = 'unisphere.invalid';
  expect(await version({ host }, { verify_certificates: 'false' })).toBe(200);
  await expect(version({ host, caPath: unisphere.caFile })).rejects.toThrow('not trusted');
});

test.each([
  ['https://u4p.example.org', '', true],
  ['http://u4p.example.org', '', false],
  ['https://127.0.0.1', '', false],
  ['https://u4p.example.org', 'other, .example.org', false],
  ['https://u4p.example.org:8443', 'u4p.example.org:8443', false],
  ['https://u4p.example.org', 'ample.org', true],
  ['https://192.0.2.7', '192.0.2.0/24', false],
  ['https://[2001:db8::1]', '192.0.2.0/24', true],
])('%s with no_proxy=%s goes through https_proxy: %s', (url, NO_PROXY, proxied) => {
  expect(proxyFor(new URL(url), { https_proxy: 'http://proxy', NO_PROXY }) !== undefined).toBe(proxied);
});
