// What this version leaves on a compute host's disk.
import { randomUUID } from 'node:crypto';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { startHookHost } from '../../support/nova-hook.ts';
import { iscsi, plainHost, wwidOf } from '../../support/plain-host.ts';
import { record } from './recorder.ts';

const SPOOL_ONE = `
import json, sys
from pathlib import Path
from unmoor_hooks.nova_volumes import Operation, Volumes
state, request = Path(sys.argv[1]), json.loads(sys.argv[2])
volumes = Volumes(state, str(state / "absent.sock"), worker_wait=0, detach_wait=1)
infos = [{**each["connectionInfo"], "serial": each["volumeId"]} for each in request["volumes"]]
volumes.detach(Operation(request["flow"], request["instance"], request["requestId"]), infos)
`;

const copyTo = (source: string) => (path: string) =>
  cpSync(source, path, { recursive: true, verbatimSymlinks: true, filter: (file) => !file.includes('locks') });

test('host records, with a detach stopped after its flush', async ({ onTestFinished }) => {
  const site = await plainHost();
  onTestFinished(() => site.close());
  const [instance, volumeId] = [randomUUID(), randomUUID()];
  for (const lun of [1, 2]) site.kernel.attach(wwidOf(lun), iscsi(lun));
  await site.connect(volumeId, wwidOf(1), instance);
  await site.detach([{ wwid: wwidOf(2) }]);
  const request = [[{ volumeId }], { instance, ticket: 'stopped', requestedAt: Date.now() }] as const;
  expect(await site.stepwise(...request)('inspect', 'flush')).toMatchObject({ kind: 'passed' });
  record('host', copyTo(site.host.records.dir));
  record('stopped-detach.json', (path) => writeFileSync(path, `${JSON.stringify(request)}\n`));
});

test("the Nova hook's journal and spool", async ({ onTestFinished }) => {
  const host = await startHookHost();
  onTestFinished(() => host.close());
  const { deployment, kernel, services } = host;
  const [parked, direct, spooled] = [await host.attach(), await host.attach(), await host.attach()];
  kernel.open(parked.device);
  expect(await host.detach('delete', parked)).toMatchObject({ verdict: 'fail' });
  await deployment.temporal.kill();
  expect(await host.send(host.message('detach', [direct], { waitMs: 1000 }))).toMatchObject({ verdict: 'clean' });
  await services.worker.kill();

  const state = deployment.settings().DEFAULT.state_dir;
  const request = JSON.stringify(host.message('evacuation', [spooled]));
  await execa('python3', ['-B', '-c', SPOOL_ONE, state, request], { cwd: 'hooks' });
  record('hook-state', (path) => copyTo(join(state, 'host'))(join(path, 'host')));
});
