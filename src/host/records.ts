// What a host remembers: a record for each volume, shared with the Nova hook, and a pin for each request.
import { randomUUID } from 'node:crypto';
import {
  chmodSync,
  chownSync,
  closeSync,
  fsync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import type { z } from 'zod';
import { codeOf } from '../errors.ts';
import { type VolumeRecord, volumeRecord } from './record-formats.ts';

const KEEP_MS = 90 * 86_400_000;

function fileName(name: string): string {
  return name.replace(/[^A-Za-z0-9._-]/g, '_');
}

export class Records {
  readonly dir: string;

  constructor(stateDir: string) {
    this.dir = join(stateDir, 'host');
  }

  /** Makes the directories, those of the hook writable by its group. */
  prepare(hookGid?: number): void {
    mkdirSync(join(this.dir, 'pins'), { recursive: true });
    for (const name of ['', 'volumes', 'wwids', 'locks']) {
      const dir = join(this.dir, name);
      mkdirSync(dir, { recursive: true });
      if (hookGid === undefined || process.getuid?.() !== 0) continue;
      chownSync(dir, -1, hookGid);
      chmodSync(dir, name ? 0o2770 : 0o2750);
    }
  }

  lockFiles(volume: string, wwid?: string): string[] {
    return [join(this.dir, 'locks', `volume-${fileName(volume)}`), ...(wwid ? [this.wwidLock(wwid)] : [])];
  }

  wwidLock(wwid: string): string {
    return join(this.dir, 'locks', `wwid-${fileName(wwid)}`);
  }

  byVolume(volume: string): VolumeRecord | undefined {
    return this.#read(`volumes/${fileName(volume)}.json`, volumeRecord);
  }

  /** The record of the volume that last had this WWID. */
  byWwid(wwid: string): VolumeRecord | undefined {
    const record = this.#read(`wwids/${fileName(wwid)}`, volumeRecord);
    return record?.wwid === wwid ? record : undefined;
  }

  all(): VolumeRecord[] {
    const names = readdirSync(join(this.dir, 'volumes')).filter((name) => name.endsWith('.json'));
    return names.flatMap((name) => this.#read(`volumes/${name}`, volumeRecord) ?? []);
  }

  /** Call it under the volume's lock. */
  async save(record: VolumeRecord): Promise<void> {
    const name = `volumes/${fileName(record.volume)}.json`;
    await this.#write(name, record);
    if (record.wwid === null || this.byWwid(record.wwid)) return;
    const link = join(this.dir, 'wwids', fileName(record.wwid));
    const draft = `${link}.${randomUUID()}`;
    symlinkSync(`../${name}`, draft);
    renameSync(draft, link);
  }

  pinned<T>(ticket: string, subject: string, schema: z.ZodType<T>): T | undefined {
    return this.#read(pinFile(ticket, subject), schema);
  }

  async keep(ticket: string, subject: string, value: object): Promise<void> {
    await this.#write(pinFile(ticket, subject), value);
  }

  /** Drops finished pins that are older than any history that could be reset. Tombstones stay: they stop replays. */
  async prune(): Promise<void> {
    for (const name of readdirSync(join(this.dir, 'pins'))) {
      const path = join(this.dir, 'pins', name);
      const old = Date.now() - (await stat(path)).mtimeMs > KEEP_MS;
      if (old && readFileSync(path, 'utf8').includes('"finished":true')) await rm(path);
    }
  }

  #read<T>(name: string, schema: z.ZodType<T>): T | undefined {
    const path = join(this.dir, name);
    try {
      return schema.parse(JSON.parse(readFileSync(path, 'utf8')));
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return undefined;
      throw new Error(`cannot read ${path}: ${codeOf(error) ?? 'it is damaged, or from a newer unmoor'}`);
    }
  }

  /** Whole or not at all, and on disk before it returns. */
  async #write(name: string, value: object): Promise<void> {
    const path = join(this.dir, name);
    const draft = join(dirname(path), `.${randomUUID()}`);
    await synced(draft, 'wx', JSON.stringify(value));
    chmodSync(draft, 0o660);
    renameSync(draft, path);
    await synced(dirname(path), 'r');
  }
}

function pinFile(ticket: string, subject: string): string {
  return `pins/${fileName(ticket)}.${fileName(subject).slice(-140)}.json`;
}

async function synced(path: string, flags: string, text?: string): Promise<void> {
  const fd = openSync(path, flags, 0o660);
  try {
    if (text) writeFileSync(fd, text);
    await promisify(fsync)(fd);
  } finally {
    closeSync(fd);
  }
}
