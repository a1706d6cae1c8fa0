// Declares scenarios as tests on a real kernel, in one boot.
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import type { Scenario } from '../../host/scenarios/scenario.ts';
import { stageOn } from '../../host/scenarios/stage.ts';
import { eventually } from '../../host/scenarios/volumes.ts';
import { labSite } from './site.ts';

let lab: Awaited<ReturnType<typeof labSite>>;

/** What the worker, the kernel and the daemons have said of these volumes. */
async function evidence(wwids: string[]) {
  const journal = await lab.guest.sh('journalctl --no-pager --output short-iso-precise --lines 5000');
  const { disks, maps } = await lab.rig.observe();
  const lines = [
    ...`${lab.workerLog()}\n${journal}`.split('\n'),
    ...[...disks, ...maps].map((each) => JSON.stringify(each)),
  ];
  return lines
    .filter((line) => wwids.some((wwid) => line.includes(wwid)))
    .slice(-80)
    .join('\n');
}

function declare({ name, run }: Scenario) {
  test(name, async () => {
    const stage = stageOn(lab);
    try {
      await run(stage);
    } catch (error) {
      console.error(`${name}\n${await evidence(stage.made.wwids)}`);
      throw error;
    } finally {
      await stage.undo();
      await lab.rig.discard(stage.made.ports, stage.made.wwids);
    }
  });
}

export function runInLab(scenarios: Scenario[]) {
  vi.setConfig({ maxConcurrency: 3 });
  beforeAll(async () => {
    lab = await labSite();
  });
  afterAll(() => lab?.close());

  describe.concurrent('side by side', () => {
    for (const each of scenarios) if (!each.alone) declare(each);
  });

  describe('alone', () => {
    test('those have left no task stuck in the kernel', () =>
      eventually(async () => expect(await lab.rig.stuckTasks()).toEqual([])));

    for (const each of scenarios) if (each.alone) declare(each);
  });
}
