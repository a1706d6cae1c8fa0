// What flush and remove paths share: survey afresh, decide, and carry out the plan.

import { type Held, PASSED, type Result } from '../../../contract/job.ts';
import { LATE, within } from '../../../util/deadline.ts';
import { nameOf } from '../../topology/footprint.ts';
import { mappingRefOf, refOf, type Survey } from '../../topology/survey.ts';
import { quarantineName } from '../../topology/sysfs.ts';
import { transportOfPath } from '../../transports/registry.ts';
import { type DeviceAction, describeAction } from '../actions.ts';
import { callPending, claimed, flushFailed } from '../blockers.ts';
import type { Manner } from '../decide.ts';
import { type Fenced, guarded, type Step, updatePin } from '../fence.ts';
import { withNameless, withTargetsOf } from '../identify.ts';
import { judge, surveyPins } from './surveys.ts';

/** Calls `remove` for each volume that may be removed now. */
export async function whereAllowed(
  step: Step,
  volumes: Fenced[],
  remove: (volume: Fenced, seen: Survey, manner: Manner) => Promise<Result>,
): Promise<Result[]> {
  const surveys = await surveyPins(
    step,
    volumes.map(({ pin }) => pin),
  );
  step.signal.throwIfAborted();
  const handle = async (volume: Fenced, seen: Survey): Promise<Result> => {
    const decision = judge(step.job, volume.task, volume.pin, seen);
    if (decision.kind === 'held' || decision.kind === 'ended') return decision;
    if (decision.kind === 'resume') {
      for (const mapping of decision.mappings.toReversed()) {
        step.audit('resume mapping', { wwid: seen.wwid, device: mapping.name });
        await within(step.patienceMs, volume.hold.act('resumeMapping', mappingRefOf(mapping)));
      }
      return callPending('resuming its suspended map');
    }
    await updatePin(step, volume, {
      targets: withTargetsOf(volume.pin.targets, seen.paths),
      nameless: withNameless(volume.pin.nameless, seen.paths),
      // A path that is set offline can't be asked again.
      provenDead: step.job.leftoversOnly,
    });
    return remove(volume, seen, decision.kind);
  };
  return Promise.all(
    volumes.map((volume, at) => {
      const seen = surveys[at];
      return seen ? guarded(() => handle(volume, seen)) : PASSED;
    }),
  );
}

/** Gives what holds the volume up, if the action did not complete. */
export async function perform(
  step: Step,
  volume: Fenced,
  action: DeviceAction,
  patienceMs = step.patienceMs,
): Promise<Held | undefined> {
  const { task, pin, hold } = volume;
  const wwid = pin.wwid ?? '';
  const unwritten = async (names: string): Promise<Held> => {
    await updatePin(step, volume, { writesLost: true });
    return flushFailed(wwid, names, 'failed');
  };
  if (action.do === 'write back') {
    const names = action.devices.map(nameOf).join(', ');
    // A failure leaves nothing dirty, so after one only a thorough try shows that the target takes writes again.
    const thorough = action.thorough || pin.writesLost === true;
    const calls = action.devices.map((device) => step.host.machine.probe('writeBack', refOf(device), thorough));
    const written = await within(patienceMs, Promise.all(calls));
    if (written === LATE) return flushFailed(wwid, names, 'has not finished');
    return written.includes(true) ? undefined : unwritten(names);
  }

  const what = describeAction(action);
  const { force } = task;
  const order = force && { by: force.by, forcedBy: force.by, reason: force.reason, requestedBy: step.job.origin.by };
  step.audit(what, { wwid, volume: pin.volume, ...order });
  const call = async (): Promise<Held | undefined> => {
    switch (action.do) {
      case 'offline':
        await transportOfPath(action.disk).setPathState(hold, action.disk, 'offline');
        return undefined;
      case 'isolate':
        return void (await hold.act('isolateMapping', mappingRefOf(action.mapping), quarantineName(wwid)));
      case 'remove': {
        const state = await hold.act('removeMapping', mappingRefOf(action.mapping), action.deferred);
        return state === 'gone' || action.deferred ? undefined : claimed(action.mapping.dmName);
      }
      case 'delete': {
        const { disk, writeBack, claimed: mayBeClaimed } = action;
        const state = await transportOfPath(disk).removePath(hold, disk, { writeBack, claimed: mayBeClaimed });
        if (state === 'unflushed') return unwritten(disk.name);
        return state === 'claimed' ? claimed(disk.name) : undefined;
      }
    }
  };
  const result = await within(patienceMs, call());
  return result === LATE ? callPending(`the call to ${what}`) : result;
}
