// How a volume is in use, and whether I/O could reach it. Pure functions of a survey.

import type { User } from '../machine/machine.ts';
import { hasLiveMap, mappingsOf, nameOf, withPartitions } from '../topology/footprint.ts';
import { SWAP } from '../topology/host-disks.ts';
import type { Survey } from '../topology/survey.ts';
import { isMultipath } from '../topology/sysfs.ts';
import { type Judged, judgedAs } from '../topology/verdicts.ts';

/** What udev runs on each new or changed device. They only read. */
const PROBES = new Set([
  'systemd-udevd',
  '(udev-worker)',
  'blkid',
  'kpartx',
  'scsi_id',
  'sg_inq',
  'multipath',
  'lvm',
  'pvscan',
  'mdadm',
]);

export function isProbe(user: User): boolean {
  return user.kind === 'process' && user.readOnly && PROBES.has(user.command);
}

/** `probed` is use by udev's probes alone. `vital` is use that not even force overrides. */
export function useOf(survey: Survey): 'none' | 'probed' | 'open' | 'vital' {
  if (survey.hostMounts.includes(SWAP) || survey.foreignHolders.some(isMultipath)) return 'vital';
  if (survey.quarantined) {
    // The map's users already get I/O errors, so only users of the paths themselves count.
    const paths = new Set(survey.paths.flatMap(withPartitions).map(({ devno }) => devno));
    return useOf({
      ...survey,
      quarantined: false,
      map: undefined,
      layers: [],
      opens: {},
      users: survey.users.filter(({ devno }) => paths.has(devno)),
      hostMounts: [],
      foreignHolders: survey.foreignHolders.filter(({ name }) =>
        survey.paths.some(({ holders }) => holders.includes(name)),
      ),
    });
  }
  if (survey.foreignHolders.length > 0 || survey.hostMounts.length > 0) return 'open';
  const probes = survey.users.filter(isProbe);
  const unexplained = mappingsOf(survey).some(
    ({ name, devno }) => (survey.opens[name] ?? 0) > probes.filter((probe) => probe.devno === devno).length,
  );
  if (unexplained || probes.length < survey.users.length) return 'open';
  return probes.length > 0 ? 'probed' : 'none';
}

/** Whether I/O sent to the volume now would reach it, given that `planFlush` first sets its other paths offline. */
export function hasUsablePath(volume: Judged): boolean {
  const { map, paths, verdicts } = volume;
  const members = map && hasLiveMap(volume) ? map.slaves : paths.map(nameOf);
  return members.some((name) => verdicts[name] === 'ours') && reassignedPathsAreOurs(volume);
}

/** A reassigned path can't be set offline, so its map gets no I/O unless that path still leads to this volume. */
export function reassignedPathsAreOurs({ reassignedPaths, verdicts }: Judged): boolean {
  return reassignedPaths.every(({ name }) => verdicts[name] === 'ours');
}

/** Whether a layer that is closed now would write to this volume or fail, and neither hang nor reach another. */
export function isSafeToClose(volume: Judged): boolean {
  return judgedAs(volume, 'foreign', 'unsure').length === 0 && (!hasLiveMap(volume) || hasUsablePath(volume));
}

/** The WWIDs of the other volumes whose own flush must come before the layers that they share can be closed. */
export function awaitedSharers({ sharers }: Survey): string[] {
  return sharers.filter((sharer) => !isSafeToClose(sharer)).map(({ wwid }) => wwid);
}
