// detachInstance: finds the volumes, and follows the detach runbook for them on their host.
import { defineSignal, patched, setHandler, sleep, workflowInfo } from '@temporalio/workflow';
import { type DetachInput, LATE_AFTER_MS, REPEAT_SIGNAL, subjectOf } from '../../src/contract/detach-request.ts';
import { MANY_VOLUMES } from '../../src/contract/messages.ts';
import { type Force, type Item, isOpen, type Report } from '../../src/contract/report.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';
import type { VolumePlan } from '../../src/host/detach/steps/plan.ts';
import { timed } from '../shared/request-time.ts';
import { ownMemo } from '../shared/status.ts';
import { continueAsNewWithStatus, failedStep, isHistoryOver, requireKnownFormat, Tracker } from '../shared/tracker.ts';
import { type HostSteps, impatientSteps, patientSteps } from './host-steps.ts';
import { detachVolumes, jobOf, tasksOf } from './procedure.ts';
import { searchVolumes } from './search.ts';

const LONGEST_HISTORY = 1000;
/** Each run watches every volume that is held up, so a larger request needs room for that. */
const EVENTS_PER_VOLUME = 30;

const LEFT_BEHIND = 'the detach was cancelled; what it had not yet removed stays on the host';

/** What a run that continued as new hands on, besides its memo. */
interface CarriedDetach {
  forces: Record<string, Force>;
}

export async function detachInstance(request: DetachInput, carried?: CarriedDetach): Promise<Report> {
  requireKnownFormat(request);
  // From here on the tracker alone knows what is forced.
  const { force, ...input } = timed(request);
  const subjects = input.volumes.length > 0 ? input.volumes.map(subjectOf) : [input.instance ?? ''];
  const requested = force && Object.fromEntries(subjects.map((subject) => [subject, force]));
  const items = (carried && ownMemo().report?.items) ?? subjects.map(starting);
  const tracker = new Tracker(items, { ...requested, ...carried?.forces });
  const onRepeat = (command: unknown): void => {
    if (typeof command === 'string') input.thenRepeat = command.slice(0, 300);
  };
  setHandler(defineSignal<[unknown]>(REPEAT_SIGNAL), onRepeat, { description: "For the Nova hook's use alone" });

  let open = new Set(subjects);
  const mustYield = (): boolean => isHistoryFull(open.size);
  const steps = patientSteps(input, tracker, mustYield);

  return tracker.run(async () => {
    if (input.volumes.length === 0) input.volumes = await findVolumes(input, steps, tracker);
    open = new Set(tracker.items.filter(isOpen).map(({ subject }) => subject));
    await detachVolumes({ ...input, volumes: input.volumes.filter((volume) => open.has(subjectOf(volume))) }, steps, {
      show: (...changed) => tracker.show(...changed.map((item) => withRepeatHint(item, input, tracker))),
      forceOn: (subject) => tracker.forceOn(subject),
      park: (watch, wake, waiters) => tracker.park(watch, wake, waiters),
      sleep,
      explain: failedStep,
      mustYield,
      watchMany: steps.watchMany,
      predates: (change) => !patched(change),
    });
    if (tracker.items.some(isOpen)) {
      tracker.flush();
      await continueAsNewWithStatus<typeof detachInstance>({ ...input, late: true }, { forces: tracker.forces });
    }
  }, LEFT_BEHIND);
}

/** `unmoor detach --dry-run`. */
export async function planDetach(request: DetachInput): Promise<VolumePlan[]> {
  requireKnownFormat(request);
  const input = timed(request);
  const steps = impatientSteps(input);
  const plan = (volumes: VolumeRequest[]): Promise<VolumePlan[]> =>
    steps.plan(jobOf(input, tasksOf(volumes, input.force)));
  if (input.volumes.length > 0) return plan(input.volumes);
  const search = await searchVolumes(input, steps.listVolumes);
  if (search.kind === 'found') return plan(search.volumes);
  if (search.ending.state === 'done') return plan([]);
  return [{ subject: input.instance ?? '', devices: [], ending: search.ending, steps: [] }];
}

function starting(subject: string): Item {
  return { subject, state: 'running', step: 'inspect' };
}

/** Gives none if the instance has none, and also if the search has to go on in the next run. */
async function findVolumes(input: DetachInput, steps: HostSteps, tracker: Tracker): Promise<VolumeRequest[]> {
  const { instance: subject = '' } = input;
  for (let failures = 1; ; failures++) {
    try {
      const search = await searchVolumes(input, steps.findVolumes);
      if (search.kind === 'none') {
        tracker.show({ subject, ...search.ending });
        return [];
      }
      tracker.replace(subject, search.volumes.map(subjectOf).map(starting));
      return search.volumes;
    } catch (error) {
      tracker.show({ subject, state: 'blocked', step: 'findVolumes', blocker: failedStep(error) });
      if (isHistoryOver(LONGEST_HISTORY) && patched('yield-in-search')) return [];
      await tracker.backOff(failures);
    }
  }
}

function isHistoryFull(volumes: number): boolean {
  // Many volumes share one watch. A run of unmoor 0.1 watched each alone, and never looked at the size.
  if (workflowInfo().historyLength > LONGEST_HISTORY + EVENTS_PER_VOLUME * volumes) return true;
  const events = LONGEST_HISTORY + EVENTS_PER_VOLUME * Math.min(volumes, MANY_VOLUMES);
  return isHistoryOver(events) && patched('bounded-history');
}

/** If Nova was told that the detach had failed, it does not know that it has finished since. */
function withRepeatHint(item: Item, { thenRepeat, late }: DetachInput, tracker: Tracker): Item {
  if (item.state !== 'done' || !thenRepeat) return item;
  const holdUp = tracker.worstHoldUp(item.subject);
  const slow = Date.now() - workflowInfo().startTime.getTime() > LATE_AFTER_MS;
  if (!holdUp && !late && !slow) return item;
  const doubt = holdUp === 'blocked' ? '' : " If Nova's operation succeeded, stop here.";
  return { ...item, message: `${item.message}.${doubt} Now repeat: ${thenRepeat}` };
}
