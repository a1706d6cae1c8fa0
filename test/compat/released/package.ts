// A released version of unmoor, built once from this repository's history into the per-user cache.
import { cpSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { cached } from '../../support/debian-root.ts';

const PROJECT = fileURLToPath(new URL('../../..', import.meta.url));
const COMMITS = { '0.1.0': '168e285' };

/** Puts the version into `dir`, and gives its `unmoor` command. */
export async function installReleased(version: keyof typeof COMMITS, dir: string): Promise<string> {
  const commit = COMMITS[version];
  const { stdout: lock } = await execa({ cwd: PROJECT })`git show ${commit}:package-lock.json`;
  const sameDependencies = lock.trim() === readFileSync(join(PROJECT, 'package-lock.json'), 'utf8').trim();
  const home = await cached('released', [commit, `${sameDependencies}`], async (cwd, scratch) => {
    const archive = join(scratch, 'source.tar');
    await execa({ cwd: PROJECT })`git archive --output ${archive} ${commit}`;
    await execa({ cwd })`tar --extract --file ${archive}`;
    if (!sameDependencies) return void (await execa({ cwd })`node scripts/setup.js`);
    symlinkSync(join(PROJECT, 'node_modules'), join(cwd, 'node_modules'));
    await execa({ cwd })`node scripts/build.js`;
    rmSync(join(cwd, 'node_modules'));
  });
  for (const name of ['bin', 'dist', 'package.json']) cpSync(join(home, name), join(dir, name), { recursive: true });
  symlinkSync(join(sameDependencies ? PROJECT : home, 'node_modules'), join(dir, 'node_modules'));
  return join(dir, 'bin/unmoor.js');
}
