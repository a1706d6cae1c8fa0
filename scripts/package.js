// Builds the .deb and the tarball: npm run package [-- --out DIR --quick]
import './setup.js';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';

// These import dependencies, which setup.js may only just have installed.
const { hasDpkg, writeDeb, writeTarball } = await import('./package/archives.js');
const { PackagingError } = await import('./package/errors.js');
const { stageTree } = await import('./package/tree.js');

/** @returns {{ out: string, quick: boolean }} */
function readOptions() {
  const options = { out: { type: 'string' }, quick: { type: 'boolean', default: false } };
  try {
    const { out, quick } = parseArgs({ options }).values;
    return { out: out ? resolve(process.env.INIT_CWD ?? '.', out) : resolve('packages'), quick };
  } catch (error) {
    throw new PackagingError(`${error.message}. The options are --out DIR and --quick.`);
  }
}

process.umask(0o022);
const staging = mkdtempSync(join(tmpdir(), 'unmoor-package-'));
try {
  const { out, quick } = readOptions();
  const tree = await stageTree(join(staging, 'unmoor'));
  mkdirSync(out, { recursive: true });
  console.log(writeTarball(tree, out, quick));
  if (hasDpkg()) console.log(writeDeb(tree, join(staging, 'deb'), out, quick));
  else console.error('No .deb was built, because dpkg-deb is not installed.');
} catch (error) {
  if (!(error instanceof PackagingError)) throw error;
  console.error(`Cannot build the packages: ${error.message}`);
  process.exitCode = 1;
} finally {
  rmSync(staging, { recursive: true, force: true });
}
