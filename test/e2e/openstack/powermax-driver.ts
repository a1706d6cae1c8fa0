import { mkdtempSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import type { Unisphere } from '../../../src/sim/unisphere/server.ts';
import { idOf } from '../../support/array-rig.ts';

const SCRIPT = fileURLToPath(new URL('powermax_driver.py', import.meta.url));

/** Starts Debian's PowerMax driver on this simulator. It serves one call of `remove`, which gives each delete's error. */
export async function startDriver(unisphere: Unisphere) {
  const { array } = unisphere;
  const conf = unisphere.writeCinderConf(
    {},
    join(mkdtempSync(join(dirname(unisphere.caFile), 'cinder-')), 'cinder.conf'),
  );
  // An inherited proxy or CA bundle would override cinder.conf.
  const python = execa('/usr/bin/python3', [SCRIPT, conf], { extendEnv: false, env: { PATH: process.env.PATH } });
  const lines = createInterface(python.stdout)[Symbol.asyncIterator]();
  const next = async () => (await lines.next()).value ?? python;
  await Promise.race([next(), python]);
  return {
    async remove(devices: string[]): Promise<(string | null)[]> {
      const volumes = devices.map((device) => ({
        volumeId: idOf(array.volume(device).identifier),
        array: array.serial,
        device,
      }));
      python.stdin.end(JSON.stringify(volumes));
      return JSON.parse(await next());
    },
  };
}
