// detachInstance: finds the volumes, and follows the runbook in procedure.ts for them on their host.
import { log, sleep, workflowInfo } from '@temporalio/workflow';
import { type DetachInput, subjectOf } from '../../src/contract/detach-request.ts';
import { MANY_VOLUMES } from '../../src/contract/messages.ts';
import { explain, type Force, type Item, isOpen, lostWrites, type Report } from '../../src/contract/report.ts';
import type { VolumeRequest } from '../../src/contract/volume.ts';
import { failedStep, requireKnownFormat } from '../shared/failures.ts';
import { continueAsNewWithStatus, isHistoryOver, LONGEST_HISTORY } from '../shared/history.ts';
import { isReplaying01 } from '../shared/replay-0.1.ts';
import { timed } from '../shared/request-time.ts';
import { ownMemo } from '../shared/status.ts';
import { Tracker } from '../shared/tracker.ts';
import { backOff } from '../shared/waiting.ts';
import { type HostSteps, hostSteps } from './host-steps.ts';
import { detachVolumes } from './procedure.ts';
import { searchVolumes } from './search.ts';

/** Each run starts a watch for every waiting or blocked volume, so a larger request needs room for that. */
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

  let open = new Set(subjects);
  const mustStop = (): boolean => isHistoryFull(open.size);
  const steps = hostSteps(input, tracker, mustStop);

  return tracker.run(async () => {
    if (input.volumes.length === 0) input.volumes = await findVolumes(input, steps, tracker);
    open = new Set(tracker.items.filter(isOpen).map(({ subject }) => subject));
    const volumes = input.volumes.filter((volume) => open.has(subjectOf(volume)));
    await detachVolumes({ ...input, volumes }, steps, {
      show(...changed) {
        for (const item of changed.filter(lostWrites)) log.warn(`volume ${item.subject} lost writes: ${explain(item)}`);
        tracker.show(...changed);
      },
      forceOn: (subject) => tracker.forceOn(subject),
      waitOnBlocker: (wait) => tracker.waitOnBlocker(wait),
      sleep,
      blockerOf: failedStep,
      mustStop,
      watchMany: steps.watchMany,
      isReplaying01,
    });
    if (tracker.items.some(isOpen)) {
      tracker.flush();
      await continueAsNewWithStatus<typeof detachInstance>(input, { forces: tracker.forces });
    }
  }, LEFT_BEHIND);
}

function starting(subject: string): Item {
  return { subject, state: 'running', step: 'inspect' };
}

/** Gives none if the instance has none, and also if the search has to go on in the next run. */
async function findVolumes(input: DetachInput, steps: HostSteps, tracker: Tracker): Promise<VolumeRequest[]> {
  const { instance: subject = '' } = input;
  for (let retries = 0; ; retries++) {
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
      if (isHistoryOver(LONGEST_HISTORY) && !isReplaying01()) return [];
      await backOff(tracker, [subject], 'hostStep', retries);
    }
  }
}

function isHistoryFull(volumes: number): boolean {
  // Many volumes share one watch. A run of unmoor 0.1 watched each alone, and never looked at the size.
  if (workflowInfo().historyLength > LONGEST_HISTORY + EVENTS_PER_VOLUME * volumes) return true;
  const events = LONGEST_HISTORY + EVENTS_PER_VOLUME * Math.min(volumes, MANY_VOLUMES);
  return isHistoryOver(events) && !isReplaying01();
}
