import { mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { InputError, messageOf, UnavailableError } from '../util/errors.ts';
import { expandHome } from '../util/files.ts';
import { isExecutable, onPath } from '../util/programs.ts';

export function cacheDir(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'unmoor');
}

/** The `temporal` binary: from the setting, else PATH, else a per-user cache that is filled once. */
export async function temporalBinary(setting?: string): Promise<string> {
  if (setting) return namedBinary(setting);
  const home = join(cacheDir(), 'temporal');
  const cached = join(home, 'bin/temporal');
  const found = onPath('temporal') ?? (isExecutable(cached) ? cached : undefined);
  if (found) return found;

  process.stderr.write(`Fetching Temporal into ${home}; this happens once.\n`);
  mkdirSync(join(home, 'bin'), { recursive: true });
  const staging = mkdtempSync(`${home}-`);
  try {
    renameSync(await (onPath('micromamba') ? fromCondaForge(staging) : fromTemporal(staging)), cached);
    return cached;
  } catch (error) {
    throw new UnavailableError(`cannot fetch Temporal (${messageOf(error)}). Put the temporal CLI on PATH.`);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

/** As in a shell, a name without a slash is looked for on PATH. */
function namedBinary(setting: string): string {
  const file = (setting.includes('/') ? undefined : onPath(setting)) ?? resolve(expandHome(setting));
  if (!isExecutable(file)) throw new InputError(`[temporal] binary: ${setting} is not an executable`);
  return file;
}

async function fromCondaForge(staging: string): Promise<string> {
  const prefix = join(staging, 'env');
  await execa`micromamba create --yes --quiet --prefix ${prefix} --channel conda-forge temporalio-cli`;
  return join(prefix, 'bin/temporal');
}

/** The SDK downloads the official build only as part of starting it. */
async function fromTemporal(downloadDir: string): Promise<string> {
  const { TestWorkflowEnvironment } = await import('@temporalio/testing');
  const server = await TestWorkflowEnvironment.createLocal({
    server: { executable: { type: 'cached-download', downloadDir } },
  });
  await server.teardown();
  return join(downloadDir, readdirSync(downloadDir).find((name) => name.startsWith('temporal')) ?? 'temporal');
}
