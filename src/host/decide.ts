// Whether a volume may be removed, and how. Pure functions of a survey.
import type { Force } from '../report.ts';
import {
  describeUse,
  done,
  hostDisk,
  inUse,
  noUsablePath,
  otherInstance,
  pathUnsure,
  stillExported,
} from './blockers.ts';
import { type Footprint, hasLiveMap, mappingsOf } from './footprint.ts';
import type { Ended, Held } from './job.ts';
import type { BlockDevice } from './machine.ts';
import type { Survey, Verdict } from './survey.ts';
import type { Disk, Mapping } from './sysfs.ts';

export interface Terms {
  instance?: string;
  force?: Force;
  multiattach?: boolean;
  leftoversOnly?: boolean;
  byAddress?: boolean;
  provenDead?: boolean;
}

export type Decision =
  /** Nothing uses it. */
  | { kind: 'remove' }
  /** It is to be cut off from its users. */
  | { kind: 'quarantine' }
  /** Whoever touches a suspended mapping hangs, and so would never let go of it. */
  | { kind: 'resume'; mappings: Mapping[] }
  | Held
  | Ended;

export type Action =
  | { do: 'offline'; disk: Disk }
  /** It has worked if any of these devices, which are the same volume, could be written back. */
  | { do: 'write back'; devices: BlockDevice[] }
  | { do: 'isolate'; mapping: Mapping }
  | { do: 'remove'; mapping: Mapping; deferred: boolean }
  | { do: 'delete'; disk: Disk; writeBack: boolean; claimed: boolean };

const SYSTEM_MOUNT = /^\/(|(boot|usr|etc)(\/.*)?|efi|home|opt|srv|tmp|sysroot|var(\/(log|tmp|lib(\/[^/]+)?))?)$/;

/** What udev runs on each new or changed device. They only read. */
const PROBES = new Set(['systemd-udevd', '(udev-worker)', 'blkid', 'kpartx', 'scsi_id', 'sg_inq', 'multipath']);

/** Why this is the host's own disk, if it is. */
export function hostsOwn({ paths, strays }: Footprint, hostMounts: string[]): string | undefined {
  const local = [...paths, ...strays].find((disk) => !disk.address);
  if (local) return `${local.name} is on neither iSCSI nor Fibre Channel`;
  const system = hostMounts.find((mountPoint) => SYSTEM_MOUNT.test(mountPoint));
  return system && `it holds ${system}`;
}

export function decide(survey: Survey, terms: Terms): Decision {
  const own = hostsOwn(survey, survey.hostMounts);
  if (own) return hostDisk(own);

  const others = othersUsing(survey, terms.instance);
  if (others.length > 0) {
    return terms.multiattach ? done('kept', `it stays for ${others.join(', ')}`) : otherInstance(survey.wwid, others);
  }

  const judged = (...kinds: Verdict[]): string[] =>
    Object.entries(survey.verdicts).flatMap(([name, verdict]) => (kinds.includes(verdict) ? name : []));
  const [serving] = judged('ours');
  if (terms.leftoversOnly && serving) return stillExported(serving);

  const suspended = mappingsOf(survey).filter((mapping) => mapping.suspended);
  if (suspended.length > 0 && judged('foreign', 'unsure').length === 0) return { kind: 'resume', mappings: suspended };

  const use = useOf(survey);
  const forced = terms.force !== undefined && !(terms.byAddress && terms.force.by.startsWith('nova-hook'));
  const inUseHere = (): Held => (hasUsablePath(survey) ? inUse(survey, use !== 'vital') : noUsablePath(survey));
  if (use === 'vital' || (use === 'open' && !forced)) return inUseHere();
  if (judged('unsure').length > 0) return pathUnsure(judged('unsure'));
  if (terms.leftoversOnly && !terms.provenDead && judged('dead').length > 0) return noUsablePath(survey);

  if (use === 'probed') {
    // A probe of a LUN that has gone queues for ever, and holds nothing of value.
    const stuck = hasLiveMap(survey) && !hasUsablePath(survey);
    return stuck && (forced || terms.leftoversOnly) ? { kind: 'quarantine' } : inUseHere();
  }
  if (use === 'open') return { kind: 'quarantine' };

  // A layer keeps the device beneath it open, so pages written to that device may still be dirty.
  const mayBeDirty =
    survey.layers.length > 0 && !survey.quarantined && !hasUsablePath(survey) && judged('dead').length > 0;
  if (mayBeDirty && !terms.provenDead) return forced ? { kind: 'quarantine' } : noUsablePath(survey);
  return { kind: 'remove' };
}

/** Nova disconnects before it undefines, so the requester's own domain does not count. If it runs, it is an opener. */
function othersUsing({ instances, domains }: Survey, requester: string | undefined): string[] {
  const others = new Map(instances.map((instance) => [instance, `instance ${instance}`]));
  for (const { instance, domain } of domains) others.set(instance, `instance ${instance} (domain ${domain})`);
  if (requester) others.delete(requester);
  return [...others.values()];
}

/** `vital` is use that not even force overrides. */
function useOf(survey: Survey): 'none' | 'probed' | 'open' | 'vital' {
  if (survey.hostMounts.includes('swap') || survey.strangers.some(({ uuid }) => uuid.startsWith('mpath-')))
    return 'vital';
  if (survey.quarantined) {
    // Its users are cut off already. Only those of the paths themselves are left.
    const mappings = new Set(mappingsOf(survey).map(({ devno }) => devno));
    const users = survey.users.filter(({ devno }) => !mappings.has(devno));
    return useOf({
      ...survey,
      quarantined: false,
      map: undefined,
      layers: [],
      opens: {},
      users,
      hostMounts: [],
      strangers: survey.strangers.filter(({ name }) => survey.paths.some(({ holders }) => holders.includes(name))),
    });
  }
  if (survey.strangers.length > 0 || survey.hostMounts.length > 0) return 'open';
  const probes = survey.users.filter((user) => user.kind === 'process' && user.readOnly && PROBES.has(user.command));
  const unexplained = mappingsOf(survey).some(
    ({ name, devno }) => (survey.opens[name] ?? 0) > probes.filter((probe) => probe.devno === devno).length,
  );
  if (unexplained || probes.length < survey.users.length) return 'open';
  return probes.length > 0 ? 'probed' : 'none';
}

/** Whether I/O sent to the volume now would reach it, given that `planFlush` first shuts its other paths. */
function hasUsablePath(survey: Survey): boolean {
  const { map, paths, strays, verdicts } = survey;
  const members = map && hasLiveMap(survey) ? map.slaves : paths.map(({ name }) => name);
  return members.some((name) => verdicts[name] === 'ours') && strays.every(({ name }) => verdicts[name] === 'ours');
}

function offline(survey: Survey, ...kinds: Verdict[]): Action[] {
  return survey.paths
    .filter(({ name, state }) => state === 'running' && kinds.some((kind) => survey.verdicts[name] === kind))
    .map((disk) => ({ do: 'offline', disk }));
}

/** Writes back, closes the layers top down and removes the map. */
export function planFlush(survey: Survey, quarantine: boolean): Action[] {
  const { map, layers, paths, verdicts } = survey;
  const live = map && hasLiveMap(survey) ? map : undefined;
  const usable = hasUsablePath(survey) && !mappingsOf(survey).some(({ suspended }) => suspended);
  const ours = paths.filter(({ name }) => verdicts[name] === 'ours');
  const bottom = live ? [live] : ours;
  // Only an open device can be dirty, and what is open is on top.
  const dirty = quarantine
    ? [...(survey.quarantined ? [] : layers), ...ours.flatMap(({ partitions }) => partitions)]
    : [];
  const writeBack = [...dirty.map((device) => [device]), bottom].map(
    (devices): Action => ({ do: 'write back', devices }),
  );
  // Closing a layer writes through the map, which must then lead nowhere if it does not lead to this volume.
  const isolate = live && (quarantine || (!usable && layers.length > 0));
  return [
    ...(usable ? [...offline(survey, 'foreign', 'unmapped', 'dead'), ...writeBack] : offline(survey, 'foreign')),
    ...(isolate ? [{ do: 'isolate' as const, mapping: live }] : []),
    ...mappingsOf(survey).map(
      (mapping): Action => ({ do: 'remove', mapping, deferred: quarantine || survey.quarantined }),
    ),
  ];
}

/** Deleting a disk sends it a cache flush, so one that is now another volume is shut first. */
export function planRemoval(survey: Survey, quarantine: boolean): Action[] {
  return [
    ...offline(survey, 'foreign'),
    ...survey.paths.map(
      (disk): Action => ({
        do: 'delete',
        disk,
        writeBack: survey.verdicts[disk.name] === 'ours',
        claimed: quarantine && survey.map === undefined,
      }),
    ),
  ];
}

/** Nothing is written back without a usable path, nor through a stranger, whose other disks are unchecked. */
export function quarantineOf(survey: Survey, plan: Action[]): { writesLost: boolean; users: string } {
  const writesBack = survey.strangers.length === 0 && plan.some((action) => action.do === 'write back');
  return {
    writesLost: useOf(survey) !== 'probed' && !writesBack,
    users: describeUse(survey),
  };
}

export function describeAction(action: Action): string {
  switch (action.do) {
    case 'offline':
      return `set ${action.disk.name} offline`;
    case 'write back':
      return `write back ${action.devices.map(({ name }) => name).join(', ')}`;
    case 'isolate':
      return `give ${action.mapping.dmName} the error target`;
    case 'remove':
      return `remove ${action.mapping.name} (${action.mapping.dmName})${action.deferred ? ' at its last close' : ''}`;
    case 'delete':
      return `delete ${action.disk.name}`;
  }
}
