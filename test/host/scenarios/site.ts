import type { Deployment } from '../../support/deployment.ts';
import type { Gates } from './gates.ts';
import type { Rig, Use } from './rig.ts';
import type { Volume } from './volumes.ts';

/** A rig with unmoor on it. */
export interface Site {
  rig: Rig;
  host: string;
  deployment: Deployment;
  gates: Gates;
  /** Runs a command with --json on the host itself. */
  runOnHost(args: string[]): Promise<{ exitCode?: number; stdout: string }>;
  /** Sends this to the worker's socket, as the Nova hook does, and gives the reply. It does not try again. */
  callHook(message: object): Promise<{ verdict?: string }>;
  /** Writes the record, as the Nova hook does around os-brick's connect. */
  recordConnect(volume: Volume, instance: string, options?: { multiattach?: boolean }): Promise<void>;
  /** Writes the record of a connect that has not learnt its WWID. Releasing it deletes the record. */
  recordFailedConnect(volumeId: string, instance: string): Promise<Use>;
  /** Overwrites the volume's record with garbage. Releasing it deletes the record. */
  damageRecord(volumeId: string): Promise<Use>;
  /** `kill -9`. Only for scenarios that say so, like `startWorker`. */
  killWorker(): Promise<void>;
  startWorker(): Promise<void>;
  workerLog(): string;
  /** Only in the lab. */
  brickConnect?(connectionInfo: object): Promise<unknown>;
  /** Only in the lab: runs a script as root on the host. */
  sh?(script: string): Promise<string>;
}
