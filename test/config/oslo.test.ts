import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CINDER_VOLUME, filesOfSetting } from '../../src/config/oslo.ts';
import { loadSettings } from '../../src/config/settings.ts';
import { readBackends, readCinderConf } from '../../src/openstack/cinder-conf.ts';
import { readLockPath } from '../../src/openstack/nova-conf.ts';
import { Arrays } from '../../src/vmax/arrays.ts';
import { directoryWith } from '../support/config-files.ts';

const backend = (name: string, serial: string) =>
  `[${name}]\nvolume_driver = PowerMaxFCDriver\npowermax_array = ${serial}\nsan_ip = 192.0.2.1\nsan_login = smc\n`;
const settingsFor = (cinderConf: string) => loadSettings({ config: '/dev/null', cinderConf }, {}).array;

test.each([
  [
    '@cinder.conf',
    'cinder.conf cinder-volume.conf cinder.conf.d/10.conf cinder.conf.d/9.conf cinder-volume.conf.d/a.conf',
  ],
  ['--config-file=@cinder.conf', 'cinder.conf.d/10.conf cinder.conf.d/9.conf cinder-volume.conf.d/a.conf cinder.conf'],
  ['@extra', 'cinder.conf cinder-volume.conf extra/x.conf'],
  ['@cinder.conf, @extra', 'cinder.conf extra/x.conf'],
  ['@extra @cinder.conf', 'extra/x.conf cinder.conf'],
  ['--config-dir @extra --log-file x --config-file @cinder.conf', 'extra/x.conf cinder.conf'],
])('cinder_conf = %s reads %s', (setting, expected) => {
  const names = ['cinder.conf', 'cinder-volume.conf', 'cinder-volume.conf.d/a.conf', 'extra/x.conf'];
  const fragments = ['9.conf', '10.conf', '.hidden.conf', 'old.conf.bak'].map((name) => `cinder.conf.d/${name}`);
  const dir = directoryWith(Object.fromEntries([...names, ...fragments].map((name) => [name, ''])));
  const files = filesOfSetting(CINDER_VOLUME, settingsFor(setting.replaceAll('@', `${dir}/`)).cinder_conf);
  expect(files).toEqual(expected.split(' ').map((name) => join(dir, name)));
});

test('a backend may be in a fragment, and a new fragment is noticed', () => {
  const dir = directoryWith({
    'cinder.conf': '[DEFAULT]\nenabled_backends = one',
    'cinder.conf.d/10.conf': `${backend('one', '000197800123')}san_password = old`,
  });
  const password = () => readBackends(join(dir, 'cinder.conf'))[0].primary.password;
  expect(password()).toBe('old');
  writeFileSync(join(dir, 'cinder.conf.d/20.conf'), '[one]\nsan_password = new');
  expect(password()).toBe('new');
});

test('an incomplete backend stops only its own array, which names the fault', () => {
  const sections = `${backend('bad', '000197800456')}${backend('good', '000197800123')}san_password = x`;
  const dir = directoryWith({ 'cinder.conf': `[DEFAULT]\nenabled_backends = bad,good\n${sections}` });
  const arrays = new Arrays(settingsFor(join(dir, 'cinder.conf')), readCinderConf);
  expect(arrays.select('000197800123')).toMatchObject([{ serial: '000197800123' }]);
  expect(arrays.unreachable()).toMatchObject([{ name: 'bad', serial: '000197800456' }]);
  expect(() => arrays.select('000197800456')).toThrow('[bad]: san_password: must be set');
});

test.each([
  [{ 'nova.conf.d/01.conf': '[oslo_concurrency]\nlock_path = /run/locks' }, '/run/locks'],
  [{ 'nova.conf': '[os_brick]\nlock_path = /a', 'nova-compute.conf': '[os_brick]\nlock_path = /b' }, '/b'],
  [{ 'nova.conf': '[DEFAULT]\nlock_path = $state_path/l', 'nova.conf.d/a.conf': '[DEFAULT]\nstate_path = /s' }, '/s/l'],
])("Nova's lock path in %j is %s", (files, expected) => {
  expect(readLockPath(join(directoryWith(files), 'nova.conf'))).toBe(expected);
});

test.each([
  ['a FIFO', (file: string) => execFileSync('mkfifo', [file])],
  ['a huge file', (file: string) => execFileSync('truncate', ['--size', '9M', file])],
])("%s among Nova's files is refused, not waited for", (_, make) => {
  const dir = directoryWith({ 'nova.conf': '' });
  make(join(dir, 'nova-compute.conf'));
  expect(() => readLockPath(join(dir, 'nova.conf'))).toThrow('nova-compute.conf: it is not a plain file');
});
