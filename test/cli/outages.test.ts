// What the commands say while the control worker or Temporal is away.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import pLimit from 'p-limit';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { deleteRequest } from '../../src/contract/delete-request.ts';
import { DELETE_QUEUE } from '../../src/contract/messages.ts';
import { withClient } from '../../src/work/connection.ts';
import { controlIsAbsent } from '../../src/work/control-presence.ts';
import { submit } from '../../src/work/work.ts';
import { type Rig, startRig } from '../support/operator-rig.ts';

let rig: Rig;
let detaches: Awaited<ReturnType<Rig['blockedDetach']>>[];
beforeAll(async () => {
  rig = await startRig();
  detaches = await Promise.all([rig.blockedDetach(), rig.blockedDetach(), rig.blockedDetach(), rig.blockedDetach()]);
  await rig.waitingDelete();
  await rig.worker.kill();
});
afterAll(() => rig.close());

const submitDelete = () =>
  submit(
    rig.cloud.client,
    deleteRequest({ format: 1, volumeId: randomUUID(), cinderCheck: 'required', origin: { by: 'a test' } }),
  );

describe('with the control worker just killed', () => {
  test.concurrent.for([
    [0, ['force', '--reason', 'the guest is gone'], 'forcing'],
    [1, ['retry'], 'retrying'],
    [2, ['cancel'], 'cancelling'],
  ] as const)('%i: %j is only stored, and says so', async ([at, args, action], { expect }) => {
    expect(await rig.cloud.json([...args, detaches[at].volumeId])).toMatchObject({
      exitCode: 3,
      warning: expect.stringContaining('no control worker is running'),
      workflows: [{ action }],
    });
    expect(detaches[at].paths()).toBe(2);
  });

  test.concurrent('queue says how many sizes its total lacks', async ({ expect }) => {
    await submitDelete();
    const printed = async () => (await rig.cloud.cli(['queue'])).all;
    await expect
      .poll(printed)
      .toMatch(/2 queued, at least [\d.]+ GB owed; the size of 1 is unknown.*no control worker/s);
  });
});

test('a worker that takes other tasks is busy, not absent', async () => {
  const { client } = rig.cloud;
  // Its task is on a queue of its own, so it waits as if behind an endless backlog.
  const { workflowId } = await client.workflow.start('behind', { workflowId: randomUUID(), taskQueue: 'backlog' });
  const poll = { namespace: 'default', taskQueue: { name: DELETE_QUEUE }, identity: 'a busy worker' };
  let busy = true;
  const absent = controlIsAbsent(client, workflowId).finally(() => {
    busy = false;
  });
  const takeOne = () =>
    client.withDeadline(Date.now() + 60_000, () => client.workflowService.pollWorkflowTaskQueue(poll));
  while (busy) await Promise.all([submitDelete(), takeOne()]);
  expect(await absent).toBe(false);
});

test('status counts all the work that was stopped, and says what it leaves out', async () => {
  await pLimit(16).map(Array(103).keys(), async () =>
    rig.cloud.client.workflow.getHandle(await submitDelete()).terminate(),
  );
  await expect
    .poll(async () => (await rig.cloud.client.workflow.count("ExecutionStatus = 'Terminated'")).count)
    .toBe(103);
  const [{ stdout }, { workflows }] = await Promise.all([rig.cloud.cli(['status']), rig.cloud.json(['status'])]);
  expect(stdout).toContain('3 more of the 103 are not shown');
  expect(workflows.filter(({ status }) => status === 'TERMINATED')).toHaveLength(103);
});

/** Starts a detach that can't finish, and waits until the command prints this much progress. */
async function following(flags: string[], awaited: string) {
  const { wwid, map } = rig.volume();
  rig.kernel.open(map);
  const command = rig.cloud.cli(['detach', '--wwid', wwid, ...flags]);
  let progress = '';
  command.stderr.on('data', (chunk) => {
    progress += chunk;
  });
  await expect.poll(() => progress).toContain(awaited);
  return { command };
}

test('with Temporal frozen, Ctrl-C works, --wait ends, and so does every call', async () => {
  await rig.cloud.serve(['control', 'host']);
  const patient = await following(['--wait', '1h'], 'blocked: ');
  const { command: brief } = await following(['--host', 'absent', '--wait', '6'], 'detach:absent:');
  const server = rig.cloud.temporal.serverPid();
  onTestFinished(() => void process.kill(server, 'SIGCONT'));
  const call = withClient(rig.cloud.settings(), async (client) => {
    process.kill(server, 'SIGSTOP');
    // On a busy machine, its other threads run on until one of them has taken the signal.
    await expect.poll(() => readFileSync(`/proc/${server}/status`, 'utf8')).toContain('(stopped)');
    return client.workflow.count();
  });
  await expect(call).rejects.toThrow('stopped answering');

  const [ended, late] = await Promise.all([brief, rig.cloud.json(['status'])]);
  expect(ended).toMatchObject({ exitCode: 3, stderr: expect.stringContaining('The workflow is still open') });
  expect(late).toMatchObject({ exitCode: 1, error: expect.stringContaining('frozen') });
  patient.command.kill('SIGINT');
  expect(await patient.command).toMatchObject({
    exitCode: 3,
    stdout: expect.stringContaining('blocked'),
    stderr: expect.stringContaining('Temporal has not answered'),
  });
});

test('a Temporal that dies under a command is named, and a compute host is not told to start its own', async () => {
  const underWay = withClient(rig.cloud.settings(), async (client) => {
    await rig.cloud.temporal.kill();
    await client.withDeadline(Date.now() + 500, () => client.workflow.count());
  });
  await expect(underWay).rejects.toMatchObject({
    name: 'UnavailableError',
    message: expect.stringContaining('stopped answering'),
  });
  const { exitCode, error } = await rig.cloud.json(['status']);
  expect({ exitCode, error }).toEqual({ exitCode: 1, error: expect.stringContaining('no Temporal answers') });
  expect(error).not.toContain('unmoor serve');
});
