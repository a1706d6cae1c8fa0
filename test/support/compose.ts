// Docker Compose, which reads a file with no engine, and can also drive podman's.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { cacheDir } from '../../src/roles/temporal-binary.ts';

export async function composeBinary() {
  const prefix = join(cacheDir(), 'docker-compose');
  const binary = join(prefix, 'bin/docker-compose');
  if (!existsSync(binary)) {
    await execa`micromamba create --yes --quiet --prefix ${prefix} --channel conda-forge docker-compose`;
  }
  return binary;
}

/** The file as Compose understands it, with every profile on. */
export async function composed(file: string, env: Record<string, string> = { POSTGRES_PASSWORD: 'chosen' }) {
  const args = ['--file', file, '--env-file', '/dev/null', '--profile', 'mtls', 'config', '--format', 'json'];
  return JSON.parse((await execa(await composeBinary(), args, { env })).stdout);
}
