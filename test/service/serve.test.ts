import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Deployment, deploy } from '../support/deployment.ts';

let cloud: Deployment;
beforeAll(async () => {
  cloud = await deploy();
});
afterAll(() => cloud.close());

test('the control role polls its queue, and SIGTERM ends it cleanly', async () => {
  const control = await cloud.serve(['control']);
  const pollers = async () =>
    (
      await cloud.client.workflowService.describeTaskQueue({
        namespace: 'default',
        taskQueue: { name: 'unmoor-control' },
      })
    ).pollers.length;
  await expect.poll(pollers).toBe(1);
  expect(await control.stop()).toBe(0);
});

test('an unknown role is bad usage', async () => {
  expect(await cloud.json(['serve', 'hosts'])).toMatchObject({
    exitCode: 2,
    error: expect.stringContaining('"hosts"'),
  });
});

test('a second embedded server names the port that is taken', async () => {
  expect(await cloud.json(['serve', 'temporal'])).toMatchObject({
    exitCode: 1,
    error: expect.stringContaining(`${cloud.port}`),
  });
});

test('the embedded server refuses to listen beyond loopback', async () => {
  const result = await cloud.json(['serve', 'temporal'], { env: { TEMPORAL_ADDRESS: '0.0.0.0:7233' } });
  expect(result).toMatchObject({ exitCode: 2, error: expect.stringContaining('loopback only') });
});
