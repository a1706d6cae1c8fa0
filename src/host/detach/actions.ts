// The calls that remove a volume, in order. Pure functions of a survey.

import type { BlockDevice } from '../machine/machine.ts';
import { hasLiveMap, mappingsOf, nameOf, withPartitions } from '../topology/footprint.ts';
import type { Survey } from '../topology/survey.ts';
import type { Disk, Mapping } from '../topology/sysfs.ts';
import { judgedAs } from '../topology/verdicts.ts';
import type { PathVerdict } from '../transports/transport.ts';
import { describeUse } from './blockers.ts';
import type { RemovalMode } from './decide.ts';
import { awaitedSharers, hasUsablePath, reassignedPathsAreOurs, useOf } from './use.ts';

export type DeviceAction =
  | { do: 'offline'; disk: Disk }
  /** The devices are all the same volume, so it is enough that one of them is written back. */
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

function writeBack(devices: BlockDevice[], thorough: boolean): DeviceAction {
  return { do: 'write back', devices, thorough };
}

/** Writes back, closes the layers top down and removes the map. */
export function planFlush(survey: Survey, mode: RemovalMode): DeviceAction[] {
  const live = hasLiveMap(survey) ? survey.map : undefined;
  const usable = hasUsablePath(survey) && !mappingsOf(survey).some(({ suspended }) => suspended);
  const plan = usable ? planWriteBack(survey, mode) : planCleanCheck(survey, mode);

  // Closing a layer writes through the map. With no usable path, such writes must fail rather than hang or reach
  // another volume.
  const mustIsolate = mode !== 'remove' || (!usable && survey.layers.length > 0);
  if (live && mustIsolate) plan.push({ do: 'isolate', mapping: live });

  if (awaitedSharers(survey).length > 0) return plan;
  const deferred = mode !== 'remove' || survey.quarantined;
  for (const mapping of mappingsOf(survey)) plan.push({ do: 'remove', mapping, deferred });
  return plan;
}

/**
 * Only a quarantine is thorough. A closed volume's cache is flushed as its disks are deleted, and another host's
 * reservation would refuse it here.
 */
function planWriteBack(survey: Survey, mode: RemovalMode): DeviceAction[] {
  const { map, paths, verdicts } = survey;
  const thorough = mode === 'quarantine';
  const ours = paths.filter(({ name }) => verdicts[name] === 'ours');
  // Any layer or partition that a user has open may be dirty. They are written back before the device beneath.
  const dirty = thorough ? [...writableLayers(survey), ...ours.flatMap(({ partitions }) => partitions)] : [];
  const bottom = map && hasLiveMap(survey) ? [map] : ours;
  return [
    ...offline(survey, 'foreign', 'unmapped', 'dead'),
    ...dirty.map((device) => writeBack([device], thorough)),
    writeBack(bottom, thorough),
  ];
}

/**
 * With no usable path, a map that is held open and whose paths may return is written back all the same. That ends at
 * once if it is clean, and otherwise waits for a path.
 */
function planCleanCheck(survey: Survey, mode: RemovalMode): DeviceAction[] {
  const { map, layers } = survey;
  const heldOpen = mode === 'release' || (mode === 'remove' && layers.length > 0);
  const recoverable: PathVerdict[] = mode === 'release' ? ['not-ready', 'dead'] : ['not-ready'];
  const mayReturn = judgedAs(survey, ...recoverable).length > 0;
  if (!map || !hasLiveMap(survey) || !heldOpen || !mayReturn || !reassignedPathsAreOurs(survey)) {
    return offline(survey, 'foreign');
  }
  const devices = mode === 'release' ? [...writableLayers(survey), map] : [map];
  return [...offline(survey, 'foreign', 'unmapped'), ...devices.map((device) => writeBack([device], false))];
}

function writableLayers(survey: Survey): BlockDevice[] {
  if (survey.quarantined || awaitedSharers(survey).length > 0) return [];
  return survey.layers.flatMap((layer) => withPartitions(layer).toReversed());
}

/** Deleting a disk sends it a cache flush, so one that is now another volume is set offline first. */
export function planRemoval(survey: Survey, mode: RemovalMode): DeviceAction[] {
  const writable = judgedAs(survey, 'ours', 'not-ready');
  return [
    ...offline(survey, 'foreign'),
    ...survey.paths.map(
      (disk): DeviceAction => ({
        do: 'delete',
        disk,
        writeBack: writable.includes(disk.name),
        claimed: mode === 'quarantine' && survey.map === undefined,
      }),
    ),
  ];
}

/** Nothing is written back without a usable path, nor through a foreign holder, whose other disks are unchecked. */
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
