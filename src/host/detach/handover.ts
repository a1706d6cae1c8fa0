// What a step hands to the next when one process runs them back to back: each volume's locks, and what it has seen
// under them. A step that runs alone starts with nothing, and lets go of everything when it ends.
import type { Hold } from '../machine/machine.ts';
import type { Survey } from '../topology/survey.ts';
import type { Sysfs } from '../topology/sysfs.ts';

/** Anything that was seen longer ago is read again. A single step may wait longer than this between look and act. */
const FRESH_MS = 1000;

/** What was seen of each volume. It is handed out once, and only while it is fresh. */
class Sightings<Seen> {
  readonly #bySubject = new Map<string, { seen: Seen; at: number }>();

  /** `at` is `performance.now()` from before the first of its reads. */
  put(subject: string, seen: Seen, at: number): void {
    this.#bySubject.set(subject, { seen, at });
  }

  take(subject: string): Seen | undefined {
    const sighting = this.#bySubject.get(subject);
    this.#bySubject.delete(subject);
    return sighting && performance.now() - sighting.at < FRESH_MS ? sighting.seen : undefined;
  }
}

interface VolumeLocks {
  subject: string;
  paths: string;
  hold: Hold;
}

export class Handover {
  /** From inspect to flush. */
  readonly snapshots = new Sightings<Sysfs>();
  /** From flush to remove paths. */
  readonly surveys = new Sightings<Survey>();
  #locks: VolumeLocks[] = [];

  /** The hold on exactly these lock files, if an earlier step has kept it. */
  holdOn(subject: string, paths: string[]): Hold | undefined {
    return this.#locks.find((each) => each.subject === subject && each.paths === paths.join())?.hold;
  }

  keep(subject: string, paths: string[], hold: Hold): void {
    this.#locks.push({ subject, paths: paths.join(), hold });
  }

  /** A connect may follow, so what was seen goes with the locks. */
  async letGo(subject: string): Promise<void> {
    this.snapshots.take(subject);
    this.surveys.take(subject);
    const own = this.#locks.filter((each) => each.subject === subject);
    this.#locks = this.#locks.filter((each) => each.subject !== subject);
    await Promise.all(own.map(({ hold }) => hold.release()));
  }
}
