// What `unmoor audit` asks for, and what it answers.
import type { Origin } from './report.ts';

/** In the order in which they are best repaired: from the host down to the array. */
export const FINDING_KINDS = [
  'stale-attachment',
  'stray-host-device',
  'missing-host-device',
  'stale-export',
  'stale-snapshot',
  'stuck-volume',
  'missing-device',
  'unknown-device',
] as const;

export type FindingKind = (typeof FINDING_KINDS)[number];

export interface Finding {
  kind: FindingKind;
  /** For a device that Cinder does not know, the id in its identifier. */
  volumeId?: string;
  array?: string;
  device?: string;
  wwid?: string;
  host?: string;
  instance?: string;
  attachmentId?: string;
  /** Null if neither the array nor Cinder has the volume any more. */
  gigabytes: number | null;
  /** False if it may be in order, as another cloud's. */
  certain: boolean;
  evidence: string[];
  /** A shell command, or null if none is safe. `advice` then says what to do. */
  repair: string | null;
  advice?: string;
}

export interface Unaudited {
  source: 'cinder' | 'nova' | 'array' | 'host';
  /** The array's serial, or the host's name. Unset for `host` if no host could be asked. */
  name?: string;
  reason: string;
}

export interface AuditInput {
  format: 1;
  origin: Origin;
  /** The pause between the two looks. */
  settleMs: number;
  /** A volume counts as stuck after this long in a status that should pass quickly. */
  stuckAfterMs: number;
  skip: FindingKind[];
}

/** What one control worker has audited. */
export interface AuditPart {
  /** The findings, compressed: a lost queue's would not fit in Temporal's 2 MB as they are. */
  packedFindings: string;
  /** How many findings did not fit even so. */
  omitted: number;
  unaudited: Unaudited[];
  arrays: string[];
  devices: number;
  volumes: number;
  hosts: number;
  /** The volumes that were not judged, because something is working on them. */
  inFlight: number;
}
