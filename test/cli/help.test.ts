import { execa } from 'execa';
import { expect, test } from 'vitest';
import { UNMOOR } from '../support/deployment.ts';

// What makes --help quick is what it doesn't load; a stopwatch would measure the machine.
test('--help loads no library but the argument parser and the table printer', async () => {
  const { stdout, stderr } = await execa(process.execPath, [UNMOOR, '--help'], { env: { NODE_DEBUG: 'esm' } });
  expect(stdout).toContain('Exit codes');
  const imported = new Set([...stderr.matchAll(/Storing file:.*node_modules\/([^/]+)/g)].map(([, name]) => name));
  expect([...imported].sort()).toEqual(['commander']);
});
