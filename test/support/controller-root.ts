// A Debian 13 root directory with OpenStack 2025.1's controller services, which run from it at native speed.
import { tmpdir } from 'node:os';
import { fileURLToPath } from 'node:url';
import { ensurePackages } from './debian.ts';
import { bootstrap, cached } from './debian-root.ts';

const PROJECT = fileURLToPath(new URL('../..', import.meta.url));
const SUITE = 'trixie';
const PACKAGES =
  `base-files bash dash coreutils findutils grep sed tar gzip hostname libc-bin mariadb-server rabbitmq-server
  uwsgi-plugin-python3 qemu-utils python3-pymysql python3-openstackclient python3-keystone python3-placement
  glance-common neutron-common nova-conductor nova-scheduler cinder-scheduler cinder-volume`.split(/\s+/);
/** Unpacking alone takes a fraction of an install's time, and these programs need little more. */
const OPTIONS = [
  '--variant=extract',
  // These are what the packages' own scripts would have made.
  '--extract-hook=cat "$1"/usr/share/ca-certificates/mozilla/* > "$1"/etc/ssl/certs/ca-certificates.crt',
  '--extract-hook=echo 127.0.0.1 localhost > "$1"/etc/hosts',
  '--extract-hook=echo root:x:0:0::/root: > "$1"/etc/passwd',
  '--extract-hook=echo root:x:0: > "$1"/etc/group',
];

/** The mounts are in a namespace of the command's own, so none outlives it. Bytecode is made on first use, and kept. */
const ENTER_ROOT = `root=$1 project=$2 tmp=$3; shift 3
for path in /dev /proc "$tmp" "$project"; do mkdir -p "$root$path" && mount --rbind "$path" "$root$path" || exit; done
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX=/var/cache/python PATH=/usr/sbin:/usr/bin
exec /usr/sbin/chroot "$root" "$@"`;

export async function controllerRoot() {
  await ensurePackages(['mmdebstrap']);
  return cached('controller', [SUITE, ...PACKAGES, ...OPTIONS], (dir) => bootstrap(SUITE, dir, PACKAGES, OPTIONS));
}

/** The start of a command that runs in `root`. It sees the project and `tmpdir()`. */
export const inRoot = (root: string) => ['unshare', '--mount', 'sh', '-c', ENTER_ROOT, 'sh', root, PROJECT, tmpdir()];
