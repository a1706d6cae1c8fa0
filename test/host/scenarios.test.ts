// The table of scenarios on the simulator, each on a host of its own.
import { pino } from 'pino';
import { afterAll, beforeAll, test, vi } from 'vitest';
import { installRuntime } from '../../src/roles/worker.ts';
import { type Deployment, deploy } from '../support/deployment.ts';
import { obeyGates } from './scenarios/gate-client.js';
import { type Gates, serveGates } from './scenarios/gates.ts';
import { simulatedSite } from './scenarios/simulated-site.ts';
import { stageOn } from './scenarios/stage.ts';
import { CORE_SCENARIOS, MORE_SCSI } from './scenarios/table.ts';

vi.setConfig({ maxConcurrency: 10 });

let deployment: Deployment;
let gates: Gates;
beforeAll(async () => {
  [deployment, gates] = await Promise.all([deploy({ host: { park_after: 1, sweep_interval: 1 } }), serveGates()]);
  await deployment.serve(['control']);
  installRuntime(pino({ enabled: false }));
  obeyGates(gates.port);
});
afterAll(() => deployment.close());

// Those that run alone in the lab are the longest, so they start first.
const table = [...CORE_SCENARIOS, ...MORE_SCSI]
  .filter(({ labOnly }) => !labOnly)
  .toSorted((a, b) => Number(!a.alone) - Number(!b.alone));

for (const { name, run, kills = false } of table) {
  test.concurrent(name, async () => {
    const site = await simulatedSite(deployment, gates, kills);
    const stage = stageOn(site);
    try {
      await run(stage);
    } catch (error) {
      console.error(`${name}\n${site.workerLog()}`);
      throw error;
    } finally {
      await stage.undo();
      await site.close();
    }
  });
}
