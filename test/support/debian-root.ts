// Debian root directories and disks, each built once into the per-user cache.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { cacheDir } from '../../src/roles/temporal-binary.ts';

/** Runs mmdebstrap with this machine's network settings and sources. Needs root. */
export async function bootstrap(suite: string, root: string, packages: string[], options: string[]) {
  const { stdout: acquire } = await execa`apt-config dump Acquire`;
  const network = acquire.split('\n').filter((line) => /^Acquire::(Check-|https?::|Retries)/i.test(line));
  await execa('mmdebstrap', [
    `--include=${packages}`,
    ...network.map((option) => `--aptopt=${option}`),
    ...options,
    suite,
    root,
    ...(await debianSources(suite)),
  ]);
}

/** This machine's own sources for the suite. With none, mmdebstrap picks its default. */
async function debianSources(suite: string) {
  const format = 'deb $(REPO_URI) $(RELEASE) main';
  const { stdout } = await execa`apt-get indextargets --format ${format} ${'Origin: Debian'} ${'Component: main'}`;
  const sources = [...new Set(stdout.split('\n'))];
  const ofSuite = sources.filter((line) => line.includes(` ${suite}`));
  if (ofSuite.length > 0) return ofSuite;
  // A mirror of one release serves the others too.
  const mirror = sources.find((line) => / [a-z]+ main$/.test(line));
  return mirror ? [mirror.replace(/\S+ main$/, `${suite} main`)] : [];
}

/** The directory that `build` fills for this recipe. It also gets a scratch directory, `root`. */
export async function cached(
  name: string,
  recipe: (string | Buffer)[],
  build: (dir: string, root: string) => Promise<void>,
) {
  const hash = createHash('sha256');
  for (const part of recipe) hash.update(part);
  const home = join(cacheDir(), 'lab', `${name}-${hash.digest('hex').slice(0, 12)}`);
  if (existsSync(home)) return home;

  process.stderr.write(`Building ${home}; this happens once.\n`);
  mkdirSync(join(cacheDir(), 'lab'), { recursive: true });
  const staging = mkdtempSync(`${home}-`);
  try {
    const [dir, root] = [join(staging, 'out'), join(staging, 'root')];
    for (const path of [dir, root]) mkdirSync(path);
    await build(dir, root);
    // Another suite may have built the same thing meanwhile.
    if (!existsSync(home)) renameSync(dir, home);
    return home;
  } finally {
    // An interrupted mmdebstrap can leave /dev, /proc and /sys mounted beneath.
    await execa`rm -rf --one-file-system ${staging}`;
  }
}
