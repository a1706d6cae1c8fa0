// Installs and builds whatever is missing or stale, so that `npm start` and `npm test` work on a fresh clone.
import { execFileSync } from 'node:child_process';
import { lstatSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (command, ...args) => execFileSync(command, args, { stdio: ['ignore', 2, 2] });

// npm ci would empty another checkout's dependencies through the link.
const isBorrowed = lstatSync('node_modules', { throwIfNoEntry: false })?.isSymbolicLink();
if (!isBorrowed && modified('node_modules/.package-lock.json') < modified('package-lock.json')) {
  run('npm', 'ci', '--include=dev', '--ignore-scripts', '--no-global', '--no-dry-run');
}

const sources = ['src', 'workflows', 'activities'].flatMap((dir) => [
  dir,
  ...readdirSync(dir, { recursive: true }).map((name) => join(dir, name)),
]);
const built = modified('dist/workflow-bundle.js');
if (['package-lock.json', ...sources].some((path) => modified(path) > built)) run(process.execPath, 'scripts/build.js');
