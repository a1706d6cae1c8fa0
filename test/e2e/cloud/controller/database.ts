// The controller's MariaDB. The services' schemas are migrated once, and every cloud starts from a copy.
import { cpSync } from 'node:fs';
import { vi } from 'vitest';
import { controllerRoot } from '../../../support/controller-root.ts';
import { cached } from '../../../support/debian-root.ts';
import type { Machine } from './machine.ts';
import { DATABASES, databaseUrl, PASSWORD } from './settings.ts';

const DATA = '/var/lib/mysql';
/** Snapshot isolation, the default from MariaDB 11.6, fails updates that OpenStack expects to succeed. */
const OPTIONS = `--no-defaults --user=root --datadir=${DATA} --innodb-log-file-size=16M --innodb-file-per-table=0 \
  --innodb-flush-log-at-trx-commit=0 --character-set-server=utf8mb3 --max-connections=1000 \
  --innodb-snapshot-isolation=OFF`;
const CLIENT = ['mariadb', '--no-defaults', '--socket=/run/mysqld.sock'];

const bootstrap = (user: string, role: string) =>
  `keystone-manage bootstrap --bootstrap-password ${PASSWORD} --bootstrap-region-id RegionOne \
    --bootstrap-username ${user} --bootstrap-project-name ${user} --bootstrap-role-name ${role}`;

const MIGRATIONS = [
  `keystone-manage db_sync; ${bootstrap('admin', 'admin')}
  ${bootstrap('service', 'admin')}; ${bootstrap('service', 'service')}`,
  'placement-manage db sync; glance-manage db_sync; cinder-manage db sync',
  'neutron-db-manage --config-file /etc/neutron/neutron.conf upgrade heads',
  // The cell's queue is a template, since its port differs from one cloud to the next.
  `nova-manage api_db sync; nova-manage cell_v2 map_cell0 --database_connection '${databaseUrl('nova_cell0')}'
  nova-manage cell_v2 create_cell --transport-url '{scheme}://{username}:{password}@{hostname}:{port}/'
  nova-manage db sync`,
];

/** The rows, with each column as text, or null. */
export async function query(machine: Machine, sql: string): Promise<Record<string, string | null>[]> {
  const table = await machine.run([...CLIENT, '--batch'], sql);
  const [columns, ...rows] = table.split('\n').map((line) => line.split('\t'));
  return rows.map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at] === 'NULL' ? null : row[at]])));
}

async function serve(machine: Machine) {
  await machine.start('mariadb', `mariadbd ${OPTIONS} --skip-networking --socket=/run/mysqld.sock --skip-grant-tables`);
  await vi.waitFor(() => query(machine, 'SELECT 1'), { timeout: 120_000, interval: 100 });
}

async function migrate(machine: Machine) {
  await machine.sh(`mariadb-install-db ${OPTIONS} --skip-test-db`);
  await serve(machine);
  await query(machine, DATABASES.map((name) => `CREATE DATABASE ${name};`).join('\n'));
  await Promise.all(MIGRATIONS.map(machine.sh));
  await machine.stop('mariadb', 'TERM');
}

/** The machine must have its settings files. */
export async function startDatabase(machine: Machine) {
  const migrated = await cached('cloud-db', [await controllerRoot(), OPTIONS, ...MIGRATIONS], async (out) => {
    await migrate(machine);
    cpSync(machine.path(DATA), out, { recursive: true });
  });
  cpSync(migrated, machine.path(DATA), { recursive: true });
  await serve(machine);
}
