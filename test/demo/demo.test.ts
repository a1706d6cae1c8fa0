import { execa } from 'execa';
import { expect, test } from 'vitest';
import { UNMOOR } from '../support/deployment.ts';

test('the demo plays four scenes to the right final state, whatever cloud the environment names', async () => {
  const env = { OS_CLOUD: 'production', TEMPORAL_NAMESPACE: 'production', UNMOOR_CONFIG: '/nonexistent' };
  const { stdout, stderr } = await execa(process.execPath, [UNMOOR, 'demo', '--json'], { env });
  const { state, scenes, webUi } = JSON.parse(stdout);
  expect(state).toBe('done');
  expect(scenes.map(({ checks }) => checks.length > 2 && checks.every(({ holds }) => holds))).toEqual(
    Array(4).fill(true),
  );
  for (const said of ['are simulated', webUi, 'kill -9', 'is open in qemu']) expect(stderr).toContain(said);
}, 300_000);
