import { randomUUID } from 'node:crypto';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { ask } from '../../src/nova-hook/ask.ts';
import { freePort } from '../../src/util/ports.ts';
import { lazyClient } from '../../src/work/connection.ts';
import { describeIfFound } from '../../src/work/work.ts';
import { deploy } from '../support/deployment.ts';

test('a start that the hook gave up on does not arrive when Temporal is back', async () => {
  const cloud = await deploy();
  onTestFinished(() => cloud.close());
  const settings = cloud.settings();
  const port = await freePort();
  const address = { host: '127.0.0.1', port, address: `127.0.0.1:${port}` };
  const client = lazyClient({ ...settings, temporal: { ...settings.temporal, address } });

  const workflowId = randomUUID();
  const start = () => client.workflow.start('detachInstance', { workflowId, taskQueue: 'unserved' });
  await expect(ask(client, start, 200)).rejects.toThrow();

  const relay = createServer((near) => {
    const far = connect(cloud.port, '127.0.0.1');
    for (const socket of [near, far]) socket.on('error', () => undefined);
    near.pipe(far).pipe(near);
  }).listen(port, '127.0.0.1');
  onTestFinished(async () => {
    await client.connection.close();
    relay.close();
  });
  await client.workflowService.getSystemInfo({});
  // Longer than the SDK's pause between two tries at this point.
  await sleep(5000);
  expect(await describeIfFound(client, workflowId)).toBeUndefined();
});
