// Builds the guest's two disks, each once, into the per-user cache.
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { ensurePackages } from '../../support/debian.ts';
import { bootstrap, cached } from '../../support/debian-root.ts';

export const PROJECT = fileURLToPath(new URL('../../..', import.meta.url));

const CUSTOMIZE = join(PROJECT, 'test/e2e/lab/guest/customize.sh');
const SUITE = 'bookworm';
const PACKAGES = `linux-image-amd64 tiny-initramfs systemd-sysv udev dbus kmod procps iproute2 nftables openssh-server
  multipath-tools kpartx open-iscsi sg3-utils lvm2 mdadm cryptsetup-bin fdisk e2fsprogs sudo strace
  python3-os-brick python3-nova python3-libvirt`.split(/\s+/);

export const installTools = () => ensurePackages(['qemu-system-x86', 'mmdebstrap', 'e2fsprogs', 'openssh-client']);

/** A directory with `root.img`, `kernel`, `initrd` and the SSH `key`. */
export function systemImage() {
  return cached('system', [SUITE, ...PACKAGES, readFileSync(CUSTOMIZE)], async (dir, root) => {
    await execa`ssh-keygen -q -t ed25519 -N ${''} -C lab -f ${dir}/key`;
    await bootstrap(SUITE, root, PACKAGES, [
      '--variant=apt',
      '--architectures=amd64',
      '--dpkgopt=force-unsafe-io',
      '--dpkgopt=path-exclude=/usr/share/doc/*',
      `--customize-hook=upload ${CUSTOMIZE} /customize.sh`,
      '--customize-hook=chroot "$1" sh /customize.sh',
    ]);
    mkdirSync(join(root, 'root/.ssh'), { recursive: true });
    copyFileSync(join(dir, 'key.pub'), join(root, 'root/.ssh/authorized_keys'));
    for (const name of ['kernel', 'initrd']) copyFileSync(join(root, `boot/lab-${name}`), join(dir, name));
    await execa`mke2fs -q -t ext4 -d ${root} ${dir}/root.img 8G`;
  });
}

/** A directory with `runtime.img`: this machine's node and the product's production dependencies. */
export function runtimeImage() {
  const recipe = [process.version, readFileSync(join(PROJECT, 'package-lock.json'))];
  return cached('runtime', recipe, async (dir, root) => {
    for (const name of ['package.json', 'package-lock.json']) copyFileSync(join(PROJECT, name), join(root, name));
    await execa({ cwd: root })`npm ci --omit=dev --ignore-scripts --prefer-offline --no-audit`;
    copyFileSync(process.execPath, join(root, 'node'));
    await execa`mke2fs -q -t ext4 -O ^has_journal -d ${root} ${dir}/runtime.img 2G`;
  });
}
