// What this machine is, and what it is called.
import { mkdirSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { ifReadable, readText } from '../util/files.ts';
import { isPresent, NOVA_COMPUTE, readSetting } from './oslo.ts';
import type { Settings } from './settings.ts';

export function isComputeHost({ host }: Settings): boolean {
  return Boolean(host.lock_path) || isPresent(host.nova_conf);
}

const nameFile = ({ DEFAULT }: Settings): string => join(DEFAULT.state_dir, 'host-name');

/** A host worker may be given its name by a flag, which the commands on its machine could not otherwise know. */
export function rememberHostName(settings: Settings): void {
  mkdirSync(settings.DEFAULT.state_dir, { recursive: true });
  writeFileSync(nameFile(settings), settings.DEFAULT.host);
}

/** `settings` must have been loaded without `--host`. */
export function isThisMachine(name: string, settings: Settings): boolean {
  const ofWorker = (): string => readText(nameFile(settings));
  const ofNova = (): string | undefined =>
    readSetting(NOVA_COMPUTE, settings.host.nova_conf).get('DEFAULT')?.get('host')?.at(-1);
  return [settings.DEFAULT.host, hostname(), ifReadable(ofWorker), ifReadable(ofNova)].includes(name);
}
