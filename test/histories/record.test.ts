// `npm run record` saves what this version leaves behind in test/released/<version>/, for every later one to open.
import { randomUUID } from 'node:crypto';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { expect, test } from 'vitest';
import { describeWork } from '../../src/service/work.ts';
import { startSimulatedRig } from '../cloud/rig.ts';
import { iscsi, plainHost, wwidOf } from '../host/plain-host.ts';

const dir = join('test/released', JSON.parse(readFileSync('package.json', 'utf8')).version);
mkdirSync(dir, { recursive: true });

test('workflow histories', async ({ onTestFinished }) => {
  const rig = await startSimulatedRig();
  onTestFinished(() => rig.close());
  const { client } = rig.deployment;

  /** Saves the history once the work is in this state. */
  async function save(name: string, workflowId: string, state: string) {
    await expect
      .poll(async () => (await describeWork(client, workflowId)).items.map((item) => item.state))
      .toContain(state);
    if (state === 'done') await client.workflow.getHandle(workflowId).result();
    const history = JSON.parse(historyToJSON(await client.workflow.getHandle(workflowId).fetchHistory()));
    const anonymous = (key: string, value: unknown) => {
      if (key === 'stackTrace' || key === 'identity') return '';
      return typeof value === 'string' ? value.replace(`@${hostname()}`, '@worker') : value;
    };
    writeFileSync(join(dir, `${name}.history.json`), `${JSON.stringify({ workflowId, history }, anonymous)}\n`);
  }
  const start = async (...args: string[]) =>
    (await rig.deployment.json([...args, '--no-wait'])).workflows[0].workflowId;

  const [busy, forced, free] = [1, 2, 3].map(wwidOf);
  const uses = [busy, forced].map((wwid, n) => rig.kernel.open(rig.kernel.attach(wwid, iscsi(n + 1))));
  rig.kernel.attach(free, iscsi(3));
  const detach = await start('detach', ...[busy, forced, free].flatMap((wwid) => ['--wwid', wwid]));
  await save('detach-parked', detach, 'blocked');
  await client.workflow.getHandle(detach).signal('retry');
  await client.workflow.getHandle(detach).signal('force', { reason: 'recording', by: 'operator', volume: forced });
  await rig.kernel.close(uses[0]);
  await save('detach-done', detach, 'done');
  await save('detach-no-worker', await start('detach', randomUUID(), '--host', 'compute-2'), 'blocked');

  const volumeId = randomUUID();
  const source = rig.array.addVolume({ volumeId: randomUUID() });
  const clone = rig.array.addClone(source, { volumeId, copy: true, readyInMs: Infinity });
  const deletion = await start('delete', volumeId);
  await save('delete-waiting', deletion, 'waiting');
  rig.array.finishLink(clone);
  await save('delete-done', deletion, 'done');

  const instance = await rig.world.addServer('failed-delete', 'compute-1');
  const { attachmentId } = await rig.addDisk(instance);
  const mend = rig.openstack.intercept(new RegExp(`^DELETE .*${attachmentId}`), () => ({ status: 503 }));
  const rollback = await start('rollback', instance);
  await save('rollback-parked', rollback, 'blocked');
  mend();
  await save('rollback-done', rollback, 'done');
});

test('host records, with a detach stopped after its flush', async ({ onTestFinished }) => {
  const site = await plainHost();
  onTestFinished(() => site.close());
  const [instance, volumeId] = [randomUUID(), randomUUID()];
  for (const lun of [1, 2]) site.kernel.attach(wwidOf(lun), iscsi(lun));
  await site.connect(volumeId, wwidOf(1), instance);
  await site.detach([{ wwid: wwidOf(2) }]);
  const request = [[{ volumeId }], { instance, ticket: 'stopped', requestedAt: Date.now() }] as const;
  expect(await site.stepwise(...request)('inspect', 'flush')).toMatchObject({ kind: 'passed' });
  cpSync(site.host.records.dir, join(dir, 'host'), {
    recursive: true,
    verbatimSymlinks: true,
    filter: (path) => !path.includes('locks'),
  });
  writeFileSync(join(dir, 'stopped-detach.json'), `${JSON.stringify(request)}\n`);
});
