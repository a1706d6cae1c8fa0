// The machine code in a package: the Node that runs the build, and two native modules.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { PackagingError } from './errors.js';

const PLATFORMS = {
  x64: { debian: 'amd64', rust: 'x86_64-unknown-linux-gnu' },
  arm64: { debian: 'arm64', rust: 'aarch64-unknown-linux-gnu' },
};
/** What every glibc distribution has. */
const BASE_LIBRARY = /^(linux-vdso|ld-linux[\w-]*|libc|libm|libdl|librt|libpthread|libgcc_s|libstdc\+\+)\.so/;
/** The symbol versions of EL9, the oldest system that the packages are for. */
const NEWEST_ALLOWED = { GLIBC: '2.34', GLIBCXX: '3.4.29' };
const USE_OFFICIAL = 'Run the build with a Node 20, 22 or 24 from nodejs.org or NodeSource.';

/** @returns {{ debian: string, rust: string }} */
export function platform() {
  const names = process.platform === 'linux' ? PLATFORMS[process.arch] : undefined;
  if (!names)
    throw new PackagingError(`they are built on Linux x64 or arm64, not ${process.platform} ${process.arch}.`);
  return names;
}

/** @returns {Record<string, string>} Each native module's name in the package, and its source. */
export function nativeModules() {
  return {
    'temporal-core.node': `node_modules/@temporalio/core-bridge/releases/${platform().rust}/index.node`,
    'koffi.node': `node_modules/@koromix/koffi-linux-${process.arch}/linux_${process.arch}/koffi.node`,
  };
}

/** Refuses a Node that a copy of its one file would not run. */
export function requireRelocatableNode() {
  // A process of its own, since this one has loaded the bundler's libraries.
  const script = 'JSON.stringify(process.report.getReport().sharedObjects)';
  const loaded = JSON.parse(execFileSync(process.execPath, ['--print', script], { encoding: 'utf8', env: {} }));
  const foreign = loaded.map((path) => basename(path)).filter((name) => !BASE_LIBRARY.test(name));
  if (foreign.length === 0) return;
  throw new PackagingError(
    `${process.execPath} goes into them, but needs libraries that other machines lack: ${foreign.join(', ')}. ${USE_OFFICIAL}`,
  );
}

/** @returns {string} */
export function nodeLicence() {
  const prefix = dirname(dirname(process.execPath));
  const places = ['LICENSE', 'share/doc/nodejs/LICENSE', 'share/doc/node/LICENSE'].map((path) => join(prefix, path));
  const file = places.find(existsSync);
  if (!file) throw new PackagingError(`Node's licence is not at ${places.join(' or ')}. ${USE_OFFICIAL}`);
  return readFileSync(file, 'utf8');
}

/**
 * The oldest glibc that runs all of these files. It refuses one that needs newer libraries than EL9's.
 * @param {string[]} files
 * @returns {string}
 */
export function glibcNeeded(files) {
  const needed = [];
  for (const file of files) {
    const symbols = readFileSync(file, 'latin1').matchAll(/\0(GLIBC|GLIBCXX)_(\d[\d.]*)(?=\0)/g);
    for (const [, library, version] of symbols) {
      if (compareVersions(version, NEWEST_ALLOWED[library]) > 0) {
        throw new PackagingError(`${file} needs ${library} ${version}, which EL9 does not have. ${USE_OFFICIAL}`);
      }
      if (library === 'GLIBC') needed.push(version);
    }
  }
  return needed.sort(compareVersions).at(-1) ?? NEWEST_ALLOWED.GLIBC;
}

/** @type {(a: string, b: string) => number} */
const compareVersions = (a, b) => a.localeCompare(b, 'en', { numeric: true });
