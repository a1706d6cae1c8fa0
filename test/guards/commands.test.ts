import { type Mutant, takeOut } from './mutant.ts';

const mutant = (guard: string, file: string, from: string, to: string, test: string, name: string): Mutant => ({
  guard,
  file: `src/${file}.ts`,
  change: [from, to],
  caughtBy: [`test/${test}.test.ts`, '-t', name],
  built: true,
});

// biome-ignore format: a table
takeOut([
  mutant('a rejected Keystone login waits', 'openstack/keystone', 'Date.now() < this.#rejection.until', 'false', 'service/reaching', 'rejected password'),
  mutant("another service's file cannot hang the reader", 'files', 'stats.size > MOST_CONFIG_BYTES', 'false', 'config/oslo', 'a huge file'),
  mutant('truth: a busy control worker is not absent', 'service/control-presence', 'polls !== firstSeen', 'false', 'ops/outages', 'is busy'),
  mutant('truth: a stored signal is not done', 'cli/selection', 'actions.map(asPending)', 'actions', 'ops/outages', 'only stored'),
  mutant('truth: a mistyped host is not a healthy one', 'service/known-hosts', 'if (await isKnown(client, host))', 'if (host)', 'ops/commands', 'compute-99'),
]);
