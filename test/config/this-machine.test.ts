import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { isComputeHost } from '../../src/config/this-machine.ts';
import { directoryWith } from '../support/config-files.ts';

const CONTROLLER = '[DEFAULT]\nmy_ip = 192.0.2.1\n';
const DRIVER = '[DEFAULT]\ncompute_driver = libvirt.LibvirtDriver\n';

test.for([
  ['no Nova', {}, false],
  ["a controller's nova.conf", { 'nova.conf': CONTROLLER }, false],
  ['a driver in nova.conf', { 'nova.conf': DRIVER }, true],
  ["a driver in Debian's nova-compute.conf", { 'nova.conf': CONTROLLER, 'nova-compute.conf': DRIVER }, true],
  ['a nova.conf that cannot be read', { 'nova.conf': 'not a setting' }, true],
  ['a host worker that has run', { 'nova.conf': CONTROLLER, 'state/host-name': 'compute-1' }, true],
] as const)('whether a machine with %s is a compute host', ([, files, expected]) => {
  const dir = directoryWith(files);
  const text = `[DEFAULT]\nstate_dir = ${dir}/state\n[host]\nnova_conf = ${dir}/nova.conf\n`;
  const settings = loadSettings({ config: join(directoryWith({ 'unmoor.conf': text }), 'unmoor.conf') }, {});
  expect(isComputeHost(settings)).toBe(expected);
});
