// The array client against a simulated Unisphere, without Temporal.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, type TestContext } from 'vitest';
import { arraySection } from '../../src/config/sections/array.ts';
import { readCinderConf } from '../../src/openstack/cinder-conf.ts';
import { startUnisphere, type Unisphere, type UnisphereOptions } from '../../src/sim/unisphere/server.ts';
import { Arrays } from '../../src/vmax/arrays.ts';
import type { ArrayStep } from '../../src/vmax/delete/guard.ts';
import { type DeviceQuestion, inspect } from '../../src/vmax/delete/inspect.ts';
import { idOf } from '../support/array-rig.ts';

interface Options extends Partial<UnisphereOptions> {
  settings?: Record<string, string>;
  backend?: Record<string, string>;
}

export const failoverTarget = ({ port, login, password, caFile }: Unisphere) =>
  `san_ip:127.0.0.1, san_api_port:${port}, san_login:${login}, san_password:${password}, driver_ssl_cert_path:${caFile}`;

export async function direct({ onTestFinished }: TestContext, { settings, backend, ...options }: Options = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
  const unisphere = await startUnisphere({ dir, ...options });
  const { array } = unisphere;
  const cinder_conf = unisphere.writeCinderConf(backend);
  const arrays = new Arrays(arraySection.parse({ cinder_conf, poll_interval: '1ms', ...settings }), readCinderConf);
  onTestFinished(async () => {
    await Promise.all([arrays.close(), unisphere.close()]);
    rmSync(dir, { recursive: true });
  });
  const targetOn = (device: string) => ({
    volumeId: idOf(array.volume(device).identifier),
    array: array.serial,
    device,
  });
  const ask = (question: Partial<DeviceQuestion> & { volumeId: string }) =>
    inspect(arrays.select(), { policies: [], ...question }, 'inspection');
  /** `offers` are the devices of the volumes that Cinder has not given up. */
  const cinder = { offers: new Set<string>() };
  return {
    cinder,
    dir,
    unisphere,
    array,
    client: () => arrays.select()[0],
    volume: (given: Parameters<typeof array.addVolume>[0] = {}) =>
      array.addVolume({ volumeId: randomUUID(), ...given }),
    clone: (source: string, given: Parameters<typeof array.addClone>[1] = {}) =>
      array.addClone(source, { volumeId: randomUUID(), ...given }),
    ask,
    look: (device: string, more: Partial<DeviceQuestion> = {}) => ask({ ...targetOn(device), ...more }),
    /** A step for the volume that is on the device now. */
    step: (device: string): ArrayStep => ({
      target: targetOn(device),
      groups: array.groupsOf(device).map(({ name }) => name),
      audit: () => undefined,
      askCinder: async () => (cinder.offers.has(device) ? undefined : { bareName: false }),
      mayWrite: async () => undefined,
    }),
  };
}

export type Direct = Awaited<ReturnType<typeof direct>>;

export const blockedBy = (code: string, named = '') => ({ blocker: { code, message: expect.stringContaining(named) } });
