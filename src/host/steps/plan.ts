// A dry run: what a detach would find and do now. It takes no lock and writes nothing.
import type { Blocker, Ending } from '../../report.ts';
import { describeAction, planFlush, planRemoval } from '../decide.ts';
import { overtaken } from '../fence.ts';
import { mappingsOf } from '../footprint.ts';
import type { Host } from '../host.ts';
import { pinOf } from '../identify.ts';
import type { Job } from '../job.ts';
import type { Pin } from '../record-formats.ts';
import type { Survey } from '../survey.ts';
import { Sysfs, targetKey } from '../sysfs.ts';
import { judge, surveyPins } from './act.ts';
import { sessionsOf } from './sessions.ts';

export interface VolumePlan {
  subject: string;
  wwid?: string;
  devices: string[];
  /** What would hold it up. */
  blocker?: Blocker;
  /** How it would end without removing anything. */
  ending?: Ending;
  steps: string[];
}

export async function plan(host: Host, job: Job): Promise<VolumePlan[]> {
  const sysfs = new Sysfs(await host.machine.files());
  const found = await Promise.all(job.tasks.map((task) => pinOf(host, sysfs, job, task.volume)));
  const pins = found.filter((each): each is Pin => !('kind' in each));
  const surveys = new Map((await surveyPins({ host, patienceMs: 5000 }, pins)).map((seen, at) => [pins[at], seen]));
  const leaving = new Set([...surveys.values()].flatMap((seen) => seen?.paths.map(({ name }) => name) ?? []));
  const staying = sysfs.diskNames().flatMap((name) => (leaving.has(name) ? [] : (sysfs.disk(name)?.address ?? [])));
  const shared = new Set(staying.flatMap((address) => (address.transport === 'iscsi' ? targetKey(address) : [])));

  return job.tasks.map((task, at): VolumePlan => {
    const { subject } = task;
    const pin = found[at];
    if (!pin || 'kind' in pin) return { subject, devices: [], ending: pin?.ending, steps: [] };
    const seen = surveys.get(pin);
    const decision = overtaken(host, job, task, pin) ?? (seen && judge(job, task, pin, seen));
    const common = { subject, wwid: pin.wwid, devices: seen ? describeDevices(seen) : [] };
    if (decision?.kind === 'ended') return { ...common, ending: decision.ending, steps: [] };
    const forced = decision?.kind === 'quarantine';
    const actions = seen ? [...planFlush(seen, forced), ...planRemoval(seen, forced)] : [];
    const logouts = pin.targets
      .filter((target) => !shared.has(targetKey(target)) && sessionsOf(sysfs, target).length > 0)
      .map(({ iqn, portal }) => `log out of ${iqn} at ${portal}, and delete its node record`);
    const blocker = decision?.kind === 'held' ? decision.blocker : undefined;
    return { ...common, blocker, steps: [...new Set(actions.map(describeAction)), ...logouts] };
  });
}

function describeDevices(seen: Survey): string[] {
  const paths = seen.paths.map(({ name, address }) => {
    const place = address && ` ${address.transport === 'iscsi' ? address.portal : address.wwpn} LUN ${address.lun}`;
    return `${name}${place ?? ''} (${seen.verdicts[name]})`;
  });
  return [...mappingsOf(seen).map(({ name, dmName }) => `${name} (${dmName})`), ...paths];
}

export function formatPlan({ subject, wwid, devices, blocker, ending, steps }: VolumePlan): string {
  const lines = [
    `devices: ${devices.join(', ') || 'none'}`,
    ...(blocker ? [`blocked: ${blocker.message}`, `next: ${blocker.next}`] : []),
    ...(ending ? [`${ending.state}: ${'blocker' in ending ? ending.blocker.message : ending.message}`] : []),
    ...steps.map((step) => `would ${step}`),
  ];
  return [wwid && wwid !== subject ? `${subject} (${wwid})` : subject, ...lines].join('\n  ');
}
