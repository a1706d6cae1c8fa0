import { expect, test } from 'vitest';
import { labSite } from '../lab/site.ts';
import { soakHost } from './host-soak.ts';

const CYCLES = Number(process.env.SOAK_CYCLES ?? 200);

test(`${CYCLES} cycles on the real kernel`, async ({ onTestFinished }) => {
  const lab = await labSite();
  onTestFinished(() => lab.close());
  // The kernel takes a quarter of a minute to fail a path, and a worker as long to start.
  const weights = { none: 6, holder: 6, force: 4, rescan: 4, reconnect: 3 };
  const tally = await soakHost(lab, CYCLES, weights, lab.rig.discard);
  console.table(tally);
  expect(tally.cycles).toBe(CYCLES);
});
