// The files that came with this unmoor.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** It is looked for upwards, because this module's depth differs in the source, the build and the packages. */
export function shippedFile(name: string): string {
  for (let dir = fileURLToPath(new URL('.', import.meta.url)); dir !== dirname(dir); dir = dirname(dir)) {
    const path = join(dir, name);
    if (existsSync(path)) return path;
  }
  throw new Error(`this unmoor has no ${name}. Install its package again.`);
}

export function ownVersion(): string {
  const manifest: { version: string } = JSON.parse(readFileSync(shippedFile('package.json'), 'utf8'));
  return manifest.version;
}
