// Every step runs under its volume's locks, and only while no connect has come after its request.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Ended, Job, Outcome, Result, Task } from '../../contract/job.ts';
import { within } from '../../util/deadline.ts';
import { messageOf } from '../../util/errors.ts';
import type { Audit } from '../../util/log.ts';
import type { Host } from '../host.ts';
import type { Hold } from '../machine/machine.ts';
import { type Pin, pin as pinSchema } from '../state/record-formats.ts';
import { footprintOf } from '../topology/footprint.ts';
import { Sysfs } from '../topology/sysfs.ts';
import { addressKey, transportOfPath } from '../transports/registry.ts';
import { callPending, done, stepFailed, superseded } from './blockers.ts';
import { Handover } from './handover.ts';

const LOCK_POLL_MS = 15;
const FIRST_PATIENCE_MS = 1500;
/** The calls for a step's volumes queue behind one another, in the kernel and in udev. */
const PATIENCE_PER_VOLUME_MS = 150;
const RETRY_PATIENCE_MS = 10_000;
/** How many former instances a record remembers. */
const MAX_DEPARTED = 64;

/** One volume within a step, locked. */
export interface Fenced {
  task: Task;
  pin: Pin;
  hold: Hold;
}

export interface Attempt {
  audit: Audit;
  signal: AbortSignal;
  /** Given by a caller that runs the next step at once. A volume that passes this one then stays locked. */
  handover?: Handover;
  /** Hears that a volume's devices are verified gone, before its tombstone and node records are dealt with. */
  onGone?(task: Task, outcome: Ended & Outcome): Promise<void> | void;
}

export interface Step extends Attempt {
  host: Host;
  job: Job;
  handover: Handover;
  /** The next step follows at once. */
  goesOn: boolean;
  /** How long to wait for one call before giving the workflow an answer. */
  patienceMs: number;
}

/** A first try waits only briefly, so that one slow volume does not delay the others. */
export function stepOf(host: Host, job: Job, attempt: Attempt): Step {
  const isRetry = job.tasks.some(({ tries }) => tries > 0);
  const firstMs = FIRST_PATIENCE_MS + PATIENCE_PER_VOLUME_MS * (job.tasks.length - 1);
  const patienceMs = isRetry ? RETRY_PATIENCE_MS : Math.min(firstMs, RETRY_PATIENCE_MS);
  return {
    ...attempt,
    host,
    job,
    patienceMs,
    handover: attempt.handover ?? new Handover(),
    goesOn: attempt.handover !== undefined,
  };
}

export async function lockWithin(
  host: Host,
  paths: string[],
  ms: number,
  signal?: AbortSignal,
): Promise<Hold | undefined> {
  const until = Date.now() + ms;
  for (;;) {
    const hold = await host.machine.tryLock(paths);
    if (hold || Date.now() >= until || signal?.aborted) return hold;
    await sleep(LOCK_POLL_MS);
  }
}

/** The hold belongs to the step's handover, which releases it. */
export async function lockVolume(step: Step, { subject }: Task, paths: string[]): Promise<Hold | undefined> {
  const { host, handover } = step;
  const kept = handover.kept(subject);
  if (kept?.paths === paths.join()) return kept.hold;
  await handover.letGo(subject);
  const hold = await lockWithin(host, paths, step.patienceMs, step.signal);
  if (hold) handover.keep(subject, paths, hold);
  return hold;
}

export const LOCK_BUSY = callPending('a connect or an earlier step of this volume');

export function storedPin({ records }: Host, job: Job, task: Task): Pin | undefined {
  return records.pinned(job.ticket, task.subject, pinSchema);
}

export async function updatePin(
  { host, job, handover }: Step,
  volume: Pick<Fenced, 'task' | 'pin'>,
  change: Partial<Pin>,
): Promise<void> {
  const next = { ...volume.pin, ...change };
  if (JSON.stringify(next) === JSON.stringify(volume.pin)) return;
  await host.records.keep(job.ticket, volume.task.subject, next);
  volume.pin = next;
  handover.note(volume.task.subject, { pin: next });
}

/** How the detach ends if the volume, or another with its WWID, has been connected since it was pinned. */
export function endingIfReconnected({ records }: Host, job: Job, { volume }: Task, pin: Pin): Ended | undefined {
  const record = records.byVolume(pin.volume);
  if (record && record.generation > pin.generation) {
    const others = Object.keys(record.instances).filter((instance) => instance !== job.instance);
    const onlyOthersConnected = job.instance !== undefined && (record.instances[job.instance] ?? 0) <= pin.generation;
    if (volume.multiattach && onlyOthersConnected && others.length > 0) {
      return done('kept', `it stays for instance ${others.join(', ')}`);
    }
    return superseded('it was connected again after this detach was requested');
  }
  const owner = pin.wwid === undefined ? undefined : records.byWwid(pin.wwid);
  const isRival = owner?.volume === pin.rival?.volume && owner?.generation === pin.rival?.generation;
  if (owner?.state === 'connected' && owner.volume !== pin.volume && !isRival) {
    return superseded(`volume ${owner.volume} has since been connected with its WWID`);
  }
  return undefined;
}

/** Takes the instance off the record, which becomes a tombstone when it was the last. */
export async function removeInstanceFromRecord({ host, job }: Step, pin: Pin, kept = false): Promise<void> {
  const record = host.records.byVolume(pin.volume);
  const wwid = pin.wwid ?? record?.wwid ?? null;
  if (!record && wwid === null) return;
  const instances = Object.fromEntries(Object.entries(record?.instances ?? {}).filter(([id]) => id !== job.instance));
  const departed =
    kept && job.instance ? [...new Set([...(record?.departed ?? []), job.instance])].slice(-MAX_DEPARTED) : undefined;
  const state = Object.keys(instances).length > 0 ? 'connected' : 'detached';
  await host.records.save({
    format: 1,
    volume: pin.volume,
    generation: 0,
    connectedAt: 0,
    ...record,
    wwid,
    instances,
    departed,
    state,
  });
}

/** Turns an error into a `step-failed` blocker, so that one volume's failure does not fail the others. */
export function catchAsBlocker<T>(work: () => Promise<T>): Promise<T | Result> {
  return work().catch((error: unknown) => stepFailed(messageOf(error)));
}

/** Locks the job's volumes, and runs `work` on those that have not been connected again. Answers in task order. */
export async function underFence(step: Step, work: (volumes: Fenced[]) => Promise<Result[]>): Promise<Outcome[]> {
  const { host, job } = step;
  const admit = async (task: Task): Promise<Fenced | Result> => {
    const kept = step.handover.kept(task.subject);
    if (kept?.pin) return { task, pin: kept.pin, hold: kept.hold };
    const known = storedPin(host, job, task);
    if (!known) return superseded('this host no longer knows the request; its state directory was replaced');
    const hold = await lockVolume(step, task, host.records.lockFiles(known.volume, known.wwid));
    if (!hold) return LOCK_BUSY;
    // An earlier attempt may have moved on while this one waited.
    const pin = storedPin(host, job, task) ?? known;
    const ended = endingIfReconnected(host, job, task, pin);
    if (ended) return conclude(step, { task, pin, hold }, ended);
    step.handover.note(task.subject, { pin });
    return { task, pin, hold };
  };
  const admitted = await Promise.all(job.tasks.map((task) => catchAsBlocker(() => admit(task))));
  step.signal.throwIfAborted();
  const volumes = admitted.filter((each) => 'hold' in each);
  const results = await work(volumes);
  const answers = new Map(volumes.map((volume, at) => [volume, results[at]]));
  return await Promise.all(
    admitted.map(async (each): Promise<Outcome> => {
      if (!('hold' in each)) return each;
      const result = answers.get(each) ?? stepFailed('the step gave no answer');
      return { ...(await catchAsBlocker(() => conclude(step, each, result))), wwid: each.pin.wwid };
    }),
  );
}

/** When a detach ends: sets offlined paths running again if they are still there, and reports any lost writes. */
async function conclude(step: Step, volume: Fenced, result: Result): Promise<Result> {
  if (result.kind !== 'ended') return result;
  await restoreOfflinedPaths(step, volume);
  await removeInstanceIfKept(step, volume.pin, result);
  return withLostWrites(volume, result);
}

export function withLostWrites(volume: Fenced, result: Ended): Ended {
  const { ending } = result;
  if (ending.state !== 'done' || ending.writesLost || !volume.pin.writesLost) return result;
  return done(ending.outcome, `${ending.message}; a write-back failed, so unwritten data was lost`, true);
}

async function restoreOfflinedPaths(step: Step, volume: Fenced): Promise<void> {
  const { wwid, shut: offlined = [] } = volume.pin;
  if (wwid === undefined || offlined.length === 0) return;
  const { paths } = footprintOf(new Sysfs(await step.host.machine.files()), wwid, volume.pin);
  const offline = paths.filter(
    ({ state, address }) => state === 'offline' && address && offlined.includes(addressKey(address)),
  );
  for (const disk of offline) {
    step.audit(`set ${disk.name} running`, { wwid });
    await within(step.patienceMs, transportOfPath(disk).setPathState(volume.hold, disk, 'running'));
  }
  await updatePin(step, volume, { shut: undefined });
}

/** A volume that stays for others must forget the instance that has left it. */
export async function removeInstanceIfKept(step: Step, pin: Pin, result: Result): Promise<void> {
  if (result.kind !== 'ended') return;
  const { ending } = result;
  if (ending.state === 'done' && ending.outcome === 'kept') await removeInstanceFromRecord(step, pin, true);
}
