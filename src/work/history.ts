// What was done, when, on whose order and why, as far back as Temporal keeps it.
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import pLimit from 'p-limit';
import type { WorkMemo } from '../contract/messages.ts';
import { type Force, isOpen, lostWrites, type Origin, outcomeOf, situationOf } from '../contract/report.ts';
import { toPause } from './array-pause.ts';
import { queueEntryOf } from './array-queue.ts';
import { CALLS_AT_ONCE } from './connection.ts';
import { IS_OURS, isRunning, isStopped, nameTerms, onHostTerm, selectItems, toFound } from './find-work.ts';
import { listAll } from './listing.ts';
import { isOwedBy, markedItem } from './owed.ts';
import { unlessNotFound } from './work.ts';
import { parseWorkflowId, type WorkName, workNameOf } from './workflow-id.ts';

const TEMPORAL_ITSELF = 'history-service';

export interface HistoryEntry {
  time: Date;
  work: WorkName | 'pause' | 'dismiss';
  workflowId: string;
  /** The volume, or the instance if the work is about no one volume. */
  subject?: string;
  instance?: string;
  /** A WWID on a host, or a device id on an array. */
  device?: string;
  gigabytes?: number;
  host?: string;
  array?: string;
  outcome: string;
  message?: string;
  writesLost?: true;
  /** Who asked. */
  by?: string;
  requestId?: string;
  /** Why it was paused or dismissed. */
  reason?: string;
  forced?: Force;
  /** Who cancelled or terminated it. */
  stopped?: Stop;
}

interface Stop {
  by: string;
  reason?: string;
}

export interface HistoryFilter {
  since: Date;
  host?: string;
  name?: string;
}

/** Oldest first. Dry runs are left out. */
export async function readHistory(client: Client, filter: HistoryFilter): Promise<HistoryEntry[]> {
  const { since, host, name } = filter;
  const time = `'${since.toISOString()}'`;
  // An open detach or rollback may have finished some of its volumes.
  const isPartlyDone = `ExecutionStatus = 'Running' AND WorkflowType != 'deleteVmaxVolume' AND StartTime >= ${time}`;
  const isEnded = `ExecutionStatus != 'ContinuedAsNew' AND CloseTime >= ${time}`;
  const named = name === undefined ? '' : ` AND (${[`WorkflowId = '${name}'`, ...nameTerms(name)].join(' OR ')})`;
  const list = (query: string): Promise<WorkflowExecutionInfo[]> => listAll(client, query + onHostTerm(host));
  const [runs, pauses, dismissals] = await Promise.all([
    list(`${IS_OURS} AND ((${isEnded}) OR (${isPartlyDone}))${named}`),
    name ? [] : list(`WorkflowType = 'pauseArray' AND (ExecutionStatus = 'Running' OR CloseTime >= ${time})`),
    list(`WorkflowType = 'dismissal' AND StartTime >= ${time}`),
  ]);
  const real = runs.filter(({ workflowId }) => parseWorkflowId(workflowId).kind !== 'dry-run');
  const limit = pLimit(CALLS_AT_ONCE);
  const entries = await Promise.all([
    limit.map(real, (run) => entriesOf(client, run, name)),
    limit.map(pauses, (marker) => pauseEntries(client, marker)),
    dismissals.filter((marker) => !name || isOwedBy(markedItem(marker), name)).map(dismissalEntry),
  ]);
  return entries
    .flat(2)
    .filter((entry) => entry.time >= since)
    .sort((a, b) => a.time.getTime() - b.time.getTime());
}

async function entriesOf(client: Client, run: WorkflowExecutionInfo, name?: string): Promise<HistoryEntry[]> {
  const work = toFound(run);
  const { workflowId, host, instance, requestId } = work;
  const items = selectItems(work, name).filter((item) => !isOpen(item));
  const { by }: WorkMemo = run.memo ?? {};
  const needsEvents = items.length > 0 && (by === undefined || isStopped(work));
  const { origin, stopped } = needsEvents ? await readEvents(client, run) : {};
  const queued = queueEntryOf(run);
  return items.map((item) => ({
    time: (isRunning(work) ? undefined : run.closeTime) ?? run.startTime,
    work: workNameOf(work),
    workflowId,
    subject: item.subject,
    instance,
    device: queued?.device ?? item.wwid,
    gigabytes: queued?.gigabytes,
    host,
    array: queued?.array ?? work.array,
    outcome: outcomeOf(item),
    message: situationOf(item),
    writesLost: lostWrites(item) || undefined,
    by: by ?? origin?.by,
    requestId,
    forced: item.forced,
    stopped: item.state === 'cancelled' ? stopped : undefined,
  }));
}

async function pauseEntries(client: Client, marker: WorkflowExecutionInfo): Promise<HistoryEntry[]> {
  const { array, by, reason, since } = toPause(marker);
  const common = { work: 'pause', workflowId: marker.workflowId, array } as const;
  const paused = { ...common, time: since, outcome: 'paused', by, reason };
  const { closeTime: time } = marker;
  if (!time) return [paused];
  const { stopped } = await readEvents(client, marker);
  if (!stopped) return [paused, { ...common, time, outcome: 'expired' }];
  // Temporal itself terminates a pause that a newer one replaces.
  return stopped.by === TEMPORAL_ITSELF ? [paused] : [paused, { ...common, time, outcome: 'resumed', by: stopped.by }];
}

function dismissalEntry(marker: WorkflowExecutionInfo): HistoryEntry {
  const { workflowId, subject, instance, wwid: device, host, array, kind, message } = markedItem(marker);
  const { by, reason }: Partial<Stop> = marker.memo ?? {};
  const about = { workflowId, subject, instance, device, host, array };
  return { time: marker.startTime, work: 'dismiss', ...about, outcome: kind, message, by, reason };
}

/** What only the events say. A history that has just passed retention says nothing. */
async function readEvents(
  client: Client,
  { workflowId, runId }: WorkflowExecutionInfo,
): Promise<{ origin?: Origin; stopped?: Stop }> {
  const events = (await unlessNotFound(client.workflow.getHandle(workflowId, runId).fetchHistory()))?.events ?? [];
  const input = events[0]?.workflowExecutionStartedEventAttributes?.input?.payloads?.[0];
  const origin = input && defaultPayloadConverter.fromPayload<{ origin?: Origin }>(input).origin;
  const stops = events.flatMap((event): Stop[] => {
    const cancel = event.workflowExecutionCancelRequestedEventAttributes;
    const terminate = event.workflowExecutionTerminatedEventAttributes;
    const by = cancel?.externalWorkflowExecution?.workflowId || cancel?.identity || terminate?.identity;
    return cancel || terminate ? [{ by: by ?? '', reason: cancel?.cause || terminate?.reason || undefined }] : [];
  });
  return { origin, stopped: stops[0] };
}
