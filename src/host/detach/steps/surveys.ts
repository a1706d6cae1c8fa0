// Surveys a step's pinned volumes, and decides what may be done with each.

import { forcerOf, isFromNova, type Job, type Task } from '../../../contract/job.ts';
import { type Pin, pin as pinSchema } from '../../state/record-formats.ts';
import { devicesOf, type Footprint, footprintOf } from '../../topology/footprint.ts';
import { snapshotOf } from '../../topology/snapshot.ts';
import { type Subject, type Survey, survey } from '../../topology/survey.ts';
import type { Sysfs } from '../../topology/sysfs.ts';
import { superseded } from '../blockers.ts';
import { type DetachDecision, type DetachTerms, decide } from '../decide.ts';
import type { Sighting } from '../handover.ts';
import type { ProbeContext } from '../identify.ts';
import { useOf } from '../use.ts';

/** How long after Nova's request the guest may keep the disk open. Nova is still waiting, so it starts no suspend. */
const GUEST_LEAVES_MS = 30_000;

export function termsOf(job: Job, task: Task, { byAddress, provenDead }: Pin): DetachTerms {
  return {
    instance: job.instance,
    leftoversOnly: job.leftoversOnly,
    forcer: forcerOf(task),
    guestIsLeaving: isFromNova(job, task.volume) && Date.now() - job.requestedAt < GUEST_LEAVES_MS,
    multiattach: task.volume.multiattach,
    byAddress,
    provenDead,
  };
}

export function decideTask(job: Job, task: Task, pin: Pin, seen: Survey): DetachDecision {
  // Without the hook, nothing tells a rescan from a new attach.
  if (pin.finished && !(seen.quarantined && seen.paths.length === 0)) {
    return superseded('it has come back since this detach finished');
  }
  return decide(seen, termsOf(job, task, pin));
}

interface SurveyOptions {
  /** A fresh snapshot that was taken under the volumes' locks. */
  snapshot?: Sysfs;
  /** From `beginSearch`. */
  search?: string;
  companionsOf?(pin: Pin): Pin[];
}

/** Each pin's survey, or undefined where the volume has no device. */
export async function surveyPins(
  context: ProbeContext,
  pins: Pin[],
  { snapshot, search, companionsOf = (pin) => storedCompanions(context, pin) }: SurveyOptions = {},
): Promise<(Survey | undefined)[]> {
  const { host, patienceMs } = context;
  const sysfs = snapshot ?? (await snapshotOf(host));
  const surveys = (await survey(host, sysfs, pins.flatMap(subjectOf), patienceMs, search)).values();

  /** What is built on several volumes of the request counts as a layer of each, provided that it is unused. */
  async function withSharedLayers(pin: Pin, seen: Survey): Promise<Survey> {
    const leaving = seen.foreignHolders.length > 0 ? leavingOf(context, sysfs, () => companionsOf(pin)) : [];
    if (leaving.length === 0) return seen;
    const subjects = subjectOf(pin).map((subject) => ({ ...subject, leaving }));
    const [wider] = await survey(host, sysfs, subjects, patienceMs);
    return wider && ['none', 'probed'].includes(useOf(wider)) ? wider : seen;
  }
  return Promise.all(
    pins.map((pin) => {
      const seen = pin.wwid === undefined ? undefined : surveys.next().value;
      return seen && devicesOf(seen).length > 0 ? withSharedLayers(pin, seen) : undefined;
    }),
  );
}

/** Begins one survey of these volumes. `at` is when the first of `begun` was begun. */
export function sight(
  context: ProbeContext,
  volumes: { pin: Pin }[],
  begun: Pick<SurveyOptions, 'snapshot' | 'search'> = {},
  at = performance.now(),
): Sighting[] {
  if (volumes.length === 0) return [];
  const pins = volumes.map(({ pin }) => pin);
  const surveys = surveyPins(context, pins, begun);
  return pins.map((_, index) => {
    const survey = surveys.then((all) => all[index]);
    // A volume that stops before its next step never reads it.
    survey.catch(() => undefined);
    return { survey, at };
  });
}

function subjectOf({ wwid, volume, hadMap, scope, nameless }: Pin): Subject[] {
  return wwid === undefined ? [] : [{ wwid, volume, hadMap, scope, nameless }];
}

function storedCompanions({ host, job }: ProbeContext, { companions = [] }: Pin): Pin[] {
  return companions
    .map((subject) => host.records.pinned(job.ticket, subject, pinSchema))
    .filter((pin) => pin !== undefined);
}

/** The companions that are still being detached: not connected again, and not staying for another instance. */
function leavingOf({ host, job }: ProbeContext, sysfs: Sysfs, companions: () => Pin[]): Footprint[] {
  const isLeaving = (pin: Pin): boolean => {
    const { generation = 0, instances = {} } = host.records.byVolume(pin.volume) ?? {};
    return generation <= pin.generation && Object.keys(instances).every((instance) => instance === job.instance);
  };
  try {
    return companions()
      .filter(isLeaving)
      .flatMap(subjectOf)
      .map((subject) => footprintOf(sysfs, subject.wwid, subject));
  } catch {
    // A companion's own step reports its damaged record. What is built on both then stays.
    return [];
  }
}
