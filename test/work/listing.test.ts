import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { expect, onTestFinished, test } from 'vitest';
import { listAll } from '../../src/work/listing.ts';
import { deploy } from '../support/deployment.ts';

test('a listing that is read in parts has each workflow once, whatever its id', async () => {
  const { client, close } = await deploy();
  onTestFinished(close);
  const ids = ['delete:5', 'delete:a', 'DELETE:A', '0', 'detach:compute-1', 'rollback:x', 'é'];
  while (ids.length < 110) ids.push(`delete:${randomUUID()}`);
  const start = (type: string, workflowId: string) => client.workflow.start(type, { workflowId, taskQueue: 'nobody' });
  await pLimit(4).map(ids, (id) => start(id.length % 2 === 0 ? 'even' : 'odd', id));
  await start('other', `delete:${randomUUID()}`);
  await expect.poll(async () => (await client.workflow.count()).count).toBe(ids.length + 1);

  const listed = await listAll(client, "WorkflowType = 'even' OR WorkflowType = 'odd'");
  expect(listed.map(({ workflowId }) => workflowId).sort()).toEqual(ids.sort());
});
