// What doctor says of a service that still runs the hook of another unmoor.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { cinderHook } from '../../../src/doctor/cinder-hook.ts';
import { novaHook } from '../../../src/doctor/nova-hook.ts';
import { shippedFingerprint } from '../../../src/doctor/shipped-hooks.ts';
import { askHook } from '../../support/cinder-hook-client.ts';
import { type Rig, startRig } from '../../support/operator-rig.ts';

let rig: Rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.close());

const stale = (service: string) => ({ state: 'warn', fix: expect.stringContaining(`unmoor hook install ${service}`) });

test("nova-compute's hook is stale until it reports this version's fingerprint", async () => {
  const at = (name: string) => join(rig.cloud.dir, name);
  writeFileSync(at('nova.conf'), '[DEFAULT]\ncompute_driver = unmoor.UnmoorDriver\n');
  writeFileSync(at('nova.js'), 'process.stdin.resume()');
  const args = [at('nova.js'), '--config-file', at('nova.conf')];
  const nova = execa(process.execPath, args, { argv0: rig.cloud.settings().nova_hook.program, reject: false });
  onTestFinished(() => void nova.kill());
  const verdict = (hook?: string) => {
    writeFileSync(at('state/host/nova-hook/loaded.json'), JSON.stringify({ hook, loadedAt: Date.now() + 60_000 }));
    return novaHook(rig.cloud.settings());
  };
  await expect.poll(() => verdict(shippedFingerprint('nova'))).toMatchObject({ state: 'ok' });
  expect(await verdict('0123456789ab')).toMatchObject(stale('nova'));
  expect(await verdict()).toMatchObject(stale('nova'));
});

test("so is a Cinder backend's", async () => {
  const conf = rig.unisphere.writeCinderConf({ volume_driver: 'unmoor_hooks.cinder_driver.PowerMaxISCSIDriver' });
  const report = { action: 'report', backend: 'powermax', array: rig.array.serial, cinder: '26.0.0', misfits: [] };
  let hook = '0123456789ab';
  // It ends with the worker.
  void (async () => {
    for (;;) await askHook(rig.cloud, { ...report, hook });
  })().catch(() => undefined);
  const verdicts = () => cinderHook(rig.cloud.settings(), conf);
  await expect.poll(verdicts).toMatchObject([stale('cinder')]);
  hook = shippedFingerprint('cinder');
  await expect.poll(verdicts).toMatchObject([{ state: 'ok' }]);
});
