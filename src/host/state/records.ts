// What a host remembers: a record for each volume, shared with the Nova hook, and a pin for each request.
import { join } from 'node:path';
import { z } from 'zod';
import { codeOf } from '../../util/errors.ts';
import { type VolumeRecord, volumeRecord } from './record-formats.ts';
import { SharedDir } from './shared-dir.ts';

const DAY_MS = 86_400_000;
const KEEP_MS = 90 * DAY_MS;
const RECORD_LINK = /^\.\.\/volumes\/([\w.-]+\.json)$/;

const prunable = z.object({
  finished: z.boolean().optional(),
  volume: z.string().optional(),
  generation: z.int().default(0),
});

function fileName(name: string): string {
  return name.replace(/[^A-Za-z0-9._-]/g, '_');
}

export class Records {
  readonly dir: string;
  readonly #volumes: SharedDir;
  readonly #wwids: SharedDir;
  readonly #pins: SharedDir;

  constructor(stateDir: string) {
    this.dir = join(stateDir, 'host');
    this.#volumes = new SharedDir(this.dir, ['volumes']).keepOpen();
    this.#wwids = new SharedDir(this.dir, ['wwids']).keepOpen();
    this.#pins = new SharedDir(this.dir, ['pins']).keepOpen();
  }

  /** Makes the directories, those of the hook writable by its group. */
  prepare(hookGid?: number): void {
    new SharedDir(this.dir).make(hookGid, 0o2750);
    this.#pins.make();
    for (const dir of [this.#volumes, this.#wwids, new SharedDir(this.dir, ['locks'])]) dir.make(hookGid);
  }

  lockFiles(volume: string, wwid?: string): string[] {
    return [join(this.dir, 'locks', `volume-${fileName(volume)}`), ...(wwid ? [this.wwidLock(wwid)] : [])];
  }

  wwidLock(wwid: string): string {
    return join(this.dir, 'locks', `wwid-${fileName(wwid)}`);
  }

  byVolume(volume: string): VolumeRecord | undefined {
    return readStored(this.#volumes, `${fileName(volume)}.json`, volumeRecord);
  }

  /** The record of the volume that last had this WWID. */
  byWwid(wwid: string): VolumeRecord | undefined {
    const target = this.#wwids.readLink(fileName(wwid));
    if (target === undefined) return undefined;
    const [, name] = RECORD_LINK.exec(target) ?? [];
    if (!name) throw new Error(`cannot read ${join(this.#wwids.path, fileName(wwid))}: it leads to no volume's record`);
    const record = readStored(this.#volumes, name, volumeRecord);
    return record?.wwid === wwid ? record : undefined;
  }

  /** Skips a damaged record, which stops only the work on its own volume. */
  all(): VolumeRecord[] {
    return storedIn(this.#volumes, volumeRecord);
  }

  /** Call it under the volume's lock. */
  async save(record: VolumeRecord): Promise<void> {
    const name = `${fileName(record.volume)}.json`;
    await this.#volumes.writeDurably(name, JSON.stringify(record));
    if (record.wwid === null || this.byWwid(record.wwid)) return;
    this.#wwids.writeLink(fileName(record.wwid), `../volumes/${name}`);
  }

  /** A pin's time is that of its last use, to within a day. Open work reads its pins several times a day. */
  pinned<T>(ticket: string, subject: string, schema: z.ZodType<T>): T | undefined {
    const name = pinFile(ticket, subject);
    if (this.#unusedFor(name) > DAY_MS) this.#pins.touch(name);
    return readStored(this.#pins, name, schema);
  }

  async keep(ticket: string, subject: string, value: object): Promise<void> {
    await this.#pins.writeDurably(pinFile(ticket, subject), JSON.stringify(value));
  }

  /**
   * Drops pins that have gone unused for longer than any history that could be reset, if their work finished or their
   * volume has since been detached or connected again. Tombstones stay: they stop replays.
   */
  async prune(): Promise<void> {
    for (const name of this.#pins.list().filter((each) => this.#unusedFor(each) > KEEP_MS)) {
      if (unlessDamaged(() => this.#isObsolete(name))) this.#pins.remove(name);
    }
  }

  #isObsolete(pinName: string): boolean {
    const pin = readStored(this.#pins, pinName, prunable);
    if (pin?.finished) return true;
    const record = pin?.volume === undefined ? undefined : this.byVolume(pin.volume);
    if (!pin || !record) return false;
    return record.state === 'detached' || record.generation > pin.generation;
  }

  #unusedFor(pinName: string): number {
    return Date.now() - (this.#pins.stat(pinName)?.mtimeMs ?? Date.now());
  }
}

/** Every file of the directory that can be understood. */
export function storedIn<T>(dir: SharedDir, schema: z.ZodType<T>): T[] {
  const names = dir.list().filter((name) => name.endsWith('.json'));
  return names.map((name) => unlessDamaged(() => readStored(dir, name, schema))).filter((value) => value !== undefined);
}

function readStored<T>(dir: SharedDir, name: string, schema: z.ZodType<T>): T | undefined {
  const text = dir.read(name);
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    throw new Error(`cannot read ${join(dir.path, name)}: it is damaged, or from a newer unmoor`);
  }
}

/** A fault of the machine, such as EIO or EMFILE, still throws: it says nothing about the file. */
function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) !== undefined && codeOf(error) !== 'EAGAIN') throw error;
    return undefined;
  }
}

function pinFile(ticket: string, subject: string): string {
  return `${fileName(ticket)}.${fileName(subject).slice(-140)}.json`;
}
