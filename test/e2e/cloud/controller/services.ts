// Debian 13's own OpenStack services, on MariaDB and RabbitMQ, with the APIs under uWSGI as Debian runs them.
import { vi } from 'vitest';
import { isListening } from '../../../../src/util/ports.ts';
import { query, startDatabase } from './database.ts';
import { bootMachine, type Machine } from './machine.ts';
import { APIS, catalog, choosePorts, type Ports, settingsFiles } from './settings.ts';

const START = { timeout: 300_000, interval: 500 };

const APPLICATIONS = {
  keystone: '--module keystone.wsgi.api',
  placement: '--module placement.wsgi.api',
  glance: '--wsgi-file /usr/bin/glance-wsgi-api',
  // No server has a port, but Nova asks Neutron about each one that it shows or deletes.
  // A worker fails to list ports until some other query has made SQLAlchemy configure its models.
  neutron: `--eval 'from neutron.wsgi.api import application; import sqlalchemy.orm as orm; orm.configure_mappers()'`,
  nova: '--module nova.wsgi.osapi_compute',
  cinder: '--module cinder.wsgi.api',
};

export type Controller = Awaited<ReturnType<typeof startController>>;

async function startRabbit(machine: Machine, ports: Ports) {
  const environment = `ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=${ports.epmd} RABBITMQ_DIST_PORT=${ports.erlang} \
    RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_LOGS=- RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+sbwt none +S 1'`;
  await machine.start('rabbit', `${environment} /usr/lib/rabbitmq/bin/rabbitmq-server`);
  await vi.waitUntil(() => isListening({ host: '127.0.0.1', port: ports.rabbit }), START);
}

async function writeCatalog(machine: Machine, ports: Ports) {
  const rows = Object.entries(catalog(ports)).flatMap(([type, url]) => [
    `INSERT INTO service (id, type, extra) VALUES ('${type}', '${type}', '{"name": "${type}"}');`,
    `INSERT INTO endpoint (id, service_id, interface, region_id, url, extra)
      VALUES ('${type}', '${type}', 'public', 'RegionOne', '${url}', '{}');`,
  ]);
  await query(machine, ['USE keystone;', ...rows].join('\n'));
}

async function startApi(machine: Machine, name: (typeof APIS)[number], port: number) {
  const options = `--master --need-app --processes 3 --socket-timeout 300 --buffer-size 65535 --add-header 'Connection: close'`;
  const command = `uwsgi-core --plugin python3 ${options} --http-socket 127.0.0.1:${port} ${APPLICATIONS[name]}`;
  await machine.start(`${name}-api`, command);
  const answers = () => fetch(`http://127.0.0.1:${port}/`).then((reply) => reply.text());
  await vi.waitFor(answers, START).catch(() => {
    throw new Error(`${name}'s API did not start:\n${machine.log(`${name}-api`).slice(-4000)}`);
  });
}

/** Everything but cinder-volume, which needs an array. `ready` is when all of it answers. */
export async function startController() {
  const [machine, ports] = await Promise.all([bootMachine(), choosePorts()]);
  for (const [file, text] of Object.entries(settingsFiles(ports))) machine.write(file, text);

  async function startServices() {
    await machine.sh('cp /usr/share/nova-common/api-paste.ini /etc/nova');
    await Promise.all([startRabbit(machine, ports), startDatabase(machine).then(() => writeCatalog(machine, ports))]);
    await Promise.all(APIS.map((name) => startApi(machine, name, ports[name])));
    // Nova's services give up if Placement does not answer when they start.
    for (const name of ['nova-conductor', 'nova-scheduler', 'cinder-scheduler']) await machine.start(name, name);
  }

  return { ...machine, ports, ready: startServices(), query: (sql: string) => query(machine, sql) };
}
