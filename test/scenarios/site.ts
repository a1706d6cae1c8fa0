import type { Deployment } from '../support/deployment.ts';
import type { Gates } from './gates.ts';
import type { Rig } from './rig.ts';
import type { Volume } from './volumes.ts';

/** A rig with unmoor on it. */
export interface Site {
  rig: Rig;
  host: string;
  deployment: Deployment;
  gates: Gates;
  /** Runs a command with --json on the host itself. */
  runOnHost(args: string[]): Promise<{ exitCode?: number; stdout: string }>;
  /** Writes the record, as the Nova hook does around os-brick's connect. */
  recordConnect(volume: Volume, instance: string, options?: { multiattach?: boolean }): Promise<void>;
  /** `kill -9`. Only for scenarios that say so, like `startWorker`. */
  killWorker(): Promise<void>;
  startWorker(): Promise<void>;
  workerLog(): string;
  /** Only in the lab. */
  brickConnect?(connectionInfo: object): Promise<unknown>;
}
