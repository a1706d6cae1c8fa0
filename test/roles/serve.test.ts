import { once } from 'node:events';
import { createServer } from 'node:net';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startSimulatedHost } from '../../src/sim/host/server.ts';
import { freePort } from '../../src/util/ports.ts';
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

test('after kill -9 of its pid alone it starts again, and on SIGTERM it drains before its Temporal ends', async () => {
  process.kill(cloud.temporal.pid, 'SIGKILL');
  const both = await cloud.serve(['temporal', 'control'], {
    waitFor: '"taskQueue":"unmoor-control","msg":"worker is ready"',
  });
  expect(await both.stop()).toBe(0);
  expect(both.log()).toContain('draining');
  expect(both.log()).not.toMatch(/"level":"(warn|error)"/);
});

test('three processes that read one file share its monitoring address, whichever of them stops', async () => {
  const listen = `127.0.0.1:${await freePort()}`;
  const { close } = await startSimulatedHost(cloud.settings().host.simulator);
  onTestFinished(close);
  cloud.configure({ monitoring: { listen } });
  await cloud.serve(['temporal']);
  const control = await cloud.serve(['control'], { waitFor: 'monitoring is ready' });
  await cloud.serve(['host'], { waitFor: 'monitoring is ready' });
  const get = (path: string) => fetch(`http://${listen}${path}`);
  const scrape = async () => (await get('/metrics')).text();

  await expect
    .poll(async () => (await get('/healthz')).json())
    .toMatchObject({ healthy: true, roles: ['control', 'host'] });
  await expect.poll(scrape).toMatch(/up\{collector="workflows"\} 1\n.*up\{collector="leftovers"\} 1/);
  await control.stop();
  await expect.poll(scrape).toContain('unmoor_healthy{role="control",host="compute-1"} 0');
  expect(await scrape()).toContain('unmoor_healthy{role="host",host="compute-1"} 1');
});

test('a monitoring port that another program holds stops the start', async () => {
  const stranger = createServer().listen(0, '127.0.0.1');
  await once(stranger, 'listening');
  onTestFinished(() => void stranger.close());
  cloud.configure({ monitoring: { listen: `127.0.0.1:${stranger.address().port}` } });
  expect(await cloud.json(['serve', 'control'])).toMatchObject({
    exitCode: 1,
    error: expect.stringContaining('EADDRINUSE'),
  });
});
