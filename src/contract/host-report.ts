// What a host worker says of its host. A host is trusted only about itself, so a reader checks each report.
import { z } from 'zod';
import { origin, uuid } from './names.ts';

export const hostQuestion = z.object({
  format: z.literal(1),
  origin,
  /** `health` is for an operator. `inventory` is for comparing the host with Cinder and the arrays. */
  about: z.enum(['health', 'inventory']),
});

const leftover = z.object({
  kind: z.string(),
  subject: z.string(),
  wwid: z.string().optional(),
  devices: z.array(z.string()),
  cause: z.string(),
  remedy: z.string(),
  cleanable: z.boolean(),
});

const hostVolume = z.object({
  wwid: z.string(),
  /** `own` is the host's own disk, or one whose record can't be read. `dead` is unused, and no longer exported. */
  use: z.enum(['guest', 'open', 'idle', 'dead', 'own']),
  /** The instance that its record or a libvirt domain gives it to. */
  instance: uuid.optional().catch(undefined),
});

const health = z.object({
  version: z.string().max(40),
  hook: z.enum(['loaded', 'not-loaded', 'no-nova', 'unknown']),
  /** Tells one version of the loaded hook from another. */
  fingerprint: z.string().optional(),
  mode: z.enum(['enforce', 'observe']).optional(),
  leftovers: z.array(leftover),
});

const inventory = z.object({
  volumes: z.array(hostVolume),
  /** Its IQNs and WWPNs, in lower case. */
  initiators: z.array(z.string()),
});

export const HOST_REPORTS = { health, inventory };

export type HostQuestion = z.infer<typeof hostQuestion>;
export type HostHealth = z.infer<typeof health>;
export type HostInventory = z.infer<typeof inventory>;
export type HostVolume = z.infer<typeof hostVolume>;
export type ReportedLeftover = z.infer<typeof leftover>;

export interface HostReports {
  health: HostHealth;
  inventory: HostInventory;
}

/** `old` is a worker from before hosts could be asked. */
export interface SilentHost {
  worker: 'none' | 'old' | 'failed';
  reason: string;
}

export type HostAnswer<Report> = { worker: 'up'; report: Report } | SilentHost;

/** A compute host as Nova has it. */
export interface ComputeHost {
  host: string;
  nova: 'up' | 'down' | 'disabled' | 'forced-down';
}
