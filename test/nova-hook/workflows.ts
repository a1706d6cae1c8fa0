import { expect } from 'vitest';
import { isOpen } from '../../src/contract/report.ts';
import { toWork } from '../../src/work/work.ts';
import { eventually } from '../host/scenarios/volumes.ts';
import type { Deployment } from '../support/deployment.ts';

export async function workflowsOf({ client }: Deployment, instance: string) {
  const works = [];
  const query = `WorkflowType = 'detachInstance' AND UnmoorInstance = '${instance}'`;
  for await (const info of client.workflow.list({ query })) works.push(toWork(info));
  return works;
}

/** The items of the instance's detaches, once there are some and none is open. */
export const endedItems = (deployment: Deployment, instance: string) =>
  eventually(async () => {
    const items = (await workflowsOf(deployment, instance)).flatMap((work) => work.items);
    expect(items).not.toEqual([]);
    expect(items.filter(isOpen)).toEqual([]);
    return items;
  });
