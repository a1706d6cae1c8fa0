// The names that workflows share with workers, the command line and operators.
import { defineSearchAttributeKey } from '@temporalio/common';
import type { Status } from './report.ts';

export const CONTROL_QUEUE = 'unmoor-control';
/** Deletes come in bursts, so their workflows queue apart from the detaches that Nova is waiting for. */
export const DELETE_QUEUE = 'unmoor-delete';

export function hostQueue(host: string): string {
  return `unmoor-host-${host}`;
}

/** Retries a waiting or blocked step now. Takes no input. */
export const RETRY_SIGNAL = 'retry';

/** Takes the reason as a string, or a ForceSignal. */
export const FORCE_SIGNAL = 'force';

export interface ForceSignal {
  reason: string;
  by?: string;
  /** A volume id or WWID, spelt as the report has it, to force that volume alone. */
  volume?: string;
  /** Set by the Nova hook alone. */
  automatic?: boolean;
}

export interface WorkMemo {
  report?: Status;
  /** In milliseconds since the epoch. */
  blockedSince?: number;
  /** The workflow's summary, which Temporal itself keeps only for the first run. */
  summary?: string;
  /** Who asked for the work. unmoor 0.1 kept that only in the input. */
  by?: string;
}

/** More volumes than this share one watch while they wait, and their status is published less often. */
export const MANY_VOLUMES = 16;

export const ATTRIBUTES = {
  state: defineSearchAttributeKey('UnmoorState', 'KEYWORD'),
  host: defineSearchAttributeKey('UnmoorHost', 'KEYWORD'),
  instance: defineSearchAttributeKey('UnmoorInstance', 'KEYWORD'),
  /** Volume ids and WWIDs, and WRITES_LOST. */
  volume: defineSearchAttributeKey('UnmoorVolume', 'KEYWORD_LIST'),
  array: defineSearchAttributeKey('UnmoorArray', 'KEYWORD'),
  requestId: defineSearchAttributeKey('UnmoorRequestId', 'KEYWORD'),
};

/** A killed worker's step is given to the next worker after this long. */
export const HEARTBEAT_TIMEOUT = '5s';

/** Heartbeat details with a `progress` sentence are shown by the command line. */
export interface Heartbeat {
  progress?: string;
}
