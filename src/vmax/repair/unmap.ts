// Ends a device's export to one host, with the requests that Cinder's driver sends for a detach.
// Emptied groups and the initiator group stay: Cinder may be about to use them, and does so as they are.
import type { VmaxArray } from '../array.ts';
import { type ArrayStep, DONE, type StepResult } from '../delete/guard.ts';
import { guardedWrite } from '../delete/teardown.ts';
import type { Connection } from '../unisphere/connection.ts';
import { findMaskingGroup, type MaskingGroup, pathOf, readMaskingGroup, readView } from '../unisphere/masking.ts';
import type { ArrayVolume } from '../unisphere/resources.ts';

/** A storage group that the device is to leave. */
export interface Departure {
  group: string;
  /** Cinder's default group for its service level, which keeps that level. */
  destination?: string;
}

export interface UnmapPlan {
  departures: Departure[];
  /** The views that export it to any other initiator. They are left as they are. */
  otherViews: string[];
}

/** A name proves nothing, since two clouds can each have a host of one name. So the initiators decide. */
export async function planUnmap(connection: Connection, volume: ArrayVolume, initiators: string[]): Promise<UnmapPlan> {
  const isHosts = async (view: string): Promise<boolean> => {
    const members = (await readView(connection, view)).initiators;
    return members.length > 0 && members.every((member) => initiators.includes(member));
  };
  const leaving = new Map<string, MaskingGroup>();
  const staying: MaskingGroup[] = [];
  for (const name of volume.groups) {
    const group = await readMaskingGroup(connection, name);
    const verdicts = await Promise.all(group.views.map(isHosts));
    if (verdicts.length > 0 && verdicts.every(Boolean)) leaving.set(name, group);
    else staying.push(group);
  }
  const otherViews = staying.flatMap(({ views }) => views);
  const departures: Departure[] = [...leaving.keys()].map((group) => ({ group }));
  const needsHome = otherViews.length === 0 && !staying.some(({ serviceLevel }) => serviceLevel);
  const last = departures.at(-1);
  if (last && needsHome) {
    const [name, group] = [...leaving].find(([, { serviceLevel }]) => serviceLevel) ?? [last.group];
    const home = defaultGroupOf(name, group);
    if (await findMaskingGroup(connection, home)) last.destination = home;
  }
  return { departures, otherViews };
}

function defaultGroupOf(name: string, group: MaskingGroup | undefined): string {
  if (!group?.serviceLevel) return 'OS-no_SLO-SG';
  const compression = name.endsWith('-CD') ? '-CD' : '';
  return `OS-${group.srp}-${group.serviceLevel}-${group.workload ?? 'NONE'}${compression}-SG`;
}

/** It can be run twice, and finishes what an interrupted run began. */
export async function unmap(array: VmaxArray, step: ArrayStep, departures: Departure[]): Promise<StepResult> {
  for (const departure of departures) {
    const { views } = await array.failover.through((connection) => readMaskingGroup(connection, departure.group));
    for (const view of views) {
      const result = await deleteViewIfLast(array, step, view, departure.group);
      if (result.kind !== 'done') return result;
    }
    const result = await leave(array, step, departure);
    if (result.kind !== 'done') return result;
  }
  return DONE;
}

/** The array keeps a view's last device in it. Deleting a view with any other device would take that from the host. */
async function deleteViewIfLast(array: VmaxArray, step: ArrayStep, view: string, group: string): Promise<StepResult> {
  const exported = await array.failover.through((connection) => readView(connection, view));
  const isLast = async (): Promise<boolean> =>
    (await array.failover.through((connection) => readMaskingGroup(connection, exported.group))).devices === 1;
  if (!(await isLast())) return DONE;
  const askCinder: ArrayStep['askCinder'] = async () => {
    const release = await step.askCinder();
    return (await isLast()) ? release : undefined;
  };
  return guardedWrite(array, { ...step, askCinder }, undefined, (volume, _, connection) => {
    if (!volume.groups.includes(group)) return DONE;
    const path = pathOf(connection, 'maskingview', view);
    return { action: 'delete a masking view', method: 'DELETE', path, identity: { view } };
  });
}

function leave(array: VmaxArray, step: ArrayStep, { group, destination }: Departure): Promise<StepResult> {
  return guardedWrite(array, step, undefined, (volume, _, connection) => {
    if (!volume.groups.includes(group)) return DONE;
    const volumeId = [volume.device];
    const remote = connection.dialect.api >= 91 ? { remoteSymmSGInfoParam: { force: 'false' } } : {};
    const edit = destination
      ? { moveVolumeToStorageGroupParam: { volumeId, storageGroupId: destination, force: 'true' } }
      : { removeVolumeParam: { volumeId, ...remote } };
    return {
      action: 'end an export',
      method: 'PUT',
      path: pathOf(connection, 'storagegroup', group),
      body: { executionOption: 'ASYNCHRONOUS', editStorageGroupActionParam: edit },
      identity: { group, destination },
    };
  });
}
