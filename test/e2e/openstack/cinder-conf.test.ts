// unmoor reads cinder.conf as the real oslo.config and Cinder do.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseIni } from '../../../src/config/ini.ts';
import { CINDER_VOLUME, readSetting } from '../../../src/config/oslo.ts';
import { readBackends } from '../../../src/openstack/cinder-conf.ts';
import { directoryWith } from '../../support/config-files.ts';
import { openstackPython } from './services/python.ts';

const python = await openstackPython();

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const oslo = async (args: string[], input = '') =>
  JSON.parse((await python([here('oslo_reader.py'), ...args], { input })).stdout);

test('whatever oslo.config parses, unmoor parses alike', async () => {
  const soup = fc.string({ unit: fc.constantFrom(...`aB =:#;"'$\\[]\t,é`), maxLength: 6 });
  const line = fc.oneof(
    soup,
    soup.map((value) => `  ${value}`),
    fc.constantFrom('[one]', '[ONE]', '[DEFAULT]', '[default]', '[ one ]'),
    fc
      .tuple(fc.constantFrom('key', 'Key', 'a b'), fc.constantFrom('=', ' = ', ': '), soup)
      .map((parts) => parts.join('')),
  );
  const file = fc.array(line, { maxLength: 6 }).map((lines) => ['[one]', ...lines].join('\n'));
  const texts = fc.sample(file, { seed: 4, numRuns: 20_000 });
  const parsed = await oslo(['ini'], JSON.stringify(texts));
  const accepted = texts.map((text, at) => [text, parsed[at]]).filter(([, sections]) => sections);
  expect(accepted.length).toBeGreaterThan(3000);
  for (const [text, sections] of accepted) {
    const ours = [...parseIni(text, 'test')].map(([name, options]) => [name, Object.fromEntries(options)]);
    expect(Object.fromEntries(ours), text).toEqual(sections);
  }
});

test("each backend's addresses and logins are those that Cinder would use", async () => {
  const file = here('../../openstack/cinder.conf');
  const cinder = await oslo(['backends', file]);
  const server = (options) => ({
    host: options.san_ip,
    port: Number(options.san_api_port ?? 8443),
    login: options.san_login,
    password: options.san_password,
    caPath: options.driver_ssl_cert_path,
  });
  // This Cinder no longer knows the vmax_* names of the last backend.
  const current = readBackends(file).slice(0, -1);
  expect(current).toHaveLength(2);
  for (const { name, serial, primary, backups } of current) {
    const options = cinder[name];
    expect({ serial, primary, backups }).toEqual({
      serial: options.powermax_array,
      primary: server(options),
      backups: (options.u4p_failover_target ?? []).map(server),
    });
  }
});

const ORDER = `
import sys
from oslo_config import cfg
cfg.CONF.register_opt(cfg.MultiStrOpt("seen"))
cfg.CONF(sys.argv[1:], project="cinder", prog="cinder-volume")
print(*cfg.CONF.seen)`;

test.each(['', '--config-file=@cinder.conf', '--config-dir @extra', '--config-dir @extra --config-file @cinder.conf'])(
  'with the arguments "%s", files are merged in the order of oslo.config',
  async (flags) => {
    const fragments = [
      'cinder.conf.d/9',
      'cinder.conf.d/10',
      'cinder.conf.d/.hidden',
      'cinder-volume.conf.d/a',
      'extra/x',
    ];
    const files = ['cinder', 'cinder-volume', ...fragments].map((name) => [
      `.cinder/${name}.conf`,
      `[DEFAULT]\nseen = ${name}`,
    ]);
    const HOME = directoryWith(Object.fromEntries(files));
    const args = flags.replaceAll('@', join(HOME, '.cinder/'));
    const { stdout } = await python(['-c', ORDER, ...args.split(' ').filter(Boolean)], {
      env: { HOME },
    });
    const ours = readSetting(CINDER_VOLUME, args || join(HOME, '.cinder/cinder.conf'));
    expect(ours.get('DEFAULT').get('seen')).toEqual(stdout.split(' '));
  },
);
