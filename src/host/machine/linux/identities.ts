// Each step reads the identity of every disk and map on the host, and most of a read's cost is finding the file.
import { closeSync, openSync } from 'node:fs';
import type { Files } from '../machine.ts';
import { linuxFiles, readOpenAttribute, unlessAbsent } from './files.ts';

const IDENTITY = /^\/sys\/block\/[^/]+\/(device\/vpd_pg83|dm\/uuid)$/;
const KEEP_OPEN_MS = 30_000;
const MOST_OPEN = 8192;

const kept = new Map<string, number>();

function closeAll(): void {
  for (const fd of kept.values()) closeSync(fd);
  kept.clear();
}

/** No value is remembered: an open attribute gives the kernel's current one, and fails once its device has gone. */
function readIdentity(path: string): string | undefined {
  const old = kept.get(path);
  if (old !== undefined) {
    const text = unlessAbsent(() => readOpenAttribute(old));
    if (text !== undefined) return text;
    kept.delete(path);
    closeSync(old);
  }
  if (kept.size >= MOST_OPEN) return linuxFiles.read(path);
  return unlessAbsent(() => {
    const fd = openSync(path, 'r');
    if (kept.size === 0) setTimeout(closeAll, KEEP_OPEN_MS).unref();
    kept.set(path, fd);
    return readOpenAttribute(fd);
  });
}

/** For snapshots. The checks made just before an action find their file afresh. */
export const snapshotFiles: Files = {
  ...linuxFiles,
  read: (path) => (IDENTITY.test(path) ? readIdentity(path) : linuxFiles.read(path)),
};
