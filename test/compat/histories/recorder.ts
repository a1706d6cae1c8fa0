// Writes fixtures into test/compat/released/<version>/. One that exists is never written again.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { vi } from 'vitest';
import { describeWork } from '../../../src/work/work.ts';
import type { Deployment } from '../../support/deployment.ts';

const dir = join('test/compat/released', JSON.parse(readFileSync('package.json', 'utf8')).version);
const PATIENTLY = { timeout: 120_000, interval: 100 };

/** Calls `write` with the fixture's path, unless it has been recorded before. */
export function record(name: string, write: (path: string) => void): void {
  mkdirSync(dir, { recursive: true });
  if (!existsSync(join(dir, name))) write(join(dir, name));
}

function anonymous(key: string, value: unknown) {
  if (key === 'stackTrace' || key === 'identity') return '';
  return typeof value === 'string' ? value.replace(`@${hostname()}`, '@worker') : value;
}

export function recorderOf({ client, json }: Deployment) {
  const handle = (workflowId: string, runId?: string) => client.workflow.getHandle(workflowId, runId);

  const reaches = (workflowId: string, state: string) =>
    vi.waitUntil(
      async () => (await describeWork(client, workflowId)).items.some((at) => at.state === state),
      PATIENTLY,
    );

  async function saveRun(name: string, workflowId: string, runId?: string) {
    const history = JSON.parse(historyToJSON(await handle(workflowId, runId).fetchHistory()));
    const text = `${JSON.stringify({ workflowId, history }, anonymous)}\n`;
    record(`${name}.history.json`, (path) => writeFileSync(path, text));
  }

  return {
    handle,
    reaches,
    saveRun,
    start: async (...args: string[]): Promise<string> => (await json([...args, '--no-wait'])).workflows[0].workflowId,
    /** Saves the history once a volume is in this state, and if that is an ending, once the workflow has closed. */
    async save(name: string, workflowId: string, state: string) {
      await reaches(workflowId, state);
      if (state !== 'blocked' && state !== 'waiting') {
        await vi.waitUntil(async () => (await describeWork(client, workflowId)).status !== 'RUNNING', PATIENTLY);
      }
      await saveRun(name, workflowId);
    },
  };
}
