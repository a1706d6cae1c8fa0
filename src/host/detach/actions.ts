// The calls that remove a volume, in order. Pure functions of a survey.

import type { BlockDevice } from '../machine/machine.ts';
import { hasLiveMap, mappingsOf, nameOf, withPartitions } from '../topology/footprint.ts';
import type { Survey } from '../topology/survey.ts';
import type { Disk, Mapping } from '../topology/sysfs.ts';
import { judgedAs } from '../topology/verdicts.ts';
import type { PathVerdict } from '../transports/transport.ts';
import { describeUse } from './blockers.ts';
import type { Manner } from './decide.ts';
import { awaitedSharers, hasUsablePath, straysAreOurs, useOf } from './use.ts';

export type DeviceAction =
  | { do: 'offline'; disk: Disk }
  /** It has worked if any of these devices, which are the same volume, could be written back. */
  | { do: 'write back'; devices: BlockDevice[]; thorough: boolean }
  | { do: 'isolate'; mapping: Mapping }
  | { do: 'remove'; mapping: Mapping; deferred: boolean }
  | { do: 'delete'; disk: Disk; writeBack: boolean; claimed: boolean };

function offline(survey: Survey, ...kinds: PathVerdict[]): DeviceAction[] {
  const names = judgedAs(survey, ...kinds);
  return survey.paths
    .filter(({ name, state }) => state === 'running' && names.includes(name))
    .map((disk) => ({ do: 'offline', disk }));
}

/** Writes back, closes the layers top down and removes the map. */
export function planFlush(survey: Survey, manner: Manner): DeviceAction[] {
  const live = hasLiveMap(survey) ? survey.map : undefined;
  const usable = hasUsablePath(survey) && !mappingsOf(survey).some(({ suspended }) => suspended);
  // Closing a layer writes through the map, which must then lead nowhere if it does not lead to this volume.
  const isolate = live && (manner !== 'remove' || (!usable && survey.layers.length > 0));
  const removals = awaitedSharers(survey).length > 0 ? [] : mappingsOf(survey);
  const deferred = manner !== 'remove' || survey.quarantined;
  return [
    ...(usable ? planWriteBack(survey, manner) : planCleanCheck(survey, manner)),
    ...(isolate ? [{ do: 'isolate' as const, mapping: live }] : []),
    ...removals.map((mapping): DeviceAction => ({ do: 'remove', mapping, deferred })),
  ];
}

/**
 * Only a quarantine is thorough. A closed volume's cache is flushed as its disks are deleted, and another host's
 * reservation would refuse it here.
 */
function planWriteBack(survey: Survey, manner: Manner): DeviceAction[] {
  const { map, paths, verdicts } = survey;
  const thorough = manner === 'quarantine';
  const ours = paths.filter(({ name }) => verdicts[name] === 'ours');
  // Only an open device can be dirty, and what is open is on top.
  const dirty = thorough ? [...writableLayers(survey), ...ours.flatMap(({ partitions }) => partitions)] : [];
  const bottom = map && hasLiveMap(survey) ? [map] : ours;
  return [
    ...offline(survey, 'foreign', 'unmapped', 'dead'),
    ...[...dirty.map((device) => [device]), bottom].map(
      (devices): DeviceAction => ({ do: 'write back', devices, thorough }),
    ),
  ];
}

/**
 * With no usable path, a map that is held open and whose paths may return is written back all the same. That ends at
 * once if it is clean, and otherwise waits for a path.
 */
function planCleanCheck(survey: Survey, manner: Manner): DeviceAction[] {
  const { map, layers } = survey;
  const heldOpen = manner === 'release' || (manner === 'remove' && layers.length > 0);
  const mayReturn = judgedAs(survey, 'not-ready', ...(manner === 'release' ? ['dead' as const] : [])).length > 0;
  if (!map || !hasLiveMap(survey) || !heldOpen || !mayReturn || !straysAreOurs(survey))
    return offline(survey, 'foreign');
  const devices = manner === 'release' ? [...writableLayers(survey), map] : [map];
  return [
    ...offline(survey, 'foreign', 'unmapped'),
    ...devices.map((device): DeviceAction => ({ do: 'write back', devices: [device], thorough: false })),
  ];
}

function writableLayers(survey: Survey): BlockDevice[] {
  if (survey.quarantined || awaitedSharers(survey).length > 0) return [];
  return survey.layers.flatMap((layer) => withPartitions(layer).toReversed());
}

/** Deleting a disk sends it a cache flush, so one that is now another volume is shut first. */
export function planRemoval(survey: Survey, manner: Manner): DeviceAction[] {
  const writable = judgedAs(survey, 'ours', 'not-ready');
  return [
    ...offline(survey, 'foreign'),
    ...survey.paths.map(
      (disk): DeviceAction => ({
        do: 'delete',
        disk,
        writeBack: writable.includes(disk.name),
        claimed: manner === 'quarantine' && survey.map === undefined,
      }),
    ),
  ];
}

/** Nothing is written back without a usable path, nor through a stranger, whose other disks are unchecked. */
export function quarantineOf(survey: Survey, plan: DeviceAction[]): { writesLost: boolean; users: string } {
  const writesBack = survey.foreignHolders.length === 0 && plan.some((action) => action.do === 'write back');
  return {
    writesLost: useOf(survey) !== 'probed' && !writesBack,
    users: describeUse(survey),
  };
}

export function describeAction(action: DeviceAction): string {
  switch (action.do) {
    case 'offline':
      return `set ${action.disk.name} offline`;
    case 'write back':
      return `write back ${action.devices.map(nameOf).join(', ')}`;
    case 'isolate':
      return `give ${action.mapping.dmName} the error target`;
    case 'remove':
      return `remove ${action.mapping.name} (${action.mapping.dmName})${action.deferred ? ' at its last close' : ''}`;
    case 'delete':
      return `delete ${action.disk.name}`;
  }
}
