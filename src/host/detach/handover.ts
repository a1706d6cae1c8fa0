// What a step hands to the next when one process runs them back to back: each volume's locks, and what it has seen
// under them. A step that runs alone starts with nothing, and lets go of everything when it ends.
import type { Hold } from '../machine/machine.ts';
import type { Pin } from '../state/record-formats.ts';
import type { Survey } from '../topology/survey.ts';

/** An older survey is made again. A single step may wait longer than this between look and act. */
const FRESH_MS = 1000;

/** Whether a survey that counts from this time will still be fresh when the next step begins. */
export const willStayFresh = (at: number): boolean => performance.now() - at < FRESH_MS / 2;

export interface Sighting {
  /** Undefined if the volume has no device. */
  survey: Promise<Survey | undefined>;
  /** `performance.now()` from before the first of its reads. */
  at: number;
}

export interface KeptVolume {
  /** The lock files, joined. */
  paths: string;
  hold: Hold;
  /** Set once it has passed the fence under these locks, which no connect can get by. */
  pin?: Pin;
  sighting?: Sighting;
}

export class Handover {
  readonly #volumes = new Map<string, KeptVolume>();

  kept(subject: string): KeptVolume | undefined {
    return this.#volumes.get(subject);
  }

  keep(subject: string, paths: string[], hold: Hold): void {
    this.#volumes.set(subject, { paths: paths.join(), hold });
  }

  /** Does nothing for a volume that is not locked. */
  note(subject: string, known: Pick<KeptVolume, 'pin' | 'sighting'>): void {
    Object.assign(this.kept(subject) ?? {}, known);
  }

  /** It is handed out once, and only while it is fresh. */
  takeSighting(subject: string): Sighting | undefined {
    const sighting = this.kept(subject)?.sighting;
    this.note(subject, { sighting: undefined });
    return sighting && performance.now() - sighting.at < FRESH_MS ? sighting : undefined;
  }

  /** A connect may follow, so what was seen goes with the locks. */
  async letGo(subject: string): Promise<void> {
    const hold = this.kept(subject)?.hold;
    this.#volumes.delete(subject);
    await hold?.release();
  }
}
