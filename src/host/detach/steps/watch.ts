// Watching a volume that is held up, until its step is worth trying again. It changes nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Held, Task } from '../../../contract/job.ts';
import type { Pin } from '../../state/record-formats.ts';
import { mappingsOf } from '../../topology/footprint.ts';
import { mappingRefOf, type Survey } from '../../topology/survey.ts';
import { osBrickBusy } from '../blockers.ts';
import { guarded, LOCK_BUSY, lockWithin, overtaken, type Step, storedPin } from '../fence.ts';
import { judge, surveyPins } from './surveys.ts';

const GLANCE_MS = 50;
const SURVEY_MS = 1000;
/** A process that comes and goes must not fill the workflow's history with its pids. */
const RETELL_MS = 10_000;

/** The blocker that the workflow last heard of. Another version of unmoor may have given it a code that is new here. */
type KnownBlocker = { code: string; message: string };

let watchers = 0;

/** Gives null when the way is clear, and otherwise what holds it up: once that has changed, or after `forMs`. */
export async function watch(step: Step, task: Task, told: KnownBlocker, forMs: number): Promise<Held | null> {
  const { host, job, signal } = step;
  const started = Date.now();
  // A step that fails each time it looks clear is tried less and less often.
  if (task.tries > 3)
    await sleep(Math.min(GLANCE_MS * 2 ** (task.tries - 4), told.code === 'in-use' ? 2000 : 30_000, forMs), null, {
      signal,
    });
  watchers++;
  try {
    for (;;) {
      const pin = storedPin(host, job, task);
      if (!pin || overtaken(host, job, task, pin)) return null;
      let seen: Survey | undefined;
      const result = await guarded(async () => {
        const lock = await lockInTheWay(step, pin, told);
        if (lock) return lock;
        [seen] = await surveyPins(step, [pin]);
        return seen && judge(job, task, pin, seen);
      });
      if (result?.kind !== 'held') return null;
      const waited = Date.now() - started;
      const changed =
        result.blocker.code !== told.code || (result.blocker.message !== told.message && waited > RETELL_MS);
      if (changed || waited >= forMs) return result;
      await untilChange(step, task, pin, seen, Math.min(started + forMs, Date.now() + SURVEY_MS + 50 * watchers));
    }
  } finally {
    watchers--;
  }
}

async function lockInTheWay({ host, signal }: Step, pin: Pin, { code }: KnownBlocker): Promise<Held | undefined> {
  const osBrick = osBrickBusy(host.osBrickLock);
  const held = [osBrick, LOCK_BUSY].find(({ blocker }) => blocker.code === code);
  if (!held) return undefined;
  const paths = held === osBrick ? [host.osBrickLock] : host.records.lockFiles(pin.volume, pin.wwid);
  const hold = await lockWithin(host, paths, SURVEY_MS, signal);
  await hold?.release();
  return hold ? undefined : held;
}

/** Glances at what is cheap to read: the open counts, the openers' descriptors, the paths' states and the record. */
async function untilChange(
  { host, job, signal }: Step,
  task: Task,
  pin: Pin,
  seen: Survey | undefined,
  until: number,
): Promise<void> {
  if (!seen) return sleep(GLANCE_MS, undefined, { signal });
  const mappings = mappingsOf(seen);
  while (Date.now() < until) {
    await sleep(GLANCE_MS + watchers, null, { signal });
    const files = await host.machine.files();
    const counts = mappings.length > 0 ? await host.machine.probe('openCounts', mappings.map(mappingRefOf)) : [];
    if (
      mappings.some(({ name, holders }, at) => (counts[at] ?? 0) - holders.length < (seen.opens[name] ?? 0)) ||
      seen.users.some((user) => user.kind === 'process' && !files.link(user.procLink)) ||
      seen.paths.some(({ name, state }) => files.read(`/sys/block/${name}/device/state`)?.trim() !== state) ||
      overtaken(host, job, task, pin)
    ) {
      return;
    }
  }
}
