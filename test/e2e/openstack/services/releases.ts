// The OpenStack releases that the tests run: Zed is this machine's (Debian 12), and 2025.1 is in a Debian 13 root.
import { tmpdir } from 'node:os';
import { fileURLToPath } from 'node:url';
import { ensurePackages } from '../../../support/debian.ts';
import { bootstrap, cached } from '../../../support/debian-root.ts';

export const RELEASES = ['Zed', '2025.1'] as const;
export type Release = (typeof RELEASES)[number];

const PROJECT = fileURLToPath(new URL('../../../..', import.meta.url));
export const PYTHON = '/usr/bin/python3';
const SUITE = 'trixie';
const PACKAGES = ['base-files', 'grep', 'python3-cinder'];
/** Unpacking alone takes a fraction of an install's time, and Python needs little more. */
const OPTIONS = [
  '--variant=extract',
  // These are what the packages' own scripts would have made.
  '--extract-hook=cat "$1"/usr/share/ca-certificates/mozilla/* > "$1"/etc/ssl/certs/ca-certificates.crt',
  '--extract-hook=echo 127.0.0.1 localhost > "$1"/etc/hosts',
  '--extract-hook=echo root:x:0:0::/root: > "$1"/etc/passwd',
];

/** The mounts are in a namespace of the command's own, so none outlives it. Bytecode is made on first use, and kept. */
const ENTER_ROOT = `root=$1 project=$2 tmp=$3; shift 3
for path in /dev /proc "$tmp" "$project"; do mkdir -p "$root$path" && mount --rbind "$path" "$root$path" || exit; done
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX=/var/cache/python
exec chroot "$root" "$@"`;

/** The command for the Python that has this release's Cinder. It sees the project and `tmpdir()`. */
export async function cinderPython(release: Release) {
  if (release === 'Zed') return [PYTHON];
  await ensurePackages(['mmdebstrap']);
  const root = await cached(SUITE, [...PACKAGES, ...OPTIONS], (dir) => bootstrap(SUITE, dir, PACKAGES, OPTIONS));
  return ['unshare', '--mount', 'sh', '-c', ENTER_ROOT, 'sh', root, PROJECT, tmpdir(), PYTHON];
}
