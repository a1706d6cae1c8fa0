// The settings files of the controller's services, and of nova-compute.
import { randomBytes } from 'node:crypto';
import { stringify } from 'yaml';
import { freePort } from '../../../../src/util/ports.ts';

export const PASSWORD = 'lab-Secret-1';
export const DATABASES = ['keystone', 'placement', 'glance', 'neutron', 'cinder', 'nova', 'nova_api', 'nova_cell0'];
export const APIS = ['keystone', 'placement', 'glance', 'neutron', 'nova', 'cinder'] as const;
const LISTENERS = [...APIS, 'rabbit', 'epmd', 'erlang'] as const;
const FIXED_KEY = '5a'.repeat(32);

export type Ports = Record<(typeof LISTENERS)[number], number>;
type Sections = Record<string, Record<string, string | number | boolean>>;

export async function choosePorts() {
  const ports = new Set<number>();
  while (ports.size < LISTENERS.length) ports.add(await freePort());
  return Object.fromEntries(LISTENERS.map((name, at) => [name, [...ports][at]])) as Ports;
}

export const ini = (sections: Sections) =>
  Object.entries(sections)
    .flatMap(([name, options]) => [`[${name}]`, ...Object.entries(options).map((pair) => pair.join(' = ')), ''])
    .join('\n');

export const databaseUrl = (name: string) => `mysql+pymysql://root@localhost/${name}?unix_socket=/run/mysqld.sock`;

/** By service type. */
export const catalog = (ports: Ports) => ({
  identity: `http://127.0.0.1:${ports.keystone}/v3`,
  placement: `http://127.0.0.1:${ports.placement}`,
  image: `http://127.0.0.1:${ports.glance}`,
  network: `http://127.0.0.1:${ports.neutron}`,
  compute: `http://127.0.0.1:${ports.nova}/v2.1`,
  volumev3: `http://127.0.0.1:${ports.cinder}/v3`,
});

const login = (ports: Ports, username: string) => ({
  auth_url: catalog(ports).identity,
  username,
  password: PASSWORD,
  project_name: username,
  user_domain_id: 'default',
  project_domain_id: 'default',
});
const cloud = (ports: Ports, user: string) => ({ auth: login(ports, user), volume_api_version: '3.70' });
const serviceLogin = (ports: Ports) => ({ auth_type: 'password', ...login(ports, 'service') });
const transportUrl = (ports: Ports) => `rabbit://guest:guest@127.0.0.1:${ports.rabbit}/`;

/** What every service has. Heartbeats are off, since an emulated guest can be too busy to send them. */
const common = (ports: Ports): Sections => ({
  keystone_authtoken: { ...serviceLogin(ports), interface: 'public', service_token_roles_required: true },
  service_user: { ...serviceLogin(ports), send_service_user_token: true },
  oslo_concurrency: { lock_path: '/tmp' },
  oslo_messaging_rabbit: { heartbeat_timeout_threshold: 0 },
});

/** What the controller's nova.conf and a compute host's have in common. */
export const novaSections = (ports: Ports): Sections => ({
  ...common(ports),
  DEFAULT: {
    transport_url: transportUrl(ports),
    rpc_response_timeout: 300,
    report_interval: 60,
    service_down_time: 3600,
    allow_resize_to_same_host: true,
    max_concurrent_builds: 4,
  },
  placement: serviceLogin(ports),
  neutron: serviceLogin(ports),
  cinder: serviceLogin(ports),
  key_manager: { backend: 'nova.keymgr.conf_key_mgr.ConfKeyManager', fixed_key: FIXED_KEY },
  vnc: { enabled: false },
});

/** Needs the backends' sections after it. */
export const cinderSettings = (ports: Ports, backends: string[]) =>
  ini({
    ...common(ports),
    DEFAULT: {
      transport_url: transportUrl(ports),
      my_ip: '127.0.0.1',
      state_path: '/tmp',
      api_paste_config: '/usr/share/cinder-common/api-paste.ini',
      enabled_backends: backends.join(),
      quota_volumes: -1,
      quota_gigabytes: -1,
      rpc_response_timeout: 300,
      scheduler_driver_init_wait_time: 1,
    },
    database: { connection: databaseUrl('cinder') },
    nova: serviceLogin(ports),
    key_manager: { backend: 'cinder.keymgr.conf_key_mgr.ConfKeyManager', fixed_key: FIXED_KEY },
  });

/** By path. */
export const settingsFiles = (ports: Ports) => ({
  '/etc/keystone/keystone.conf': ini({
    database: { connection: databaseUrl('keystone') },
    identity: { password_hash_rounds: 4 },
    token: { expiration: 86_400 },
    cache: { enabled: true, backend: 'dogpile.cache.memory' },
  }),
  '/etc/keystone/fernet-keys/0': `${randomBytes(32).toString('base64url')}=`,
  '/etc/placement/placement.conf': ini({
    ...common(ports),
    placement_database: { connection: databaseUrl('placement') },
  }),
  '/etc/glance/glance-api.conf': ini({
    ...common(ports),
    DEFAULT: { enabled_backends: 'files:file' },
    database: { connection: databaseUrl('glance') },
    paste_deploy: { flavor: 'keystone', config_file: '/usr/share/glance-common/glance-api-paste.ini' },
    glance_store: { default_backend: 'files' },
    files: { filesystem_store_datadir: '/var/lib/glance/images' },
  }),
  '/etc/neutron/neutron.conf': ini({
    ...common(ports),
    DEFAULT: {
      transport_url: transportUrl(ports),
      core_plugin: 'ml2',
      api_paste_config: '/usr/share/neutron-common/api-paste.ini',
    },
    database: { connection: databaseUrl('neutron') },
  }),
  '/etc/neutron/plugins/ml2/ml2_conf.ini': ini({ ml2: { type_drivers: 'local' } }),
  '/etc/nova/nova.conf': ini({
    ...novaSections(ports),
    database: { connection: databaseUrl('nova') },
    api_database: { connection: databaseUrl('nova_api') },
    conductor: { workers: 1 },
    scheduler: { workers: 1, max_attempts: 1, discover_hosts_in_cells_interval: 2 },
    quota: { driver: 'nova.quota.NoopQuotaDriver' },
  }),
  '/etc/cinder/cinder.conf': cinderSettings(ports, []),
  '/etc/rabbitmq/rabbitmq.conf': `listeners.tcp.local = 127.0.0.1:${ports.rabbit}\ndistribution.listener.interface = 127.0.0.1\n`,
  '/etc/openstack/clouds.yaml': stringify({
    clouds: { admin: cloud(ports, 'admin'), service: cloud(ports, 'service') },
  }),
});
