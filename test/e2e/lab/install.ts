// Puts the product into the guest, and lends it other files from this machine's cache.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { cacheDir } from '../../../src/roles/temporal-binary.ts';
import { packages } from '../../support/packages.ts';
import { snapshot } from './qemu.ts';

/** Where the .deb puts the product. */
export const INSTALLED = '/usr/lib/unmoor';

const CACHE = '/mnt/cache';

type Shell = (script: string) => Promise<string>;

/** Gives the guest's path of a file in this machine's cache, which it can read and not write. */
export async function fromCache(sh: Shell, path: string) {
  await sh(`mkdir -p ${CACHE}
    flock /run/lab-cache sh -c 'mountpoint -q ${CACHE} || mount -t 9p -o ro,cache=loose,msize=512000 cache ${CACHE}'`);
  return join(CACHE, relative(cacheDir(), path));
}

/** Gives what dpkg and the package's scripts said. */
export async function installDeb(sh: Shell) {
  return sh(`dpkg --install ${await fromCache(sh, (await packages()).deb)} 2>&1`);
}

/** Saves a kept guest with the package installed, so that it is installed again only when the product changes. */
export async function installAndSave(sh: Shell, dir: string) {
  const { deb } = await packages();
  const note = join(dir, 'installed');
  if (existsSync(note) && readFileSync(note, 'utf8') === deb) return;
  await installDeb(sh);
  // QEMU saves no guest that has this mounted.
  await sh(`umount ${CACHE}; sync`);
  await snapshot(dir, 'savevm');
  writeFileSync(note, deb);
}
