// A dry run: what a detach would find and do now. It takes no lock and writes nothing.

import type { Job, Result, Task } from '../../../contract/job.ts';
import type { Blocker, Ending } from '../../../contract/report.ts';
import type { Host } from '../../host.ts';
import type { Pin } from '../../state/record-formats.ts';
import { mappingsOf } from '../../topology/footprint.ts';
import type { Survey } from '../../topology/survey.ts';
import { addressesOf } from '../../topology/sysfs.ts';
import { describeTarget, loginTargetsOf, targetKey, transportOf } from '../../transports/registry.ts';
import { describeAction, planFlush, planRemoval } from '../actions.ts';
import { describeUse } from '../blockers.ts';
import type { RemovalMode } from '../decide.ts';
import { catchAsBlocker, endingIfReconnected } from '../fence.ts';
import { identifyDisks, pinOf } from '../identify.ts';
import { sessionsOf } from './sessions.ts';
import { decideTask, surveyPins } from './surveys.ts';

export interface VolumePlan {
  subject: string;
  wwid?: string;
  devices: string[];
  /** What would block it. */
  blocker?: Blocker;
  /** How it would end without removing anything. */
  ending?: Ending;
  steps: string[];
}

export async function plan(host: Host, job: Job): Promise<VolumePlan[]> {
  const context = { host, job, patienceMs: 5000 };
  const identified = await identifyDisks(context);
  const { sysfs } = identified;
  const pinTask = async (task: Task): Promise<Pin | Result> => {
    const pin = await pinOf(context, identified, task.volume);
    // Reading the records here keeps a damaged one from failing the survey of the others.
    if (!('kind' in pin)) endingIfReconnected(host, job, task, pin);
    return pin;
  };
  const found = await Promise.all(job.tasks.map((task) => catchAsBlocker(() => pinTask(task))));
  const pins = found.filter((each): each is Pin => !('kind' in each));
  const allSeen = await surveyPins(context, pins, { companionsOf: (pin) => pins.filter((other) => other !== pin) });
  const surveys = new Map(allSeen.map((seen, at) => [pins[at], seen]));
  const leaving = new Set([...surveys.values()].flatMap((seen) => seen?.paths.map(({ name }) => name) ?? []));
  const staying = sysfs.disks(sysfs.diskNames().filter((name) => !leaving.has(name)));
  const shared = new Set(loginTargetsOf(addressesOf(staying)).map(targetKey));

  return job.tasks.map((task, at): VolumePlan => {
    const { subject } = task;
    const pin = found[at];
    if (!pin || 'kind' in pin) {
      const ending = pin?.kind === 'ended' ? pin.ending : undefined;
      return { subject, devices: [], ending, blocker: pin?.kind === 'held' ? pin.blocker : undefined, steps: [] };
    }
    const seen = surveys.get(pin);
    const decision = endingIfReconnected(host, job, task, pin) ?? (seen && decideTask(job, task, pin, seen));
    const common = { subject, wwid: pin.wwid, devices: seen ? describeDevices(seen) : [] };
    if (decision?.kind === 'ended') return { ...common, ending: decision.ending, steps: [] };
    const mode: RemovalMode =
      decision?.kind === 'quarantine' || decision?.kind === 'release' ? decision.kind : 'remove';
    const actions = seen ? [...planFlush(seen, mode), ...planRemoval(seen, mode)] : [];
    const use = seen && mode !== 'remove' && describeUse(seen);
    const cutOff = use ? [`cut off its users: ${use}`] : [];
    const logouts = pin.targets
      .filter((target) => !shared.has(targetKey(target)) && sessionsOf(sysfs, target).length > 0)
      .map((target) => `log out of ${describeTarget(target)}, and delete its node record`);
    const blocker = decision?.kind === 'held' ? decision.blocker : undefined;
    return { ...common, blocker, steps: [...cutOff, ...new Set(actions.map(describeAction)), ...logouts] };
  });
}

function describeDevices(seen: Survey): string[] {
  const paths = seen.paths.map(({ name, address }) => {
    const place = address ? ` ${transportOf(address).describePath(address)}` : '';
    return `${name}${place} (${seen.verdicts[name]})`;
  });
  return [...mappingsOf(seen).map(({ name, dmName }) => `${name} (${dmName})`), ...paths];
}

export function formatPlan({ subject, wwid, devices, blocker, ending, steps }: VolumePlan): string {
  const lines = [
    wwid && wwid !== subject ? `${subject} (${wwid})` : subject,
    `devices: ${devices.join(', ') || 'none'}`,
  ];
  if (blocker) lines.push(`blocked: ${blocker.message}`, `next: ${blocker.next}`);
  if (ending) lines.push(`${ending.state}: ${'blocker' in ending ? ending.blocker.message : ending.message}`);
  for (const step of steps) lines.push(`would ${step}`);
  return lines.join('\n  ');
}
