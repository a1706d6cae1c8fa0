// The runbook's `temporal` commands, taken from the page and given to a shell.
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { temporalBinary } from '../../../src/roles/temporal-binary.ts';
import { type Rig, startRig } from '../../support/operator-rig.ts';

const printed = new Map(
  readFileSync('docs/runbook.md', 'utf8')
    .split(/^### /m)
    .flatMap((section) => (section.match(/^temporal .*/gm) ?? []).map((line) => [section.split('\n')[0], line])),
);
const tried = new Set<string>();

let rig: Rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.close());

async function run(heading: string, ID = '') {
  tried.add(heading);
  const PATH = `${dirname(await temporalBinary())}:${process.env.PATH}`;
  const env = { PATH, ID, HOST: 'compute-1', TEMPORAL_ADDRESS: `127.0.0.1:${rig.cloud.port}` };
  return (await execa('sh', ['-c', printed.get(heading)], { env, input: '' })).stdout;
}

const flushes = ({ workflowId }) =>
  rig.cloud.completedSteps(workflowId).then((steps) => steps.filter((step) => step === 'flush').length);

test('find a blocked detach, read why, and retry it', async () => {
  const detach = await rig.blockedDetach();
  expect(await run('Find what is blocked')).toContain(detach.workflowId);
  expect(await run('Read why', detach.workflowId)).toContain(`qemu-system-x86 (pid ${detach.pid})`);
  const before = await flushes(detach);
  await run('Retry one', detach.workflowId);
  await expect.poll(() => flushes(detach)).toBeGreaterThan(before);
});

test("retry all on a host, and no other host's", async () => {
  const [elsewhere, ...here] = await Promise.all(
    ['compute-2', 'compute-1', 'compute-1'].map((on) => rig.blockedDetach({ on })),
  );
  await run('Retry all on a host');
  for (const detach of here) await expect.poll(detach.signals).toMatchObject([{ signalName: 'retry' }]);
  expect(await elsewhere.signals()).toEqual([]);
});

test('force', async () => {
  const detach = await rig.blockedDetach();
  await run('Force', detach.workflowId);
  expect(await detach.handle.result()).toMatchObject({ items: [{ outcome: 'quarantined' }] });
  expect(detach.paths()).toBe(0);
});

test.for(['cancelled', 'terminated'])('resume a %s detach', async (how) => {
  const detach = await rig.blockedDetach();
  await (how === 'cancelled' ? run('Cancel', detach.workflowId) : detach.handle.terminate());
  await expect(detach.handle.result()).rejects.toThrow(how);
  await detach.release();
  expect(detach.paths()).toBe(2);
  await run('Resume what was cancelled or terminated', detach.workflowId);
  expect(await detach.handle.result()).toMatchObject({ items: [{ state: 'done' }] });
  expect(detach.paths()).toBe(0);
});

test('a reset leaves a volume that has been connected again', async () => {
  const detach = await rig.blockedDetach();
  await detach.handle.terminate();
  await rig.reconnect(detach);
  await detach.release();
  await run('Resume what was cancelled or terminated', detach.workflowId);
  expect(await detach.handle.result()).toMatchObject({ items: [{ state: 'superseded' }] });
  expect(detach.paths()).toBe(2);
});

test('that was every one', () => {
  expect([...tried].sort()).toEqual([...printed.keys()].sort());
});
