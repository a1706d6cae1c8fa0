// What this machine is, and what it is called.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { ifReadable, readText } from '../util/files.ts';
import { isPresent, NOVA_COMPUTE, readSetting } from './oslo.ts';
import type { Settings } from './settings.ts';

const nameFile = ({ DEFAULT }: Settings): string => join(DEFAULT.state_dir, 'host-name');

const novaDefaults = ({ host }: Settings): Map<string, string[]> | undefined =>
  readSetting(NOVA_COMPUTE, host.nova_conf).get('DEFAULT');

/** A controller has a nova.conf too, but only nova-compute needs a driver. */
export function isComputeHost(settings: Settings): boolean {
  if (settings.host.lock_path) return true;
  if (!isPresent(settings.host.nova_conf)) return false;
  if (existsSync(nameFile(settings))) return true;
  return ifReadable(() => Boolean(novaDefaults(settings)?.has('compute_driver'))) ?? true;
}

/** A host worker may be given its name by a flag, which the commands on its machine could not otherwise know. */
export function rememberHostName(settings: Settings): void {
  mkdirSync(settings.DEFAULT.state_dir, { recursive: true });
  writeFileSync(nameFile(settings), settings.DEFAULT.host);
}

/** `settings` must have been loaded without `--host`. */
export function isThisMachine(name: string, settings: Settings): boolean {
  const ofWorker = (): string => readText(nameFile(settings));
  const ofNova = (): string | undefined => novaDefaults(settings)?.get('host')?.at(-1);
  return [settings.DEFAULT.host, hostname(), ifReadable(ofWorker), ifReadable(ofNova)].includes(name);
}
