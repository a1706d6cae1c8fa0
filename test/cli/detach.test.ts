// What `unmoor detach` makes of its input and of a deployment that is partly down.
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { startSimulatedHost } from '../../src/sim/host/server.ts';
import { freePort } from '../../src/util/ports.ts';
import { describeWork } from '../../src/work/work.ts';
import { skewedBy } from '../support/compute-rig.ts';
import { type Deployment, deploy } from '../support/deployment.ts';
import { iscsi, wwidOf } from '../support/plain-host.ts';

let cloud: Deployment;
beforeAll(async () => {
  cloud = await deploy();
});
afterAll(() => cloud.close());

const info = (lun: number) => ({
  driver_volume_type: 'iscsi',
  serial: randomUUID(),
  data: { target_portal: '192.0.2.1', target_iqn: iscsi(lun)[0].iqn, target_lun: lun },
});
const STDIN = ['--connection-info', '-'];

describe.concurrent('with no worker at all', () => {
  test.for([
    [STDIN, '{"auth_password": "hunter2",\n]', 'not valid JSON (line 2)'],
    [STDIN, JSON.stringify([info(1), { driver_volume_type: 'nfs' }]), '[1]: driver_volume_type'],
    [STDIN, JSON.stringify(Array(1025).fill(info(1))), 'more than 1024 volumes'],
    [STDIN, ' '.repeat(1_100_000), 'larger than 1 MB'],
    [['--connection-info', '/nonexistent'], '', 'cannot read /nonexistent'],
    [['my-server'], '', 'INSTANCE: must be a UUID'],
    [['--wwid', 'mpatha'], '', '--wwid: must be a WWID'],
    [['--wwid', wwidOf(1), '--wait', 'long'], '', '--wait'],
    [[], '', 'name an INSTANCE'],
  ])('bad input %#: exit 2, the field named, and no workflow', async ([args, input, words], { expect }) => {
    const result = await cloud.json(['detach', '--host', 'bad-input', ...args], { input });
    expect(result).toMatchObject({ exitCode: 2, error: expect.stringContaining(words) });
    expect(result.stderr).not.toContain('hunter2');
    expect((await cloud.client.workflow.count("UnmoorHost = 'bad-input'")).count).toBe(0);
  });

  test('a Temporal that does not answer is named', async ({ expect }) => {
    const TEMPORAL_ADDRESS = `127.0.0.1:${await freePort()}`;
    const result = await cloud.json(['detach', '--wwid', wwidOf(1)], { env: { TEMPORAL_ADDRESS } });
    expect(result).toMatchObject({ exitCode: 1, error: expect.stringContaining(TEMPORAL_ADDRESS) });
  });

  test('the lack of a control worker is said', async ({ expect }) => {
    const result = await cloud.json(['detach', '--wwid', wwidOf(9)]);
    expect(result).toMatchObject({ exitCode: 3, warning: expect.stringContaining('no control worker') });
  });

  test('a dry run says so too, whatever its own clock shows', async ({ expect }) => {
    const result = await cloud.json(['detach', '--wwid', wwidOf(9), '--dry-run'], { env: skewedBy(-600_000) });
    expect(result).toMatchObject({ exitCode: 1, error: expect.stringContaining('no control worker') });
  });
});

test('a host with no worker is named, and its detach goes on when one starts', async ({ expect, onTestFinished }) => {
  const { kernel, close } = await startSimulatedHost(join(cloud.dir, 'host.sock'));
  onTestFinished(close);
  kernel.attach(wwidOf(1), iscsi(1));
  await cloud.serve(['control']);
  // As Notepad saves it.
  const file = join(cloud.dir, 'attachment.json');
  writeFileSync(file, `\uFEFF${JSON.stringify(info(1), null, 2).replaceAll('\n', '\r\n')}\r\n`);

  const { exitCode, items } = await cloud.json(['detach', '--host', 'compute-7', '--connection-info', file]);
  expect([exitCode, items]).toMatchObject([
    3,
    [{ blocker: { code: 'no-worker', message: expect.stringContaining('compute-7') } }],
  ]);
  await cloud.serve(['host', '--host', 'compute-7']);
  await expect.poll(async () => (await describeWork(cloud.client, items[0].workflowId)).status).toBe('COMPLETED');
  expect([kernel.disks.size, kernel.mappings.size, kernel.sessions.size]).toEqual([0, 0, 0]);
});
