// Takes one guard out of a copy of the project, and expects a test to notice.
import { existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { expect, test } from 'vitest';

const PROJECT = fileURLToPath(new URL('../../..', import.meta.url));

export interface Mutant {
  guard: string;
  file: string;
  /** Text that stands exactly once in the file, and what replaces it. */
  change: [string, string];
  /** vitest's arguments: a file, and perhaps `-t` and part of a test's name. */
  caughtBy: string[];
  /** The test runs unmoor as a process, so the copy must be built. */
  built?: boolean;
}

const textAround = ({ file, change: [guard] }: Mutant) => readFileSync(join(PROJECT, file), 'utf8').split(guard);

export function takeOut(mutants: Mutant[]) {
  test('every mutant still applies', () => {
    const hasItsTests = ({ caughtBy }: Mutant) =>
      caughtBy.filter((word) => word.startsWith('test/')).every((file) => existsSync(join(PROJECT, file)));
    const stale = mutants.filter((mutant) => textAround(mutant).length !== 2 || !hasItsTests(mutant));
    expect(stale.map(({ guard, file }) => `${file}: ${guard}`)).toEqual([]);
  });
  // `npm test` stops here: running them all takes too long.
  if (!process.env.TAKE_GUARDS_OUT) return;

  // Most of a mutant's time is spent waiting for its test to give up.
  test.concurrent.for(mutants)('$guard', async (mutant, { expect, onTestFinished }) => {
    const { file, change, caughtBy, built } = mutant;
    const around = textAround(mutant);
    expect(around, `the guard must stand once in ${file}`).toHaveLength(2);
    const cwd = mkdtempSync(join(tmpdir(), 'unmoor-mutant-'));
    onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
    await cp(PROJECT, cwd, { recursive: true, filter: (path) => !['node_modules', '.git'].includes(basename(path)) });
    symlinkSync(join(PROJECT, 'node_modules'), join(cwd, 'node_modules'));

    // `npm run test:guards` starts with `npm test`, which shows that the other tests pass with the guard in.
    if (caughtBy.some((word) => word.startsWith('test/e2e/'))) {
      expect(await runTests(cwd, caughtBy), 'with the guard in').toMatchObject({ success: true, numFailedTests: 0 });
    }
    writeFileSync(join(cwd, file), around.join(change[1]));
    if (built) await execa({ cwd })`node scripts/build.js`;
    // A file that does not load has no failed test, so a mutant that is merely broken proves nothing.
    expect((await runTests(cwd, caughtBy)).numFailedTests).toBeGreaterThan(0);
  });
}

async function runTests(cwd: string, selection: string[]) {
  const report = join(cwd, 'report.json');
  const options = ['--reporter', 'json', '--outputFile', report, '--maxWorkers', '1', '--bail', '1'];
  await execa({ cwd, reject: false })`node node_modules/vitest/vitest.mjs run ${options} ${selection}`;
  return JSON.parse(readFileSync(report, 'utf8'));
}
