// What still needs a person after the work has stopped. An item stays until later work settles it, or it is dismissed.
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import pLimit from 'p-limit';
import { ATTRIBUTES } from '../contract/messages.ts';
import { explain, type Item, lostWrites, WRITES_LOST } from '../contract/report.ts';
import { digest } from '../contract/request.ts';
import { CALLS_AT_ONCE } from './connection.ts';
import { type FoundWork, IS_OURS, IS_STOPPED, isFinish, isName, isRunning, onHostTerm, toFound } from './find-work.ts';
import { listAll } from './listing.ts';
import { parseWorkflowId } from './workflow-id.ts';

export const OWED_KINDS = ['writes-lost', 'operation', 'abandoned', 'refused'] as const;

export interface Owed extends Pick<FoundWork, 'workflowId' | 'workflowType' | 'host' | 'instance' | 'array'> {
  /** Names it among the markers. */
  key: string;
  kind: (typeof OWED_KINDS)[number];
  subject: string;
  wwid?: string;
  requestId?: string;
  /** In milliseconds since the epoch. */
  since: number;
  /** Its workflow is still open. */
  open: boolean;
  message: string;
  next: string;
}

/** The gateway takes a query of 4,000 characters, and each name is in it twice. */
const NAME_CHARACTERS_PER_QUERY = 1600;
const STATE = ATTRIBUTES.state.name;
const MAY_OWE = [
  IS_STOPPED,
  `(ExecutionStatus = 'Completed' AND ${STATE} = 'refused')`,
  `(ExecutionStatus != 'ContinuedAsNew' AND ${ATTRIBUTES.volume.name} = '${WRITES_LOST}')`,
  `(ExecutionStatus = 'Running' AND WorkflowType = 'finishNovaOperation' AND ${STATE} = 'blocked')`,
];

/** `kept` are the items that have a marker, which outlasts their workflow's history. Some may be owed no longer. */
export async function readOwed(client: Client, host?: string): Promise<{ owed: Owed[]; kept: Owed[] }> {
  const list = (query: string): Promise<WorkflowExecutionInfo[]> => listAll(client, query + onHostTerm(host));
  const [owing, markers, dismissals] = await Promise.all([
    list(`${IS_OURS} AND (${MAY_OWE.join(' OR ')})`),
    list("WorkflowType = 'owedItem' AND ExecutionStatus = 'Running'"),
    list("WorkflowType = 'dismissal'"),
  ]);
  const kept = markers.map(markedItem);
  const byKey = new Map([...kept, ...withoutEchoes(owing)].map((item) => [item.key, item]));
  for (const dismissal of dismissals) byKey.delete(markedItem(dismissal).key);
  const owed = await unsettled(client, [...byKey.values()], host);
  const urgency = ({ kind }: Owed): number => OWED_KINDS.indexOf(kind);
  return { owed: owed.sort((a, b) => urgency(a) - urgency(b) || b.since - a.since), kept };
}

export function markedItem({ memo }: WorkflowExecutionInfo): Owed {
  return memo?.item as Owed;
}

export function isOwedBy(item: Owed, name: string): boolean {
  return [item.workflowId, item.subject, item.wwid, item.instance, item.requestId].includes(name);
}

/** A rollback reports again what its own detach or delete has left, and is what an operator resumes. */
function withoutEchoes(runs: WorkflowExecutionInfo[]): Owed[] {
  const all = runs.flatMap((run) => owedBy(run).map((item) => ({ item, parent: run.parentExecution?.workflowId })));
  const reported = new Set(all.map(({ item }) => `${item.workflowId} ${item.subject}`));
  return all
    .filter(({ item, parent }) => item.kind === 'writes-lost' || !reported.has(`${parent} ${item.subject}`))
    .map(({ item }) => item);
}

function owedBy(run: WorkflowExecutionInfo): Owed[] {
  const work = toFound(run);
  const { workflowId, workflowType, host, instance, array, requestId } = work;
  return work.items.flatMap((item): Owed[] => {
    const kind = kindOf(work, item);
    if (!kind) return [];
    const { subject, wwid } = item;
    // Lost writes are reported again by each run that goes on from this one.
    const runId = (kind === 'writes-lost' && run.raw.firstRunId) || run.runId;
    const since = (run.closeTime ?? work.blockedSince ?? run.startTime).getTime();
    const about = { workflowId, workflowType, host, instance, array, requestId, subject, wwid };
    const said = { message: explain(item), next: nextFor(work, item) };
    return [
      {
        key: `${host ?? ''}:${digest(runId)}:${digest(subject)}`,
        kind,
        ...about,
        since,
        open: isRunning(work),
        ...said,
      },
    ];
  });
}

function kindOf(work: FoundWork, item: Item): Owed['kind'] | undefined {
  if (lostWrites(item)) return 'writes-lost';
  // The sweep tries again by itself.
  if (['dry-run', 'sweep'].includes(parseWorkflowId(work.workflowId).kind)) return undefined;
  if (isFinish(work)) {
    return item.state === 'blocked' || item.state === 'cancelled' ? 'operation' : undefined;
  }
  if (isRunning(work)) return undefined;
  if (item.state === 'cancelled') return 'abandoned';
  return item.state === 'refused' ? 'refused' : undefined;
}

function nextFor({ workflowId }: FoundWork, item: Item): string {
  if ('blocker' in item) return item.blocker.next;
  return lostWrites(item) ? "Tell the volume's owner, and have its file systems checked" : `unmoor retry ${workflowId}`;
}

async function unsettled(client: Client, items: Owed[], host: string | undefined): Promise<Owed[]> {
  const canSettle = (item: Owed): boolean => item.kind !== 'writes-lost' && !item.open;
  const runsByName = await runsAbout(client, items.filter(canSettle), host);
  const isSettled = (item: Owed): boolean =>
    namesOf(item).some((name) => runsByName.get(name)?.some((run) => takesOver(run, item)));
  return items.filter((item) => !canSettle(item) || !isSettled(item));
}

function namesOf({ workflowId, workflowType, subject, wwid }: Owed): string[] {
  if (workflowType === 'deleteVmaxVolume') return [subject];
  return wwid ? [workflowId, subject, wwid] : [workflowId, subject];
}

/** Every run of these items' workflows or volumes, under each name that it has. */
async function runsAbout(
  client: Client,
  items: Owed[],
  host: string | undefined,
): Promise<Map<string, WorkflowExecutionInfo[]>> {
  const names = [...new Set(items.flatMap(namesOf))].filter(isName);
  const lists: string[] = [];
  for (const name of names) {
    const last = lists.at(-1);
    if (last && last.length + name.length < NAME_CHARACTERS_PER_QUERY) lists[lists.length - 1] = `${last},'${name}'`;
    else lists.push(`'${name}'`);
  }
  const runs = await pLimit(CALLS_AT_ONCE).map(lists, (list) =>
    listAll(
      client,
      `${IS_OURS} AND (WorkflowId IN (${list}) OR ${ATTRIBUTES.volume.name} IN (${list}))${onHostTerm(host)}`,
    ),
  );
  const byName = new Map<string, WorkflowExecutionInfo[]>();
  for (const run of runs.flat()) {
    for (const name of [run.workflowId, ...(run.typedSearchAttributes.get(ATTRIBUTES.volume) ?? [])]) {
      byName.set(name, [...(byName.get(name) ?? []), run]);
    }
  }
  return byName;
}

/** Later work of the same kind has finished the item, or else is open or owes it now. */
function takesOver(run: WorkflowExecutionInfo, item: Owed): boolean {
  if (run.closeTime && run.closeTime.getTime() <= item.since) return false;
  if (run.workflowId === item.workflowId) return true;
  const work = toFound(run);
  const { kind } = parseWorkflowId(run.workflowId);
  // A volume's rollback and its Nova operation are each one instance's.
  const isByVolume = ['detachInstance', 'deleteVmaxVolume'].includes(item.workflowType);
  if (!isByVolume || kind === 'dry-run' || work.workflowType !== item.workflowType) return false;
  const isElsewhere = work.host !== item.host || Boolean(work.array && item.array && work.array !== item.array);
  const same = work.items.find(({ subject, wwid }) => subject === item.subject || (wwid && wwid === item.wwid));
  if (isElsewhere || !same) return false;
  return kind !== 'sweep' || same.state === 'done';
}
