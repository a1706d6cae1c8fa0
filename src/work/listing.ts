// Lists workflows, of which there may be ten thousand.
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';

/** Most listings are no longer than this, and take one call. */
const SHORT = 100;
const PAGE_SIZE = 1000;
/** Only deletes are ever many, and their ids go on with a uuid. Every id of any kind is in just one of these ranges. */
const ID_RANGES = [
  "WorkflowId < 'delete:5'",
  "WorkflowId >= 'delete:5' AND WorkflowId < 'delete:a'",
  "WorkflowId >= 'delete:a'",
];

/**
 * In no particular order. A page can be asked for only once the one before it has come, and Temporal and this process
 * would take turns to be idle. So a long listing is read in parts, side by side.
 */
export async function listAll(client: Client, query: string): Promise<WorkflowExecutionInfo[]> {
  const start = await list(client, query, SHORT + 1);
  if (start.length <= SHORT) return start;
  const parts = await Promise.all(ID_RANGES.map((range) => list(client, `(${query}) AND ${range}`)));
  return parts.flat();
}

async function list(client: Client, query: string, most = Number.POSITIVE_INFINITY): Promise<WorkflowExecutionInfo[]> {
  const found: WorkflowExecutionInfo[] = [];
  for await (const info of client.workflow.list({ query, pageSize: Math.min(most, PAGE_SIZE) })) {
    found.push(info);
    if (found.length === most) break;
  }
  return found;
}
