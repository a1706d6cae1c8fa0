// What each released version stored must open in this one. `npm run record` adds a version; none is ever redone.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { historyFromJSON } from '@temporalio/common/lib/proto-utils';
import { Worker } from '@temporalio/worker';
import { describe, expect, test } from 'vitest';
import { localDetaches } from '../../../src/nova-hook/journal.ts';
import { submitDetach } from '../../../src/work/work.ts';
import { startHookHost } from '../../support/nova-hook.ts';
import { iscsi, plainHost, wwidOf } from '../../support/plain-host.ts';

const here = import.meta.dirname;
const read = (...path: string[]) => JSON.parse(readFileSync(join(here, ...path), 'utf8'));

describe.for(readdirSync(here).filter((name) => /^\d/.test(name)))('version %s', (version) => {
  test('its histories replay, whole and as they stood after each workflow task', async () => {
    const files = readdirSync(join(here, version)).filter((name) => name.endsWith('.history.json'));
    const histories = files.flatMap((file) => {
      const { workflowId, history } = read(version, file);
      const { events } = historyFromJSON(history);
      const ends = events.flatMap((event, at) => (event.workflowTaskStartedEventAttributes ? at + 1 : []));
      return [...ends, events.length].map((end) => ({ workflowId, history: { events: events.slice(0, end) } }));
    });
    const failures = [];
    let replayed = 0;
    const workflowBundle = { codePath: join(here, '../../../dist/workflow-bundle.js') };
    for await (const { workflowId, error } of Worker.runReplayHistories({ workflowBundle }, histories)) {
      replayed++;
      if (error) failures.push(`${workflowId}: ${error.message}`);
    }
    expect(failures).toEqual([]);
    expect(replayed).toBeGreaterThan(files.length);
  });

  test('a detach that it began finishes from its pin, and its tombstone is found by WWID', async () => {
    const site = await plainHost();
    cpSync(join(here, version, 'host'), site.host.records.dir, { recursive: true, verbatimSymlinks: true });
    site.kernel.attach(wwidOf(1), iscsi(1), 'blacklisted');
    const outcome = await site.stepwise(...read(version, 'stopped-detach.json'))('verify', 'removePaths', 'logout');
    expect([outcome, site.kernel.disks.size, site.kernel.sessions.size]).toMatchObject([
      { ending: { outcome: 'detached' } },
      0,
      0,
    ]);
    expect(site.host.records.byWwid(wwidOf(2))).toMatchObject({ state: 'detached' });
    await site.close();
  });

  test("the requests in its Nova hook's journal and spool are listed, and finished", async ({ onTestFinished }) => {
    const host = await startHookHost();
    onTestFinished(() => host.close());
    const { deployment, kernel, services } = host;
    const filesIn = (dir: string) =>
      readdirSync(join(here, version, 'hook-state/host', dir)).map((name) =>
        read(version, 'hook-state/host', dir, name),
      );
    const [spooled] = filesIn('nova-hook/spool');
    const { input: blocked } = filesIn('requests').find(({ accepted }) => accepted);
    const [{ wwid: spooledWwid, connectionInfo }] = spooled.volumes;
    const [{ wwid: blockedWwid, addresses }] = blocked.volumes;
    kernel.attach(spooledWwid, iscsi(connectionInfo.data.target_luns[0], 2, connectionInfo.data.target_iqn));
    kernel.attach(blockedWwid, addresses);

    await services.worker.stop();
    const settings = deployment.settings();
    const options = { recursive: true, verbatimSymlinks: true };
    cpSync(join(here, version, 'hook-state'), settings.DEFAULT.state_dir, options);
    expect(localDetaches(settings)).toMatchObject([
      { kind: 'direct', items: [{ state: 'done' }] },
      { kind: 'spooled', instance: spooled.instance },
    ]);
    await submitDetach(deployment.client, blocked);
    const worker = await deployment.serve(['host']);
    await expect.poll(() => kernel.disks.size).toBe(0);
    expect(worker.log()).not.toContain('unusable');
  });
});
