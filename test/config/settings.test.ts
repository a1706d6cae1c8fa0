import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { directoryWith } from '../support/config-files.ts';

const load = (text: string, env: NodeJS.ProcessEnv = {}) =>
  loadSettings({ config: join(directoryWith({ 'unmoor.conf': text }), 'unmoor.conf') }, env);

test('each default, written as the configuration page prints it, changes nothing', () => {
  const row = /^\| `(\w+)` \| (?:`([^`]+)`|([\d.]+(?: [a-z]+)?|none|off)) \|/gm;
  const lines = readFileSync('docs/configuration.md', 'utf8')
    .split(/^## /m)
    .flatMap((part) => [
      `[${part.split('\n')[0]}]`,
      ...[...part.matchAll(row)].map(([, option, quoted, plain]) => `${option} = ${quoted ?? plain}`),
    ])
    // That default is the name of another option.
    .filter((line) => line !== 'service_cloud = cloud');
  expect(lines).toEqual(expect.arrayContaining(['write_timeout = 5 min', 'wait_deadline = none', 'listen = off']));
  expect(load(lines.join('\n'))).toEqual(load(''));
});

test.each([
  ['90', 90_000],
  ['1.5 s', 1500],
  ['5m', 300_000],
  ['2 Minutes', 120_000],
  ['1 hour', 3_600_000],
])('a duration of %s is %i ms', (text, ms) => {
  expect(load(`[array]\nwrite_timeout = ${text}`).array.write_timeout).toBe(ms);
});

test('a path may start with ~', () => {
  expect(load('[DEFAULT]\nstate_dir = ~/state').DEFAULT.state_dir).toBe(join(homedir(), 'state'));
});

test.each([
  ['[array]\n\nwrite_timout = 5', 'line 3: [array] has no option write_timout. Did you mean write_timeout?'],
  ['[array]\nMAX-READS = 5', 'line 2: [array] has no option MAX-READS. Did you mean max_reads?'],
  ['[DEFAULT]\nlock_path = /x', 'line 2: [DEFAULT] has no option lock_path. It belongs in [host].'],
  ['[monitoring]\ncinder_config = /x', 'Did you mean cinder_conf, in [array]?'],
  ['# ours\n[nova-hook]\ngroup = nova', 'line 2: there is no section [nova-hook]. Did you mean [nova_hook]?'],
  ['[array]\nmax_reads = 5\nread_timeout = 5 months', 'line 3: [array] read_timeout: must be seconds, or a number'],
  ['[host]\nlock_path = /x  # as in Nova', 'line 2: the comment after lock_path'],
  ['[host]\nlock_path = /x\n  park_after = 5', 'line 2: an indented line below lock_path'],
])('%j is refused: %s', (text, message) => {
  expect(() => load(text)).toThrow(message);
});

test('a bad value from the environment is not blamed on the file', () => {
  expect(() => load('', { TEMPORAL_ADDRESS: 'http://x' })).toThrow(/^TEMPORAL_ADDRESS: .*must be host:port/);
});
