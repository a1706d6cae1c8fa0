import { defineConfig } from 'vitest/config';

const MINUTE = 60_000;
const HEAVY = ['lab', 'openstack', 'system', 'bench', 'soak', 'guards', 'histories', 'images', 'container', 'cloud'];

const filesOf = (name: string) => `test/${name === 'histories' ? 'compat' : 'e2e'}/${name}/**/*.test.ts`;

/** These mostly wait, and at most one of their files boots a guest. The others run one file at a time. */
const TWO_AT_A_TIME = ['system', 'openstack'];

const LONG = ['bench', 'soak', 'guards', 'images', 'container', 'cloud'];

const heavy = (name: string) => ({
  test: {
    name,
    include: [filesOf(name)],
    env: name === 'guards' ? { TAKE_GUARDS_OUT: '1' } : {},
    maxWorkers: TWO_AT_A_TIME.includes(name) ? 2 : 1,
    maxConcurrency: name === 'guards' ? 4 : 5,
    testTimeout: (LONG.includes(name) ? 90 : 5) * MINUTE,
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
          exclude: HEAVY.filter((name) => name !== 'guards').map(filesOf),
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
