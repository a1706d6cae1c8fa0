import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Devices } from '../machine.ts';
import { linuxFiles } from './files.ts';

export const links = {
  async removeDanglingLink(path) {
    if (!existsSync(path)) await rm(path, { force: true });
  },

  async removeLink(path, target) {
    if (linuxFiles.link(path) === target) await rm(path, { force: true });
  },
} satisfies Partial<Devices>;
