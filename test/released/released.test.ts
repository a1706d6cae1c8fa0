// What each released version stored must open in this one. `npm run record` adds a version; none is ever redone.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { historyFromJSON } from '@temporalio/common/lib/proto-utils';
import { Worker } from '@temporalio/worker';
import { describe, expect, test } from 'vitest';
import { iscsi, plainHost, wwidOf } from '../host/plain-host.ts';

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
    const workflowBundle = { codePath: join(here, '../../dist/workflow-bundle.js') };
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
});
