// Finding workflows from what an operator knows: a workflow, instance, volume, WWID or request id, or a host.
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import pLimit from 'p-limit';
import { ATTRIBUTES } from '../contract/messages.ts';
import { hostName, requestId, uuid, wwid } from '../contract/names.ts';
import type { Item } from '../contract/report.ts';
import { InputError, validate } from '../util/errors.ts';
import { listAll } from './listing.ts';
import { describeIfFound, toWork, type Work } from './work.ts';
import { parseWorkflowId } from './workflow-id.ts';

export interface FoundWork extends Work {
  host?: string;
  instance?: string;
  array?: string;
  requestId?: string;
  parentId?: string;
  /** The items that were asked about: a volume's alone, if a volume was named. */
  selected: Item[];
}

export interface Selection {
  what?: string;
  host?: string;
  /** Skips the search for ended work. */
  openOnly?: boolean;
}

export const WORKFLOW_TYPES = ['detachInstance', 'deleteVmaxVolume', 'rollbackInstance', 'finishNovaOperation'];

export const IS_OURS = `WorkflowType IN (${WORKFLOW_TYPES.map((type) => `'${type}'`).join(', ')})`;
const OPEN = `${IS_OURS} AND ExecutionStatus = 'Running'`;
const STOPPED = ['CANCELLED', 'TERMINATED', 'FAILED', 'TIMED_OUT'];
export const IS_STOPPED = "ExecutionStatus IN ('Canceled', 'Terminated', 'Failed', 'TimedOut')";

export const isRunning = ({ status }: Work): boolean => status === 'RUNNING';

export const isFinish = ({ workflowType }: Work): boolean => workflowType === 'finishNovaOperation';

/** Ended before its work was done. */
export const isStopped = ({ status }: Work): boolean => STOPPED.includes(status);

const isDryRun = ({ workflowId }: Work): boolean => parseWorkflowId(workflowId).kind === 'dry-run';

/** Leaves out each workflow whose parent is also in the list. */
export function withoutChildren<T extends Pick<FoundWork, 'workflowId' | 'parentId'>>(works: T[]): T[] {
  const ids = new Set(works.map(({ workflowId }) => workflowId));
  return works.filter(({ parentId }) => parentId === undefined || !ids.has(parentId));
}

/** Such a name holds no quote, so it is safe in a query. */
export function isName(name: string): boolean {
  return /^[\w[][\w.:%#+=@[\]-]{0,999}$/.test(name);
}

/** A command's WHAT argument, spelled as reports spell it. Throws for text that can't name anything. */
export function canonicalName(what: string): string {
  const name = uuid.safeParse(what).data ?? wwid.safeParse(what).data ?? what.trim();
  if (isName(name)) return name;
  throw new InputError('WHAT must be a workflow id, an instance or volume id, a WWID or a request id');
}

/** All of the work's items if `name` names the work itself, otherwise those of the volume that it names. */
export function selectItems(
  work: Pick<FoundWork, 'workflowId' | 'instance' | 'requestId' | 'items'>,
  name?: string,
): Item[] {
  if (name === undefined || [work.workflowId, work.instance, work.requestId].includes(name)) return work.items;
  return work.items.filter(({ subject, wwid }) => name === subject || name === wwid);
}

export function openExecutions(client: Client): Promise<WorkflowExecutionInfo[]> {
  return listAll(client, OPEN);
}

/**
 * The latest run of each matching workflow, newest first. With a name, ended work is included; without, only work
 * that is open or was stopped unfinished.
 */
export async function findWork(client: Client, selection: Selection): Promise<FoundWork[]> {
  const host = selection.host === undefined ? undefined : validate(hostName, selection.host, '--host');
  const name = selection.what === undefined ? undefined : canonicalName(selection.what);
  const onHost = (work: FoundWork): boolean => host === undefined || work.host === host;
  if (name !== undefined) {
    const byWorkflowId = await latestRun(client, name, name);
    if (byWorkflowId) return onHost(byWorkflowId) ? [byWorkflowId] : [];
  }

  const works = new Map<string, FoundWork>();
  for (const info of await listAll(client, openQuery(name, host))) works.set(info.workflowId, toFound(info, name));
  const query = selection.openOnly ? undefined : endedQuery(name, host);
  const endedIds = new Set<string>();
  if (query) {
    for (const { workflowId } of await listAll(client, query)) {
      if (!works.has(workflowId)) endedIds.add(workflowId);
    }
  }
  // A listed run may since have been reset or resumed.
  for (const work of await pLimit(16).map(endedIds, (id) => latestRun(client, id, name))) {
    if (work) works.set(work.workflowId, work);
  }
  const wanted = (work: FoundWork): boolean =>
    name === undefined ? isRunning(work) || isStopped(work) : work.selected.length > 0;
  return [...works.values()]
    .filter((work) => onHost(work) && wanted(work) && !isDryRun(work))
    .sort((a, b) => b.startedAt.getTime() - a.startedAt.getTime());
}

/**
 * A search attribute holds only the first few dozen volumes, so open work is matched again by the caller. The server
 * can match a delete, which has one volume, and that spares a listing of the whole queue.
 */
function openQuery(name: string | undefined, host: string | undefined): string {
  if (name === undefined) return OPEN + onHostTerm(host);
  const terms = ["WorkflowType != 'deleteVmaxVolume'", ...nameTerms(name)];
  return `${OPEN} AND (${terms.join(' OR ')})${onHostTerm(host)}`;
}

function endedQuery(name: string | undefined, host: string | undefined): string | undefined {
  if (name === undefined) return `${IS_OURS} AND ${IS_STOPPED}${onHostTerm(host)}`;
  const terms = nameTerms(name);
  return terms.length > 0 ? `${IS_OURS} AND (${terms.join(' OR ')})${onHostTerm(host)}` : undefined;
}

/** Only a name that has the form of an id, and so holds no quote, ever reaches a query. */
export function nameTerms(name: string): string[] {
  if (!requestId.safeParse(name).success && !wwid.safeParse(name).success) return [];
  return [ATTRIBUTES.instance, ATTRIBUTES.volume, ATTRIBUTES.requestId].map((key) => `${key.name} = '${name}'`);
}

export function onHostTerm(host: string | undefined): string {
  return host === undefined ? '' : ` AND ${ATTRIBUTES.host.name} = '${host}'`;
}

async function latestRun(client: Client, workflowId: string, name?: string): Promise<FoundWork | undefined> {
  const description = await describeIfFound(client, workflowId);
  if (!description || !WORKFLOW_TYPES.includes(description.type)) return undefined;
  return toFound(description, name);
}

export function toFound(info: Omit<WorkflowExecutionInfo, 'raw'>, name?: string): FoundWork {
  const attributes = info.typedSearchAttributes;
  const work = {
    ...toWork(info),
    host: attributes.get(ATTRIBUTES.host),
    instance: attributes.get(ATTRIBUTES.instance),
    array: attributes.get(ATTRIBUTES.array),
    requestId: attributes.get(ATTRIBUTES.requestId),
    parentId: info.parentExecution?.workflowId ?? undefined,
  };
  return { ...work, selected: selectItems(work, name) };
}
