// Builds the guest's disk, once, into the per-user cache.
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { ensurePackages } from '../../support/debian.ts';
import { bootstrap, cached } from '../../support/debian-root.ts';
import { RELEASE } from '../../support/release.ts';

export const PROJECT = fileURLToPath(new URL('../../..', import.meta.url));

const CUSTOMIZE = join(PROJECT, 'test/e2e/lab/guest/customize.sh');
const SAN_STACK = `linux-image-amd64 tiny-initramfs systemd-sysv udev dbus kmod procps iproute2 nftables openssh-server
  multipath-tools kpartx open-iscsi sg3-utils lvm2 mdadm cryptsetup-bin fdisk e2fsprogs sudo strace
  python3-os-brick python3-nova python3-libvirt`.split(/\s+/);
const HYPERVISOR = `nova-compute nova-compute-qemu libvirt-daemon-system qemu-system-x86 qemu-utils
  podman crun netavark catatonit`.split(/\s+/);
const { suite, packages } = {
  Zed: { suite: 'bookworm', packages: SAN_STACK },
  '2025.1': { suite: 'trixie', packages: [...SAN_STACK, ...HYPERVISOR] },
}[RELEASE];

/** The real package brings 400 MB of emulators for other processors, and libvirtd would probe each one. */
const NO_OTHER_EMULATORS = `Package: qemu-system
Status: install ok installed
Version: 1:99
Architecture: all
Maintainer: unmoor
Description: stands for qemu-system-x86 alone`;
const LEFT_OUT = ['/usr/share/doc/*', '/usr/share/locale/*', '/usr/bin/qemu-system-i386'];
const OPTIONS = [
  '--variant=apt',
  '--architectures=amd64',
  '--dpkgopt=force-unsafe-io',
  ...LEFT_OUT.map((path) => `--dpkgopt=path-exclude=${path}`),
  `--essential-hook=printf '\\n%s\\n' '${NO_OTHER_EMULATORS}' >> "$1"/var/lib/dpkg/status`,
  '--essential-hook=touch "$1"/var/lib/dpkg/info/qemu-system.list',
];
const RECIPE = [suite, ...packages, ...OPTIONS];

export const installTools = () => ensurePackages(['qemu-system-x86', 'mmdebstrap', 'e2fsprogs', 'openssh-client']);

/** Cached by itself, so that a change to customize.sh does not install everything again. */
const installedPackages = () => cached('installed', RECIPE, (dir) => bootstrap(suite, dir, packages, OPTIONS));

/** A directory with `root.img`, `kernel`, `initrd` and the SSH `key`. */
export function systemImage() {
  const customize = readFileSync(CUSTOMIZE, 'utf8');
  return cached('system', [...RECIPE, customize], async (dir, root) => {
    await execa`cp --archive ${await installedPackages()}/. ${root}`;
    await execa`unshare --mount --pid --fork --mount-proc --root ${root} sh -c ${customize}`;
    copyFileSync(join(root, 'root/.ssh/id_ed25519'), join(dir, 'key'));
    for (const name of ['kernel', 'initrd']) copyFileSync(join(root, `boot/lab-${name}`), join(dir, name));
    await execa`mke2fs -q -t ext4 -d ${root} ${dir}/root.img 16G`;
  });
}
