// Each service's empty database is migrated once for its installed version, and every cloud starts from a copy.
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cached } from '../../../support/debian-root.ts';
import { openstackPython } from './python.ts';

const MIGRATIONS = {
  keystone: 'from keystone.cmd.manage import main; sys.argv[0] = "keystone-manage"; sys.argv.append("db_sync"); main()',
  cinder: `from cinder import objects; objects.register_all()
from cinder.common import config; from cinder.db import migration
config.CONF(sys.argv[1:], project="cinder"); migration.db_sync()`,
  nova: `from nova import config; from nova.db import migration
config.parse_args(sys.argv); migration.db_sync(database="api"); migration.db_sync(database="main")`,
};

/** Cinder's migration copies its default quotas into the database. */
const NO_QUOTAS = '[DEFAULT]\nquota_volumes = -1\nquota_gigabytes = -1';

/** The services keep a reader open while they write, which SQLite allows only with a write-ahead log. */
const USE_WAL = 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute("PRAGMA journal_mode = WAL")';

/** Puts `<service>.db` into `dir`, and for Nova `nova-api.db` too. */
export async function copyDatabase(service: keyof typeof MIGRATIONS, dir: string) {
  const python = await openstackPython();
  const run = (code: string, ...rest: string[]) => python(['-c', code, ...rest]);
  const { stdout: version } = await run(`from importlib.metadata import version; print(version("${service}"))`);
  const migrated = await cached(`${service}-db`, [version, MIGRATIONS[service], NO_QUOTAS], async (out) => {
    // A chroot sees `dir`, but not the cache.
    const url = (name: string) => `connection = sqlite:///${dir}/${name}.db\nsqlite_synchronous = false`;
    const conf = join(dir, `migrate-${service}.conf`);
    writeFileSync(conf, `${NO_QUOTAS}\n[database]\n${url(service)}\n[api_database]\n${url(`${service}-api`)}\n`);
    await run(`import sys\n${MIGRATIONS[service]}`, '--config-file', conf);
    for (const name of service === 'nova' ? ['nova.db', 'nova-api.db'] : [`${service}.db`]) {
      await run(USE_WAL, join(dir, name));
      cpSync(join(dir, name), join(out, name));
    }
  });
  cpSync(migrated, dir, { recursive: true });
}
