// A real Keystone, Nova API and Cinder from Debian's packages, on loopback. Cinder's array is the Unisphere simulator.

import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, vi } from 'vitest';
import { stringify } from 'yaml';
import { startUnisphere } from '../../../../src/sim/unisphere/server.ts';
import { freePort } from '../../../../src/util/ports.ts';
import { copyDatabase } from './databases.ts';
import { PASSWORD, startKeystone, USERS, WAIT } from './keystone.ts';
import { startScript } from './python.ts';

const here = (name: string) => fileURLToPath(new URL(name, import.meta.url));

/** The backends: the hook's two drivers, Cinder's own, and one that the hook does not fit. */
const DRIVERS = {
  fc: 'unmoor_hooks.cinder_driver.PowerMaxFCDriver',
  stock: 'cinder.volume.drivers.dell_emc.powermax.iscsi.PowerMaxISCSIDriver',
  misfit: 'later_powermax.Driver',
  // Within one process, Cinder resumes only the last backend's deletes after a restart.
  iscsi: 'unmoor_hooks.cinder_driver.PowerMaxISCSIDriver',
};
export type Backend = keyof typeof DRIVERS;
export type RealCloud = Awaited<ReturnType<typeof startRealCloud>>;

export async function startRealCloud({ withNova = true } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-cloud-'));
  await Promise.all([
    copyDatabase('keystone', dir),
    copyDatabase('cinder', dir),
    withNova && copyDatabase('nova', dir),
  ]);
  const [keystonePort, cinderPort, novaPort] = [await freePort(), await freePort(), await freePort()];
  const [cinderUrl, novaUrl] = [`http://127.0.0.1:${cinderPort}/v3`, `http://127.0.0.1:${novaPort}/v2.1`];
  const unisphere = await startUnisphere({ dir });

  // Nova asks Neutron for a server's security groups whenever it shows one.
  const neutron = createServer((_, response) =>
    response.setHeader('content-type', 'application/json').end('{"ports": []}'),
  );
  await once(neutron.listen(0, '127.0.0.1'), 'listening');
  const network = `http://127.0.0.1:${(neutron.address() as AddressInfo).port}`;

  const authUrl = `http://127.0.0.1:${keystonePort}/v3`;
  const login = `auth_type = password\nauth_url = ${authUrl}\nusername = unmoor\npassword = ${PASSWORD}
project_name = service\nuser_domain_id = default\nproject_domain_id = default`;
  const write = (name: string, defaults: string, rest: string) => {
    const file = join(dir, `${name}.conf`);
    const text = `[DEFAULT]\nhost = controller\nmy_ip = 127.0.0.1\nstate_path = ${dir}\ntransport_url = fake:/
log_file = ${dir}/${name}.log\n${defaults}
[database]\nconnection = sqlite:///${dir}/${name}.db\nsqlite_synchronous = false
[oslo_concurrency]\nlock_path = ${dir}
[keystone_authtoken]\nwww_authenticate_uri = ${authUrl}\nservice_token_roles_required = true\n${login}\n${rest}`;
    writeFileSync(file, text);
    return file;
  };
  const hookSocket = join(dir, 'hook.sock');
  const backends = Object.entries(DRIVERS).map(([name, volume_driver]) =>
    unisphere.backendSection(name, { volume_driver, interval: '1' }),
  );
  const cinderConf = write(
    'cinder',
    `enabled_backends = ${Object.keys(DRIVERS)}\nosapi_volume_listen = 127.0.0.1\nosapi_volume_listen_port = ${cinderPort}
quota_volumes = -1\nquota_gigabytes = -1\nosapi_max_limit = 2\napi_paste_config = ${here('api-paste.ini')}\nscheduler_driver_init_wait_time = 1
volume_service_inithost_offload = true`,
    `[nova]\n${login}\n[unmoor]\nsocket = ${hookSocket}\nworker_wait = 1\nreply_wait = 120\n${backends.join('\n')}`,
  );
  const novaConf = write(
    'nova',
    `osapi_compute_listen = 127.0.0.1\nosapi_compute_listen_port = ${novaPort}\nservice_down_time = 3600`,
    `[api_database]\nconnection = sqlite:///${dir}/nova-api.db\nsqlite_synchronous = false
[wsgi]\napi_paste_config = ${here('api-paste.ini')}`,
  );
  const cloudsFile = join(dir, 'clouds.yaml');
  const auth = { auth_url: authUrl, password: PASSWORD, project_name: 'service' };
  const clouds = Object.fromEntries(Object.keys(USERS).map((username) => [username, { auth: { ...auth, username } }]));
  writeFileSync(cloudsFile, stringify({ clouds }));

  let [keystone, nova, cinder] = await Promise.all([
    startKeystone(dir, keystonePort, { network, compute: novaUrl, volumev3: `${cinderUrl}/$(project_id)s` }),
    withNova ? startScript('run_nova.py', novaConf) : undefined,
    startScript('run_cinder.py', cinderConf),
  ]);
  const volumeApi = (method: string, path: string, body?: object) =>
    keystone.asAdmin(method, `${cinderUrl}/${keystone.project}${path}`, body, {
      'openstack-api-version': 'volume 3.27',
    });
  const backendsWithPools = async () => {
    const { pools = [] } = (await volumeApi('GET', '/scheduler-stats/get_pools')).body;
    return new Set(pools.map(({ name }: { name: string }) => name.split('#')[0])).size;
  };
  const poolsAreUp = () => vi.waitFor(async () => expect(await backendsWithPools()).toBe(backends.length), WAIT);
  await poolsAreUp();

  return {
    unisphere,
    keystone,
    cloudsFile,
    cinderConf,
    hookSocket,
    volumeApi,
    computeApi: (method: string, path: string, body?: object) =>
      keystone.asAdmin(method, `${novaUrl}${path}`, body, { 'openstack-api-version': 'compute 2.79' }),
    seedNova: nova?.call,
    seedCinder: (name: string, args?: object) => cinder.call(name, args),
    cinderLog: () => readFileSync(join(dir, 'cinder.log'), 'utf8'),
    /** `kill -9`, and a new start on the same database. */
    async restartCinder() {
      await cinder.kill();
      cinder = await startScript('run_cinder.py', cinderConf);
      await poolsAreUp();
    },
    async close() {
      neutron.close().closeAllConnections();
      await Promise.all([cinder.kill(), nova?.kill(), keystone.stop(), unisphere.close()]);
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
