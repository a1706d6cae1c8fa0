// The .deb and the tarball of the tree as it is now, built once for each content.
import { readdirSync, readFileSync, rmSync, statSync, utimesSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { cached } from './debian-root.ts';

const PROJECT = fileURLToPath(new URL('../..', import.meta.url));
const INPUTS = `src workflows activities hooks deploy scripts docs README.md CHANGELOG.md tsconfig.json package.json
  package-lock.json docker-compose.yml`.split(/\s+/);
/** Every edit makes another 100 MB. */
const KEPT_UNUSED_MS = 3 * 3600_000;

export async function packages() {
  const dir = await cached('packages', [process.version, ...INPUTS.flatMap(contents)], async (out) => {
    await execa(process.execPath, [join(PROJECT, 'scripts/package.js'), '--quick', '--out', out]);
  });
  utimesSync(dir, new Date(), new Date());
  removeUnused(dirname(dir));
  const endingIn = (suffix: string) => join(dir, readdirSync(dir).find((name) => name.endsWith(suffix)) as string);
  return { deb: endingIn('.deb'), tarball: endingIn('.tar.gz') };
}

function contents(path: string): (string | Buffer)[] {
  const file = join(PROJECT, path);
  if (!statSync(file).isDirectory()) return [path, readFileSync(file)];
  const names = readdirSync(file).filter((name) => name !== '__pycache__');
  return names.sort().flatMap((name) => contents(join(path, name)));
}

function removeUnused(cache: string) {
  for (const name of readdirSync(cache).filter((name) => name.startsWith('packages-'))) {
    const usedAt = statSync(join(cache, name), { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
    if (Date.now() - usedAt > KEPT_UNUSED_MS) rmSync(join(cache, name), { recursive: true, force: true });
  }
}
