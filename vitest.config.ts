import { defineConfig } from 'vitest/config';

const MINUTE = 60_000;
const HEAVY = ['lab', 'openstack', 'system', 'bench', 'soak', 'guards', 'histories'];

/** Suites that need root, a guest or a quiet machine run one file at a time. */
const heavy = (name: string) => ({
  test: {
    name,
    include: [`test/${name}/**/*.test.ts`],
    fileParallelism: false,
    testTimeout: (name === 'bench' || name === 'soak' ? 90 : 5) * MINUTE,
    hookTimeout: 15 * MINUTE,
    expect: { poll: { timeout: MINUTE, interval: 200 } },
  },
});

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: 'default',
          include: ['test/**/*.test.ts'],
          exclude: HEAVY.map((name) => `test/${name}/**`),
          globalSetup: ['test/support/global-setup.ts'],
          // Most of these tests wait on other processes, so more workers than cores pays.
          maxWorkers: 3,
          testTimeout: 2 * MINUTE,
          hookTimeout: 2 * MINUTE,
          expect: { poll: { timeout: MINUTE, interval: 50 } },
        },
      },
      ...HEAVY.map(heavy),
    ],
  },
});
