// Debian's Keystone on SQLite and loopback, with the simulator's users.
import { randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { vi } from 'vitest';
import { isListening } from '../../../../src/util/ports.ts';
import { openstackPython } from './python.ts';

export const PASSWORD = 'real-Keystone#1';
export const WAIT = { timeout: 180_000, interval: 200 };
export const USERS = { unmoor: ['admin', 'service'], admin: ['admin'], nova: ['service'], tenant: ['member'] };

export async function startKeystone(dir: string, port: number, catalog: Record<string, string>) {
  const url = `http://127.0.0.1:${port}/v3`;
  const keys = join(dir, 'keys');
  mkdirSync(keys, { mode: 0o700 });
  writeFileSync(join(keys, '0'), `${randomBytes(32).toString('base64url')}=`);
  const conf = join(dir, 'keystone.conf');
  const repositories = ['fernet_tokens', 'fernet_receipts', 'credential'].map(
    (name) => `[${name}]\nkey_repository = ${keys}`,
  );
  const sections = [
    `[DEFAULT]\nlog_file = ${dir}/keystone.log`,
    `[database]\nconnection = sqlite:///${dir}/keystone.db\nsqlite_synchronous = false`,
    '[identity]\npassword_hash_rounds = 4',
  ];
  writeFileSync(conf, [...sections, ...repositories].join('\n'));
  const python = await openstackPython();
  const manage = (...args: string[]) => python(['/usr/bin/keystone-manage', '--config-file', conf, ...args]);
  const endpoints = ['public', 'internal'].flatMap((kind) => [`--bootstrap-${kind}-url`, url]);
  const names = ['--bootstrap-project-name', 'service', '--bootstrap-region-id', 'RegionOne'];
  await manage('bootstrap', '--bootstrap-password', PASSWORD, ...names, ...endpoints);
  const server = python(['/usr/bin/keystone-wsgi-public', '--host', '127.0.0.1', '--port', `${port}`], {
    env: { OS_KEYSTONE_CONFIG_FILES: conf },
    reject: false,
  });
  await vi.waitUntil(() => isListening({ host: '127.0.0.1', port }), WAIT);

  const send = async (method: string, address: string, headers: Record<string, string>, body?: object) => {
    const init = { method, headers: { 'content-type': 'application/json', ...headers }, body: JSON.stringify(body) };
    const response = await fetch(address, init);
    const text = await response.text();
    return { status: response.status, headers: response.headers, body: text && JSON.parse(text) };
  };
  const domain = { id: 'default' };
  const identity = { methods: ['password'], password: { user: { name: 'admin', domain, password: PASSWORD } } };
  const login = await send(
    'POST',
    `${url}/auth/tokens`,
    {},
    { auth: { identity, scope: { project: { name: 'service', domain } } } },
  );
  const token = { 'x-auth-token': login.headers.get('x-subject-token') as string };
  /** A request as the administrator, to any of the services. */
  const asAdmin = (method: string, address: string, body?: object, headers = {}) =>
    send(method, address, { ...token, ...headers }, body);
  const create = async (kind: string, row: object) =>
    (await asAdmin('POST', `${url}/${kind}s`, { [kind]: row })).body[kind].id;

  const project: string = login.body.token.project.id;
  // Later releases than Zed have this role already, and refuse a second.
  await asAdmin('POST', `${url}/roles`, { role: { name: 'service' } });
  const { roles } = (await asAdmin('GET', `${url}/roles`)).body;
  for (const [name, granted] of Object.entries(USERS).filter(([user]) => user !== 'admin')) {
    const user = await create('user', { name, password: PASSWORD });
    for (const role of roles.filter((each: { name: string }) => granted.includes(each.name))) {
      await asAdmin('PUT', `${url}/projects/${project}/users/${user}/roles/${role.id}`);
    }
  }
  for (const [type, address] of Object.entries(catalog)) {
    const service_id = await create('service', { type, name: type });
    await create('endpoint', { service_id, interface: 'public', region_id: 'RegionOne', url: address });
  }
  return {
    url,
    project,
    asAdmin,
    async addApplicationCredential(name: string): Promise<{ id: string; secret: string }> {
      const address = `${url}/users/${login.body.token.user.id}/application_credentials`;
      return (await asAdmin('POST', address, { application_credential: { name } })).body.application_credential;
    },
    async stop() {
      server.kill('SIGKILL');
      await server;
    },
  };
}
