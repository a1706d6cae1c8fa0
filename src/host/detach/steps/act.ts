// What flush and remove paths share: decide on each volume's survey, and carry out the plan.

import { type Held, PASSED, type Result } from '../../../contract/job.ts';
import { LATE, within } from '../../../util/deadline.ts';
import { nameOf } from '../../topology/footprint.ts';
import { mappingRefOf, refOf, type Survey } from '../../topology/survey.ts';
import { quarantineName } from '../../topology/sysfs.ts';
import { transportOfPath } from '../../transports/registry.ts';
import { type DeviceAction, describeAction } from '../actions.ts';
import { callPending, claimed, flushFailed } from '../blockers.ts';
import type { RemovalMode } from '../decide.ts';
import { catchAsBlocker, type Fenced, type Step, updatePin } from '../fence.ts';
import { withNameless, withTargetsOf } from '../identify.ts';
import { decideTask } from './surveys.ts';

/** Calls `remove` for each volume that may be removed now. `surveys` are in the order of `volumes`. */
export async function forEachRemovable(
  step: Step,
  volumes: Fenced[],
  surveys: (Survey | undefined)[],
  remove: (volume: Fenced, seen: Survey, mode: RemovalMode) => Promise<Result>,
): Promise<Result[]> {
  step.signal.throwIfAborted();
  const handle = async (volume: Fenced, seen: Survey): Promise<Result> => {
    const decision = decideTask(step.job, volume.task, volume.pin, seen);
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
      // Record this now: a path that has been set offline can't be probed again.
      provenDead: step.job.leftoversOnly,
    });
    return remove(volume, seen, decision.kind);
  };
  return Promise.all(
    volumes.map((volume, at) => {
      const seen = surveys[at];
      return seen ? catchAsBlocker(() => handle(volume, seen)) : PASSED;
    }),
  );
}

/** Carries out one action. Returns a blocker if it did not complete. */
export async function perform(
  step: Step,
  volume: Fenced,
  action: DeviceAction,
  patienceMs = step.patienceMs,
): Promise<Held | undefined> {
  const { task, pin, hold } = volume;
  const wwid = pin.wwid ?? '';
  const recordLostWrites = async (names: string): Promise<Held> => {
    await updatePin(step, volume, { writesLost: true });
    return flushFailed(wwid, names, 'failed');
  };
  if (action.do === 'write back') {
    const names = action.devices.map(nameOf).join(', ');
    // The kernel drops dirty pages when a write-back fails, so then only a cache flush shows that writes work.
    const thorough = action.thorough || pin.writesLost === true;
    const calls = action.devices.map((device) => step.host.machine.probe('writeBack', refOf(device), thorough));
    const written = await within(patienceMs, Promise.all(calls));
    if (written === LATE) return flushFailed(wwid, names, 'has not finished');
    return written.includes(true) ? undefined : recordLostWrites(names);
  }

  const what = describeAction(action);
  const { force } = task;
  const forcedBy = force && { by: force.by, forcedBy: force.by, reason: force.reason, requestedBy: step.job.origin.by };
  step.audit(what, { wwid, volume: pin.volume, ...forcedBy });
  const call = async (): Promise<Held | undefined> => {
    switch (action.do) {
      case 'offline':
        await transportOfPath(action.disk).setPathState(hold, action.disk, 'offline');
        return undefined;
      case 'isolate':
        await hold.act('isolateMapping', mappingRefOf(action.mapping), quarantineName(wwid));
        return undefined;
      case 'remove': {
        const state = await hold.act('removeMapping', mappingRefOf(action.mapping), action.deferred);
        return state === 'gone' || action.deferred ? undefined : claimed(action.mapping.dmName);
      }
      case 'delete': {
        const { disk, writeBack, claimed: mayBeClaimed } = action;
        const state = await transportOfPath(disk).removePath(hold, disk, { writeBack, claimed: mayBeClaimed });
        if (state === 'unflushed') return recordLostWrites(disk.name);
        return state === 'claimed' ? claimed(disk.name) : undefined;
      }
    }
  };
  const result = await within(patienceMs, call());
  return result === LATE ? callPending(`the call to ${what}`) : result;
}
