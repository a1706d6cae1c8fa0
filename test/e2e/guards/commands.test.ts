import { takeOut } from './mutant.ts';

takeOut([
  {
    guard: 'a rejected Keystone login waits',
    file: 'src/openstack/keystone.ts',
    change: ['Date.now() < this.#rejection.until', 'false'],
    caughtBy: ['test/openstack/reaching.test.ts', '-t', 'rejected password'],
    built: true,
  },
  {
    guard: "another service's file cannot hang the reader",
    file: 'src/util/files.ts',
    change: ['stats.size > MOST_CONFIG_BYTES', 'false'],
    caughtBy: ['test/config/oslo.test.ts', '-t', 'a huge file'],
    built: true,
  },
  {
    guard: 'truth: a busy control worker is not absent',
    file: 'src/work/control-presence.ts',
    change: ['polls !== firstSeen', 'false'],
    caughtBy: ['test/cli/outages.test.ts', '-t', 'is busy'],
    built: true,
  },
  {
    guard: 'truth: a stored signal is not done',
    file: 'src/cli/selection.ts',
    change: ['actions.map(asPending)', 'actions'],
    caughtBy: ['test/cli/outages.test.ts', '-t', 'only stored'],
    built: true,
  },
  {
    guard: 'truth: a mistyped host is not a healthy one',
    file: 'src/work/known-hosts.ts',
    change: ['if (await isKnown(client, host))', 'if (host)'],
    caughtBy: ['test/cli/commands.test.ts', '-t', 'compute-99'],
    built: true,
  },
]);
