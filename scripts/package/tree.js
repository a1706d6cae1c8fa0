// The directory that both packages hold. It runs from wherever it is put.
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { glibcNeeded, nativeModules, requireRelocatableNode } from './binaries.js';
import { bundle } from './bundle.js';
import { notices } from './notices.js';

/** @typedef {{ dir: string, version: string, description: string, glibc: string }} Tree */

const SHIPPED = [
  'hooks/unmoor_hooks',
  'hooks/pyproject.toml',
  'deploy',
  'docker-compose.yml',
  'docs',
  'README.md',
  'CHANGELOG.md',
];

/**
 * @param {string} dir
 * @returns {Promise<Tree>}
 */
export async function stageTree(dir) {
  const binaries = [process.execPath, ...Object.values(nativeModules())];
  requireRelocatableNode();
  const glibc = glibcNeeded(binaries);

  const { name, version, description, license, type } = JSON.parse(readFileSync('package.json', 'utf8'));
  const bundled = await bundle(join(dir, 'dist'));
  writeFileSync(join(dir, 'package.json'), `${JSON.stringify({ name, version, license, type }, null, 2)}\n`);
  writeFileSync(join(dir, 'NOTICES'), notices(bundled));
  cpSync(process.execPath, join(dir, 'libexec/node'));
  cpSync('scripts/package/unmoor', join(dir, 'bin/unmoor'));
  const filter = (path) => basename(path) !== '__pycache__' && path !== 'deploy/debian';
  for (const path of SHIPPED) cpSync(path, join(dir, path), { recursive: true, filter });
  // Root runs these files, whatever the checkout's modes are.
  execFileSync('chmod', ['-R', 'u=rwX,go=rX', dir]);
  return { dir, version, description, glibc };
}
