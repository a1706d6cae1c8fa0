import type { Machine } from './machine/machine.ts';
import type { Records } from './state/records.ts';

/** A compute host, as the detach steps see it. */
export interface Host {
  name: string;
  machine: Machine;
  records: Records;
  /** os-brick's `connect_volume` lock file. */
  osBrickLock: string;
  libvirtDirs: string[];
  /** How long a volume may be in use before its detach is reported as blocked. */
  parkAfterMs: number;
}
