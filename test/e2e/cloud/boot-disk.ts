import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { ensurePackages } from '../../support/debian.ts';

/** Where boot-sector.s counts its boots. */
export const COUNTER_OFFSET = 512;
const DISK_BYTES = 1 << 20;

/** A disk that boots boot-sector.s. */
export async function bootDisk() {
  await ensurePackages(['binutils']);
  const cwd = mkdtempSync(join(tmpdir(), 'unmoor-boot-'));
  await execa({ cwd })`as --32 -o boot.o ${fileURLToPath(new URL('boot-sector.s', import.meta.url))}`;
  await execa({ cwd })`objcopy --output-target binary --only-section .text boot.o boot.img`;
  const disk = Buffer.concat([readFileSync(join(cwd, 'boot.img'))], DISK_BYTES);
  rmSync(cwd, { recursive: true });
  return disk;
}
