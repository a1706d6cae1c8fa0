// Watches a waiting or blocked volume until its step is worth trying again. It changes nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Held, Task } from '../../../contract/job.ts';
import type { Pin } from '../../state/record-formats.ts';
import { mappingsOf } from '../../topology/footprint.ts';
import { mappingRefOf, type Survey } from '../../topology/survey.ts';
import { osBrickBusy } from '../blockers.ts';
import { catchAsBlocker, endingIfReconnected, LOCK_BUSY, lockWithin, type Step, storedPin } from '../fence.ts';
import { decideTask, surveyPins } from './surveys.ts';

const POLL_MS = 50;
const SURVEY_MS = 1000;
/** On a host where a survey is slow, the pause after one is this many times as long as it took. */
const PAUSE_FACTOR = 4;
const LONGEST_PAUSE_MS = 5000;
/** A process that comes and goes must not fill the workflow's history with its pids. */
const REPORT_AGAIN_MS = 10_000;

/** The blocker that the workflow last heard of. Another version of unmoor may have given it a code that is new here. */
type KnownBlocker = { code: string; message: string };

/** How many watches this process runs. The more there are, the less often each one polls. */
let watchers = 0;

/** Returns null as soon as nothing blocks the step. Otherwise returns the blocker once it changes, or after `forMs`. */
export async function watch(step: Step, task: Task, known: KnownBlocker, forMs: number): Promise<Held | null> {
  const { host, job, signal } = step;
  const started = Date.now();
  if (task.tries > 3) await sleep(Math.min(backOffMs(task, known), forMs), null, { signal });
  watchers++;
  try {
    for (;;) {
      const pin = storedPin(host, job, task);
      if (!pin || endingIfReconnected(host, job, task, pin)) return null;
      let seen: Survey | undefined;
      const surveyedAt = Date.now();
      const result = await catchAsBlocker(async () => {
        const lock = await lockInTheWay(step, pin, known);
        if (lock) return lock;
        [seen] = await surveyPins(step, [pin]);
        return seen && decideTask(job, task, pin, seen);
      });
      if (result?.kind !== 'held') return null;
      const waited = Date.now() - started;
      const changed =
        result.blocker.code !== known.code || (result.blocker.message !== known.message && waited > REPORT_AGAIN_MS);
      if (changed || waited >= forMs) return result;
      const slowMs = Math.min(PAUSE_FACTOR * (Date.now() - surveyedAt), LONGEST_PAUSE_MS);
      const until = Math.min(started + forMs, Date.now() + Math.max(SURVEY_MS + 50 * watchers, slowMs));
      const change = await untilChange(step, task, pin, seen, until);
      // The step makes its own survey, so none is needed to learn that the last user has left.
      if (change === 'all closed' && result.blocker.code === 'in-use') return null;
    }
  } finally {
    watchers--;
  }
}

/** A step that keeps failing, though nothing seems to block it, is tried less and less often. */
function backOffMs({ tries }: Task, { code }: KnownBlocker): number {
  const longestMs = code === 'in-use' ? 2000 : 30_000;
  return Math.min(POLL_MS * 2 ** (tries - 4), longestMs);
}

/** If the step was waiting for a lock: the same blocker, unless that lock is free now. */
async function lockInTheWay({ host, signal }: Step, pin: Pin, { code }: KnownBlocker): Promise<Held | undefined> {
  const osBrick = osBrickBusy(host.osBrickLock);
  const held = [osBrick, LOCK_BUSY].find(({ blocker }) => blocker.code === code);
  if (!held) return undefined;
  const paths = held === osBrick ? [host.osBrickLock] : host.records.lockFiles(pin.volume, pin.wwid);
  const hold = await lockWithin(host, paths, SURVEY_MS, signal);
  await hold?.release();
  return hold ? undefined : held;
}

/** Polls what is cheap to read: the open counts, the openers' descriptors, the paths' states and the record. */
async function untilChange(
  { host, job, signal }: Step,
  task: Task,
  pin: Pin,
  seen: Survey | undefined,
  until: number,
): Promise<'all closed' | undefined> {
  if (!seen) return sleep(POLL_MS, undefined, { signal });
  const mappings = mappingsOf(seen);
  while (Date.now() < until) {
    await sleep(POLL_MS + watchers, null, { signal });
    const files = await host.machine.files();
    const counts = mappings.length > 0 ? await host.machine.probe('openCounts', mappings.map(mappingRefOf)) : [];
    const opens = mappings.map(({ holders }, at) => (counts[at] ?? 0) - holders.length);
    const closed = mappings.some(({ name }, at) => (opens[at] ?? 0) < (seen.opens[name] ?? 0));
    if (closed) return opens.every((count) => count <= 0) ? 'all closed' : undefined;
    if (seen.users.some((user) => user.kind === 'process' && !files.link(user.procLink))) break;
    if (seen.paths.some(({ name, state }) => files.read(`/sys/block/${name}/device/state`)?.trim() !== state)) break;
    if (endingIfReconnected(host, job, task, pin)) break;
  }
  return undefined;
}
