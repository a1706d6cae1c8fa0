// Debian root directories that stand in for images which would be pulled from a registry.
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { ensurePackages } from '../../support/debian.ts';
import { bootstrap, cached } from '../../support/debian-root.ts';

const SLIM = ['--variant=apt', '--dpkgopt=force-unsafe-io', '--dpkgopt=path-exclude=/usr/share/doc/*'];

async function debianRoot(name: string, suite: string, packages: string[]) {
  await ensurePackages(['mmdebstrap']);
  const home = await cached(name, [suite, ...packages, ...SLIM], async (dir, root) => {
    await bootstrap(suite, root, packages, SLIM);
    renameSync(root, join(dir, 'root'));
  });
  return join(home, 'root');
}

/** In place of debian:trixie-slim. */
export const baseRoot = () => debianRoot('container-base', 'trixie', ['apt']);

/** In place of Kolla's iscsid, multipathd and nova-compute images. */
export const kollaRoot = (suite: 'bookworm' | 'trixie') =>
  debianRoot(`container-kolla-${suite}`, suite, ['open-iscsi', 'multipath-tools']);
