// The hooks that came with this unmoor. Nova and Cinder run copies of them, which an upgrade leaves as they were.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { shippedFile } from '../util/installation.ts';
import { type CheckResult, warn } from './check.ts';

export const HOOKED_SERVICES = ['nova', 'cinder'] as const;
export type HookedService = (typeof HOOKED_SERVICES)[number];

export function shippedHooks(): string {
  return shippedFile('hooks/unmoor_hooks');
}

/** What a running hook of this version reports, from `fingerprint` in installer.py. */
export function shippedFingerprint(service: HookedService): string {
  const dir = shippedHooks();
  const others = HOOKED_SERVICES.filter((other) => other !== service);
  const isPart = (name: string): boolean =>
    name.endsWith('.py') && !others.some((other) => name.startsWith(`${other}_`));
  const hash = createHash('sha256');
  for (const name of readdirSync(dir).filter(isPart).sort()) hash.update(readFileSync(join(dir, name)));
  return hash.digest('hex').slice(0, 12);
}

export function reinstall(service: HookedService): string {
  const program = { nova: 'nova-compute', cinder: 'cinder-volume' }[service];
  return `Run "unmoor hook install ${service}" (for a container, where its image is built), and restart ${program}.`;
}

/** A hook of another version still works with the worker, so this is only a warning. */
export function staleHook(service: HookedService, user: string, reported: string | undefined): CheckResult | undefined {
  if (reported === shippedFingerprint(service)) return undefined;
  return warn(`${user} runs the hook of another version of unmoor`, reinstall(service));
}
