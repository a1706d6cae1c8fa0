import { expect, test } from 'vitest';
import { serveGates } from '../../host/scenarios/gates.ts';
import { simulatedSite } from '../../host/scenarios/simulated-site.ts';
import { deploy } from '../../support/deployment.ts';
import { soakHost } from './host-soak.ts';

const CYCLES = Number(process.env.SOAK_CYCLES ?? 450);

test(`${CYCLES} cycles on the simulated host`, async ({ onTestFinished }) => {
  const [deployment, gates] = await Promise.all([deploy({ host: { sweep_interval: '200ms' } }), serveGates()]);
  onTestFinished(() => deployment.close());
  await deployment.serve(['control']);
  const site = await simulatedSite(deployment, gates, true);
  onTestFinished(() => site.close());
  const weights = { none: 2, holder: 3, force: 3, rescan: 3, reconnect: 3, 'path loss': 2 };
  const tally = await soakHost(site, CYCLES, weights);
  console.table(tally);
  expect(tally.cycles).toBe(CYCLES);
});
