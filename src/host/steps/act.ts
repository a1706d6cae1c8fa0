// What flush and remove paths share: survey afresh, decide, and carry out the plan.
import { callPending, claimed, flushFailed, superseded } from '../blockers.ts';
import { LATE, within } from '../deadline.ts';
import { type Action, type Decision, decide, describeAction, type Terms } from '../decide.ts';
import { type Fenced, guarded, type Step, updatePin } from '../fence.ts';
import { devicesOf, quarantineName } from '../footprint.ts';
import { withTargets } from '../identify.ts';
import { type Held, type Job, PASSED, type Result, type Task } from '../job.ts';
import type { DiskRef } from '../machine.ts';
import type { Pin } from '../record-formats.ts';
import { mappingRefOf, refOf, type Survey, survey } from '../survey.ts';
import { type Disk, Sysfs } from '../sysfs.ts';

export function termsOf({ instance, leftoversOnly }: Job, { force, volume }: Task, pin: Pin): Terms {
  const { byAddress, provenDead } = pin;
  return { instance, leftoversOnly, force, multiattach: volume.multiattach, byAddress, provenDead };
}

/** Each pin's survey, or undefined where the volume has no device. */
export async function surveyPins(
  { host, patienceMs }: Pick<Step, 'host' | 'patienceMs'>,
  pins: Pin[],
): Promise<(Survey | undefined)[]> {
  const subjects = pins.flatMap(({ wwid, volume, hadMap }) => (wwid === undefined ? [] : { wwid, volume, hadMap }));
  const surveys = (await survey(host, new Sysfs(await host.machine.files()), subjects, patienceMs)).values();
  return pins.map(({ wwid }) => {
    const seen = wwid === undefined ? undefined : surveys.next().value;
    return seen && devicesOf(seen).length > 0 ? seen : undefined;
  });
}

export function judge(job: Job, task: Task, pin: Pin, seen: Survey): Decision {
  // Without the hook, nothing tells a rescan from a new attach.
  if (pin.finished && !(seen.quarantined && seen.paths.length === 0)) {
    return superseded('it has come back since this detach finished');
  }
  return decide(seen, termsOf(job, task, pin));
}

/** Calls `remove` for each volume that may be removed now. */
export async function whereAllowed(
  step: Step,
  volumes: Fenced[],
  remove: (volume: Fenced, seen: Survey, quarantine: boolean) => Promise<Result>,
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
      targets: withTargets(
        volume.pin.targets,
        seen.paths.map(({ address }) => address),
      ),
      // A path that is set offline can't be asked again.
      provenDead: step.job.leftoversOnly,
    });
    return remove(volume, seen, decision.kind === 'quarantine');
  };
  return Promise.all(
    volumes.map((volume, at) => {
      const seen = surveys[at];
      return seen ? guarded(() => handle(volume, seen)) : PASSED;
    }),
  );
}

const diskRefOf = ({ name, devno, page83 }: Disk): DiskRef => ({ name, devno, page83 });

/** Gives what holds the volume up, if the action did not complete. */
export async function perform(
  step: Step,
  volume: Fenced,
  action: Action,
  patienceMs = step.patienceMs,
): Promise<Held | undefined> {
  const { task, pin, hold } = volume;
  if (action.do === 'write back') {
    const names = action.devices.map(({ name }) => name).join(', ');
    const calls = action.devices.map((device) => step.host.machine.probe('writeBack', refOf(device)));
    const written = await within(patienceMs, Promise.all(calls));
    if (written === LATE) return flushFailed(names, 'has not finished');
    return written.includes(true) ? undefined : flushFailed(names, 'failed');
  }

  const what = describeAction(action);
  step.audit(what, { wwid: pin.wwid, volume: pin.volume, forcedBy: task.force?.by, reason: task.force?.reason });
  const call = async (): Promise<Held | undefined> => {
    switch (action.do) {
      case 'offline':
        return void (await hold.act('offlineDisk', diskRefOf(action.disk)));
      case 'isolate':
        return void (await hold.act('isolateMapping', mappingRefOf(action.mapping), quarantineName(pin.wwid ?? '')));
      case 'remove': {
        const state = await hold.act('removeMapping', mappingRefOf(action.mapping), action.deferred);
        return state === 'gone' || action.deferred ? undefined : claimed(action.mapping.dmName);
      }
      case 'delete': {
        const { disk, writeBack, claimed: mayBeClaimed } = action;
        const state = await hold.act('deleteDisk', diskRefOf(disk), { writeBack, claimed: mayBeClaimed });
        if (state === 'unflushed') return flushFailed(disk.name, 'failed');
        return state === 'claimed' ? claimed(disk.name) : undefined;
      }
    }
  };
  const result = await within(patienceMs, call());
  return result === LATE ? callPending(`the call to ${what}`) : result;
}
