// What a person at a terminal meets: help, live progress, Ctrl-C, and a worker that is told to stop.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startSimulatedRig } from '../../support/cloud-rig.ts';
import { UNMOOR } from '../../support/deployment.ts';
import { type Rig, startRig } from '../../support/operator-rig.ts';

let rig: Rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.close());

test('every command has --json, and examples in its help', async () => {
  const commands = (await rig.cloud.cli(['--help'])).stdout.match(/(?<=^ {2})(?!help)[a-z]+/gm);
  expect(commands.join(' ')).toBe(
    'demo serve detach delete rollback status history queue retry force cancel finish dismiss scan hosts audit repair doctor hook',
  );
  for (const command of commands) {
    expect((await rig.cloud.cli([command, '--help'])).stdout).toMatch(
      new RegExp(`--json.*Examples:\n  unmoor ${command}`, 's'),
    );
  }
});

test('progress is redrawn on a terminal, and Ctrl-C leaves the workflow running', async () => {
  const { wwid, map, paths } = rig.volume();
  const opener = rig.kernel.open(map);
  const command = `stty cols 200 rows 50; exec ${process.execPath} ${UNMOOR} detach --wwid ${wwid} --wait 600`;
  const terminal = execa('script', ['-qec', command, '/dev/null'], {
    env: rig.cloud.env,
    extendEnv: false,
    reject: false,
  });
  let screen = '';
  terminal.stdout.on('data', (chunk) => {
    screen += chunk;
  });
  await expect.poll(() => screen).toContain(`blocked: ${map}`);
  terminal.stdin.write('\u0003');
  expect((await terminal).exitCode).toBe(3);
  expect(screen).toContain('\u001b[2K');

  const [, workflowId] = /Follow it with: unmoor status (\S+)/.exec(screen);
  await rig.kernel.close(opener);
  await rig.cloud.client.workflow.getHandle(workflowId).result();
  expect(paths()).toBe(0);
});

test('a bulk delete takes only the project and age named, and on a terminal only after a yes', async ({
  onTestFinished,
}) => {
  const cloud = await startSimulatedRig();
  onTestFinished(() => cloud.close());
  const [project, other] = [randomUUID(), randomUUID()].map((id) => id.replaceAll('-', ''));
  const [, , ...kept] = [
    { project, updatedAt: 0 },
    { project, updatedAt: 0 },
    { project, updatedAt: Date.now() },
    { project: other, updatedAt: 0 },
  ].map((given) => {
    const volumeId = cloud.openstack.state.addVolume({ status: 'error_deleting', ...given });
    return cloud.array.addVolume({ volumeId });
  });
  async function answering(keys: string) {
    const command = `exec ${process.execPath} ${UNMOOR} delete --stuck --project ${project} --older-than 7d`;
    const options = { env: cloud.deployment.env, extendEnv: false, reject: false };
    const terminal = execa('script', ['-qec', command, '/dev/null'], options);
    let screen = '';
    terminal.stdout.on('data', (chunk) => {
      screen += chunk;
    });
    await expect.poll(() => screen).toContain('Erase 2 volumes, 20 GB? [y/N]');
    terminal.stdin.write(keys);
    return terminal;
  }
  for (const keys of ['\r', '\u0003']) expect((await answering(keys)).exitCode).toBe(4);
  expect([cloud.array.volumes.size, cloud.unisphere.writes]).toEqual([4, []]);
  expect(await answering('y\r')).toMatchObject({ exitCode: 0, stdout: expect.stringContaining('In all: 2 deleted.') });
  expect([...cloud.array.volumes.keys()]).toEqual(kept);
});

test('SIGTERM lets the step in flight finish, and the next worker goes on from there', async () => {
  const { wwid, paths } = rig.volume();
  const { devices } = rig.host;
  const { deleteDisk } = devices;
  const gate = new EventTarget();
  const reached = once(gate, 'reached');
  const opened = once(gate, 'opened');
  devices.deleteDisk = async (...call) => {
    gate.dispatchEvent(new Event('reached'));
    await opened;
    return deleteDisk(...call);
  };
  const [{ workflowId }] = (await rig.cloud.json(['detach', '--wwid', wwid, '--no-wait'])).workflows;
  await reached;
  const exitCode = rig.worker.stop();
  await expect.poll(rig.worker.log).toContain('draining');
  gate.dispatchEvent(new Event('opened'));
  expect(await exitCode).toBe(0);
  expect(paths()).toBe(0);

  await rig.cloud.serve(['control', 'host']);
  expect(await rig.cloud.client.workflow.getHandle(workflowId).result()).toMatchObject({ items: [{ state: 'done' }] });
  expect(await rig.cloud.completedSteps(workflowId)).toEqual(['inspect', 'flush', 'verify', 'removePaths', 'logout']);
});
