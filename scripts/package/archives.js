// Writes the staged tree as a tarball and as a .deb.
import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { platform } from './binaries.js';

/** @typedef {import('./tree.js').Tree} Tree */

/** @type {(command: string, args: string[], cwd?: string) => string} */
const run = (command, args, cwd) => execFileSync(command, args, { cwd, encoding: 'utf8' });

/** @type {() => boolean} */
export const hasDpkg = () => spawnSync('dpkg-deb', ['--version']).status === 0;

/** @type {(tree: Tree, out: string, quick: boolean) => string} */
export function writeTarball({ dir, version }, out, quick) {
  const file = join(out, `unmoor-${version}-linux-${process.arch}.tar.gz`);
  const name = basename(dir);
  run('tar', [
    ...['--create', '--file', file, '--use-compress-program', quick ? 'gzip -1' : 'gzip'],
    ...['--sort=name', '--owner=0', '--group=0', '--numeric-owner'],
    ...['--directory', dirname(dir), name],
  ]);
  return file;
}

/** @type {(tree: Tree, root: string, out: string, quick: boolean) => string} */
export function writeDeb(tree, root, out, quick) {
  layOut(tree, root);
  describe(tree, root);
  const file = join(out, `unmoor_${tree.version}_${platform().debian}.deb`);
  run('dpkg-deb', ['--root-owner-group', '-Zzstd', quick ? '-z1' : '-z15', '--build', root, file]);
  return file;
}

/** @type {(tree: Tree, root: string) => void} */
function layOut({ dir }, root) {
  for (const path of ['usr/bin', 'usr/lib/systemd/system', 'usr/share/doc/unmoor']) {
    mkdirSync(join(root, path), { recursive: true });
  }
  cpSync(dir, join(root, 'usr/lib/unmoor'), { recursive: true });
  cpSync(join(dir, 'NOTICES'), join(root, 'usr/share/doc/unmoor/copyright'));
  symlinkSync('../lib/unmoor/bin/unmoor', join(root, 'usr/bin/unmoor'));
  symlinkSync('../../../lib/unmoor/docs', join(root, 'usr/share/doc/unmoor/docs'));
  for (const unit of readdirSync('deploy/systemd')) {
    // By its full path, so that another unmoor on PATH is never run in its place.
    const text = readFileSync(join('deploy/systemd', unit), 'utf8').replace('/usr/bin/env unmoor', '/usr/bin/unmoor');
    writeFileSync(join(root, 'usr/lib/systemd/system', unit), text);
  }
}

/** @type {(tree: Tree, root: string) => void} */
function describe({ version, description, glibc }, root) {
  const files = run('find', ['usr', '-type', 'f'], root).trim().split('\n').sort();
  const fields = {
    Package: 'unmoor',
    Version: version,
    Architecture: platform().debian,
    Maintainer: 'The unmoor project',
    'Installed-Size': Number.parseInt(run('du', ['--summarize', '--apparent-size', '-k', 'usr'], root), 10),
    Depends: `libc6 (>= ${glibc}), libgcc-s1, libstdc++6`,
    Section: 'admin',
    Priority: 'optional',
    Description: `${description}\n The host and control workers, the command line, and the hooks for Nova and Cinder.`,
  };
  const debian = join(root, 'DEBIAN');
  cpSync('deploy/debian', debian, { recursive: true });
  for (const name of ['.', ...readdirSync(debian)]) chmodSync(join(debian, name), 0o755);
  const control = Object.entries(fields).map(([name, value]) => `${name}: ${value}\n`);
  writeFileSync(join(debian, 'control'), control.join(''));
  writeFileSync(join(debian, 'md5sums'), run('md5sum', files, root));
}
