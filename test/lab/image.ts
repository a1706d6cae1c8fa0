// Builds the guest's two disks, each once, into the per-user cache.
import { createHash } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { cacheDir } from '../../src/service/temporal-binary.ts';
import { ensurePackages } from '../support/debian.ts';

export const PROJECT = fileURLToPath(new URL('../..', import.meta.url));

const CUSTOMIZE = join(PROJECT, 'test/lab/guest/customize.sh');
const SUITE = 'bookworm';
const PACKAGES = `linux-image-amd64 tiny-initramfs systemd-sysv udev dbus kmod procps iproute2 nftables openssh-server
  multipath-tools kpartx open-iscsi sg3-utils lvm2 mdadm cryptsetup-bin fdisk e2fsprogs sudo strace
  python3-os-brick python3-nova python3-libvirt`.split(/\s+/);

export const installTools = () => ensurePackages(['qemu-system-x86', 'mmdebstrap', 'e2fsprogs', 'openssh-client']);

/** A directory with `root.img`, `kernel`, `initrd` and the SSH `key`. */
export function systemImage() {
  return cached('system', [SUITE, ...PACKAGES, readFileSync(CUSTOMIZE)], async (dir, root) => {
    await execa`ssh-keygen -q -t ed25519 -N ${''} -C lab -f ${dir}/key`;
    const { stdout: acquire } = await execa`apt-config dump Acquire`;
    const network = acquire.split('\n').filter((line) => /^Acquire::(Check-|https?::|Retries)/i.test(line));
    await execa('mmdebstrap', [
      '--variant=apt',
      '--architectures=amd64',
      `--include=${PACKAGES}`,
      ...network.map((option) => `--aptopt=${option}`),
      '--dpkgopt=force-unsafe-io',
      '--dpkgopt=path-exclude=/usr/share/doc/*',
      `--customize-hook=upload ${CUSTOMIZE} /customize.sh`,
      '--customize-hook=chroot "$1" sh /customize.sh',
      SUITE,
      root,
      ...(await debianSources()),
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

/** This machine's own sources for the suite. With none, mmdebstrap picks its default. */
async function debianSources() {
  const format = 'deb $(REPO_URI) $(RELEASE) main';
  const { stdout } = await execa`apt-get indextargets --format ${format} ${'Origin: Debian'} ${'Component: main'}`;
  return [...new Set(stdout.split('\n').filter((line) => line.includes(` ${SUITE}`)))];
}

async function cached(name: string, recipe: (string | Buffer)[], build: (dir: string, root: string) => Promise<void>) {
  const hash = createHash('sha256');
  for (const part of recipe) hash.update(part);
  const home = join(cacheDir(), 'lab', `${name}-${hash.digest('hex').slice(0, 12)}`);
  if (existsSync(home)) return home;

  process.stderr.write(`Building ${home}; this happens once.\n`);
  mkdirSync(join(cacheDir(), 'lab'), { recursive: true });
  const staging = mkdtempSync(`${home}-`);
  try {
    const [dir, root] = [join(staging, 'out'), join(staging, 'root')];
    for (const path of [dir, root]) mkdirSync(path);
    await build(dir, root);
    renameSync(dir, home);
    return home;
  } finally {
    // An interrupted mmdebstrap can leave /dev, /proc and /sys mounted beneath.
    await execa`rm -rf --one-file-system ${staging}`;
  }
}
