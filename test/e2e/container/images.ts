// Builds the shipped Dockerfile from the package, with buildah, which needs no engine and no registry.
import { copyFileSync, mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { composeBinary } from '../../support/compose.ts';
import { ensurePackages } from '../../support/debian.ts';
import { packages } from '../../support/packages.ts';
import { baseRoot, kollaRoot } from './roots.ts';

export type Images = Awaited<ReturnType<typeof buildImages>>;

export async function buildImages() {
  await ensurePackages(['buildah', 'e2fsprogs']);
  const dir = mkdtempSync('/var/tmp/unmoor-images-');
  const storage = ['--storage-driver', 'vfs', '--root', join(dir, 'vfs'), '--runroot', join(dir, 'run')];
  const buildah = (args: string[], options = {}) =>
    execa('buildah', [...storage, ...args], { env: { BUILDAH_ISOLATION: 'chroot' }, ...options });
  /** What the guest gets: a store that podman can use as it is, since unpacking layers under emulation is slow. */
  const disk = join(dir, 'disk');
  const inStore = (name: string) =>
    `containers-storage:[overlay@${disk}/storage+${dir}/run-overlay]docker.io/library/${name}:latest`;

  async function imageOf(root: string, name: string) {
    const { stdout: container } = await buildah(['from', 'scratch']);
    await buildah(['copy', container, root, '/']);
    await buildah(['commit', '--rm', '--disable-compression', container, name]);
  }

  await execa`tar --extract --file ${(await packages()).tarball} --directory ${dir}`;
  const unpacked = join(dir, 'unmoor');
  writeFileSync(join(unpacked, '.env'), 'POSTGRES_PASSWORD=secret\n');
  await imageOf(await baseRoot(), 'base');
  const build = ['build', '--pull-never', '--build-arg', 'BASE=localhost/base', '-f', 'deploy/Dockerfile'];
  await buildah([...build, '-t', 'unmoor', '.'], { cwd: unpacked });

  return {
    buildah,
    unpacked,
    /** A disk with the image, the stand-ins for Kolla's images, Compose and the package's compose file. */
    async guestDisk() {
      mkdirSync(disk);
      await buildah(['push', 'unmoor', inStore('unmoor')]);
      for (const suite of ['bookworm', 'trixie'] as const)
        await imageOf(await kollaRoot(suite), inStore(`kolla-${suite}`));
      copyFileSync(await composeBinary(), join(disk, 'docker-compose'));
      copyFileSync(join(unpacked, 'deploy/kolla-host.compose.yml'), join(disk, 'kolla-host.compose.yml'));
      await execa`mke2fs -q -t ext4 -O ^has_journal -d ${disk} ${disk}.img 2G`;
      return `${disk}.img`;
    },
    async remove() {
      // The overlay driver leaves its own directory mounted.
      await execa({ reject: false })`umount ${disk}/storage/overlay`;
      await execa`rm -rf --one-file-system ${dir}`;
    },
  };
}
