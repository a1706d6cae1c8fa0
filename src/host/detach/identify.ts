// What a request is about: its WWID, and which of the disks with that WWID are its own. It changes nothing.
import { createHash } from 'node:crypto';
import { type Ended, type Held, isFromNova, type Job } from '../../contract/job.ts';
import type { VolumeRequest } from '../../contract/volume.ts';
import { LATE } from '../../util/deadline.ts';
import type { Host } from '../host.ts';
import type { Pin } from '../state/record-formats.ts';
import { type Bounds, devicesOf, footprintOf } from '../topology/footprint.ts';
import { askForPorts } from '../topology/port-lists.ts';
import { snapshotOf } from '../topology/snapshot.ts';
import { addressesOf, type Disk, Sysfs } from '../topology/sysfs.ts';
import {
  byPortAlone,
  clashAmong,
  onSeveralTargets,
  scopeOf,
  twinsAmong,
  withDisks,
  withPortsChecked,
} from '../topology/twins.ts';
import { isNoLongerExported, judgeDisks, judgedAs } from '../topology/verdicts.ts';
import { addressKey, loginTargetsOf, targetKey, transportOfPath } from '../transports/registry.ts';
import type { LoginTarget } from '../transports/transport.ts';
import { pathUnsure, unidentified, wwidClash } from './blockers.ts';
import { type IdentityEvidence, identifyVolume } from './witnesses.ts';

export interface ProbeContext {
  host: Host;
  job: Job;
  /** How long to wait for a target's answer. */
  patienceMs: number;
}

/** The name of the volume's record, as far as the request alone tells. */
export function recordName({ records }: Host, { instance }: Job, { volumeId, wwid, addresses }: VolumeRequest): string {
  if (volumeId) return volumeId;
  if (wwid) return records.byWwid(wwid)?.volume ?? wwid;
  const place = [instance, ...addresses.map(addressKey).sort()].join();
  return `lun-${createHash('sha256').update(place).digest('hex').slice(0, 32)}`;
}

/** A snapshot in which the target has been asked to identify each SAN disk that the kernel has no WWID for. */
export interface IdentifiedDisks {
  sysfs: Sysfs;
  /** The disks with no WWID whose target has not answered yet. */
  unanswered: string[];
  /** The kernel had named every disk, so this is an ordinary snapshot. */
  allNamed: boolean;
}

export async function identifyDisks({ host, patienceMs }: ProbeContext): Promise<IdentifiedDisks> {
  const cached = await snapshotOf(host);
  const unnamed = cached.unnamedDisks();
  if (unnamed.length === 0) return { sysfs: cached, unanswered: [], allNamed: true };
  const pages = new Map<string, string>();
  const unanswered: string[] = [];
  const learn = async (disk: Disk): Promise<void> => {
    // A disk that can't be asked stays unnamed, and must not fail the detach of another volume.
    const page = await transportOfPath(disk)
      .readIdentity(host.machine, disk, patienceMs)
      .catch(() => undefined);
    if (page === LATE) unanswered.push(disk.name);
    else if (page !== undefined) pages.set(disk.name, page);
  };
  await Promise.all(unnamed.map(learn));
  return { sysfs: new Sysfs(await host.machine.files(), pages), unanswered, allNamed: false };
}

/** Works out what to pin for a request: the volume's WWID, its record's generation, and its targets. */
export async function pinOf(
  context: ProbeContext,
  { sysfs, unanswered }: IdentifiedDisks,
  given: VolumeRequest,
): Promise<Pin | Ended | Held> {
  const { host, job } = context;
  const addresses = (await Promise.all(given.addresses.map((address) => sysfs.resolve(address)))).flat();
  const request = { ...given, addresses };
  const disks = addresses.flatMap((address) => sysfs.disksAt(address));
  const volume = recordName(host, job, { ...given, wwid: given.wwid && sysfs.canonicalWwid(given.wwid) });
  const pin = await pinFrom(context, { host, sysfs, job, request, disks, volume });

  // A late answer may still name the volume's disks, so until then the volume is neither refused nor called gone.
  const foundDevices = !('kind' in pin) && pin.hadDevices;
  const mayBeItsOwn = (name: string): boolean => addresses.length === 0 || disks.some((disk) => disk.name === name);
  const awaited = foundDevices || job.leftoversOnly ? [] : unanswered.filter(mayBeItsOwn);
  return awaited.length > 0 ? pathUnsure(awaited) : pin;
}

async function pinFrom(context: ProbeContext, evidence: IdentityEvidence): Promise<Pin | Ended | Held> {
  const { host, sysfs, job, request } = evidence;
  const identity = identifyVolume(evidence);
  if ('kind' in identity) return identity;

  const record = host.records.byVolume(identity.volume);
  const connectedSince = record !== undefined && record.connectedAt > job.requestedAt;
  // -1 is older than any connect, so such a request ends as superseded.
  const currentGeneration = connectedSince ? -1 : (record?.generation ?? 0);
  const pin: Pin = {
    format: 1,
    ...identity,
    generation: request.generation ?? currentGeneration,
    hadMap: false,
    hadDevices: false,
    targets: uniqueTargets(loginTargetsOf(request.addresses)),
  };
  if (identity.wwid === undefined) return pin;

  const bounds = await boundsOf(context, { ...evidence, volume: identity.volume }, identity.wwid);
  if ('kind' in bounds) return bounds;
  const footprint = footprintOf(sysfs, identity.wwid, bounds);
  const found: Pin = {
    ...pin,
    ...bounds,
    hadMap: footprint.map !== undefined,
    hadDevices: devicesOf(footprint).length > 0,
    targets: withTargetsOf(pin.targets, footprint.paths),
  };
  if (footprint.twins.length === 0) return found;

  const elsewhere = `${footprint.twins.map(({ name }) => name).join(', ')} at another address`;
  if (!found.hadDevices && request.wwid && record?.state !== 'detached' && isFromOperator(job, request)) {
    return unidentified(`its address has no disk of ${identity.wwid}, which is ${elsewhere}`);
  }
  const owner = host.records.byWwid(identity.wwid);
  return {
    ...found,
    format: 2,
    rival: owner && { volume: owner.volume, generation: owner.generation },
    remark: [identity.remark, `its WWID is also that of ${elsewhere}, left alone`].filter(Boolean).join('; '),
  };
}

function isFromOperator(job: Job, request: VolumeRequest): boolean {
  return !job.leftoversOnly && !isFromNova(job, request);
}

/** Decides which of the disks with this WWID belong to the request's volume. */
async function boundsOf(
  context: ProbeContext,
  evidence: IdentityEvidence,
  wwid: string,
): Promise<Bounds | Ended | Held> {
  const { host, sysfs, job, request, volume } = evidence;
  const named = sysfs.disksOf(wwid);
  // A disk at the request's address that not even its target identifies is taken to be this volume's.
  const anonymous = evidence.disks.filter(({ wwids }) => wwids.length === 0);
  const nameless = withNameless(undefined, [...named, ...anonymous]);
  const isContested = (): boolean =>
    host.records.all().some((other) => other.wwid === wwid && other.state === 'connected' && other.volume !== volume);
  const judge = (disks: Disk[]): ReturnType<typeof judgeDisks> => judgeDisks(host, wwid, disks, context.patienceMs);

  if (request.addresses.length === 0) {
    if (job.leftoversOnly) return { nameless };
    const lists = await askForPorts(host, onSeveralTargets(named), context.patienceMs);
    if (lists.answers.size === 0 && lists.late.length > 0) return pathUnsure(lists.late);
    const verdicts = await judge(clashAmong(named, lists, isContested));
    const live = judgedAs({ verdicts }, 'ours', 'not-ready', 'unsure');
    const exported = named.filter(({ name }) => live.includes(name));
    const clash = clashAmong(exported, lists, isContested);
    return clash.length > 0 ? wwidClash(wwid, clash, 'no address') : { nameless };
  }

  const strict = scopeOf(request.addresses, named, true);
  const presumed =
    twinsAmong(named, strict).length > 0 && isContested() ? strict : scopeOf(request.addresses, named, false);
  const unproven = byPortAlone(named, presumed);
  const lists = await askForPorts(host, unproven, context.patienceMs);
  if (lists.late.length > 0) return pathUnsure(lists.late);
  const scope = withPortsChecked(presumed, unproven, lists);
  const suspects = twinsAmong(named, scope);
  const verdicts = await judge(suspects);
  const members = new Set(footprintOf(sysfs, wwid, { scope }).map?.slaves);
  const unanswered = judgedAs({ verdicts }, 'unsure').filter((name) => members.has(name));
  if (unanswered.length > 0) return pathUnsure(unanswered);
  // A suspect is a stale path of this volume if its target no longer has this WWID there, or if it is a dead member
  // of the volume's map.
  const isStale = ({ name }: Disk): boolean => {
    const verdict = verdicts[name] ?? 'unsure';
    return isNoLongerExported(verdict) || (verdict === 'dead' && members.has(name));
  };
  const own = named.filter((disk) => !suspects.includes(disk) || isStale(disk));
  return { nameless, scope: withDisks(scope, own) };
}

/** Once its map has gone, only its address ties a nameless disk to its volume. */
export function withNameless(known: Pin['nameless'], paths: Disk[]): Pin['nameless'] {
  const places = addressesOf(paths.filter(({ nameless }) => nameless)).map(addressKey);
  return places.length > 0 ? [...new Set([...(known ?? []), ...places])] : known;
}

/** Adds the targets of these paths. The host's own spelling of a target replaces the request's. */
export function withTargetsOf(known: LoginTarget[], paths: Disk[]): LoginTarget[] {
  return uniqueTargets([...known, ...loginTargetsOf(addressesOf(paths))]);
}

/** Of two spellings of one target, the later is kept. */
export function uniqueTargets(targets: LoginTarget[]): LoginTarget[] {
  return [...new Map(targets.map((target) => [targetKey(target), target])).values()];
}
