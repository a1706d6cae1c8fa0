// Which WWID a request means. The evidence is the request, the record, the disks at its address and the domains.
// Each can be wrong: a LUN number passes to the next volume, and a record goes stale while the hook is off.

import { type Ended, isFromNova, type Job } from '../../contract/job.ts';
import type { VolumeRequest } from '../../contract/volume.ts';
import type { Host } from '../host.ts';
import type { Pin, VolumeRecord } from '../state/record-formats.ts';
import { domainIndex } from '../topology/domain-index.ts';
import { footprintOf } from '../topology/footprint.ts';
import { type Disk, isMultipath, type Sysfs } from '../topology/sysfs.ts';
import { scopeOf } from '../topology/twins.ts';
import { done, unidentified } from './blockers.ts';

export interface IdentityEvidence {
  host: Host;
  sysfs: Sysfs;
  job: Job;
  request: VolumeRequest;
  /** The name of the request's record. */
  volume: string;
  /** The disks at the request's addresses. */
  disks: Disk[];
}

type Identity = Pick<Pin, 'volume' | 'wwid' | 'byAddress' | 'remark'>;

/** What the host knows of the volume at the request's address. */
interface Occupant {
  /** The connected record that has its WWID, if that is another volume's. */
  owner?: VolumeRecord;
  /** The id under which a domain has it, if that is another volume's. */
  tenant?: string;
  /** The requesting instance's own domain has it under the request's volume id. */
  confirmed: boolean;
}

export function identifyVolume(evidence: IdentityEvidence): Identity | Ended {
  const { host, sysfs, job, request, volume, disks } = evidence;
  const record = host.records.byVolume(volume);
  const asked = request.wwid && sysfs.canonicalWwid(request.wwid);
  const recorded = record?.wwid ? sysfs.canonicalWwid(record.wwid) : undefined;
  const isAtAddress = (wwid: string): boolean =>
    disks.some(({ name, wwids }) => wwids.includes(wwid) || sysfs.mapOf(wwid)?.slaves.includes(name));

  if (asked && recorded && record?.state === 'connected' && recorded !== asked) {
    const recordIsStale = isAtAddress(asked) && !isAtAddress(recorded);
    if (!recordIsStale)
      return unidentified(`the request says ${asked}, but volume ${volume} was connected as ${recorded}`);
  }
  const known = asked ?? recorded;
  if (known) {
    const undisputed = disks.every(({ wwids }) => wwids.length === 0) || isAtAddress(known);
    return undisputed ? { volume, wwid: known, byAddress: false } : disputed(evidence, known, record);
  }
  if (request.addresses.length > 0) return byAddress(evidence);
  const unknown = `this host has no record of volume ${volume}`;
  return job.leftoversOnly
    ? done('already-gone', `${unknown}; "unmoor scan" there lists any leftovers`)
    : unidentified(unknown);
}

/** The address has another WWID than the known one. Either its LUN number was reused, or the known WWID is stale. */
function disputed(evidence: IdentityEvidence, known: string, record: VolumeRecord | undefined): Identity | Ended {
  const { sysfs, job, request, volume, disks } = evidence;
  const there = disks.map(({ wwids }) => sysfs.preferredWwid(wwids)).find((wwid) => wwid !== undefined) ?? '';
  const lunReused = {
    volume,
    wwid: known,
    byAddress: false,
    remark: `its LUN number now has ${there}, which is left alone`,
  };
  if (job.leftoversOnly) return lunReused;

  const { owner, tenant, confirmed } = occupantOf(evidence, there);
  if (confirmed && !owner) return byAddress(evidence);
  const refusal = unidentified(`it is known as ${known}, but its address has ${there}`);
  // With no volume id, a replay can't be told from a request for the LUN's next tenant. Nor can it when this same
  // instance has that tenant: after a Cinder migration, the new device goes by the old volume's id.
  const sameInstance = (job.instance ?? '') in (owner?.instances ?? {});
  if (!request.wwid && (!request.volumeId || sameInstance)) return refusal;
  if (tenant) return lunReused;
  if (record?.state === 'connected') return refusal;
  // A tombstone explains a replay. But Nova's hook would have recorded the next tenant, unless it was off.
  const isReplay = record !== undefined && !isFromNova(job, request);
  return owner || isReplay ? lunReused : refusal;
}

function byAddress(evidence: IdentityEvidence): Identity | Ended {
  const { sysfs, job, request, volume, disks } = evidence;
  if (disks.length === 0) return { volume, byAddress: true };
  const named = disks.filter(({ wwids }) => wwids.length > 0);
  const wwid = sysfs.preferredWwid(named[0]?.wwids ?? []);
  const isOtherMap = (name: string): boolean => {
    const holder = sysfs.mapping(name);
    return holder !== undefined && isMultipath(holder) && !sysfs.mapWwids(name).includes(wwid ?? '');
  };
  if (wwid === undefined || named.some((disk) => !disk.wwids.includes(wwid) || disk.holders.some(isOtherMap))) {
    const seen = disks.map(({ name, wwids }) => `${name} is ${wwids[0] ?? 'nameless'}`);
    return unidentified(`the disks and maps at its address do not agree on a volume: ${seen.join(', ')}`);
  }

  const { owner, tenant, confirmed } = occupantOf(evidence, wwid);
  if (!request.volumeId) return { volume: owner?.volume ?? volume, wwid, byAddress: true };
  if (confirmed && owner && !tenant) {
    return unidentified(`its domain has ${wwid} as this volume, but the records give that to volume ${owner.volume}`);
  }
  // Nova unmaps on this answer, and a record that no domain confirms may date from before the hook was off.
  if (owner && !tenant && isFromNova(job, request)) {
    return unidentified(
      `its address has ${wwid}, which the records give to volume ${owner.volume}, but no domain does`,
    );
  }
  const successor = owner?.volume ?? tenant;
  return successor
    ? done('already-gone', `its LUN number now has volume ${successor}, which is left alone`)
    : { volume, wwid, byAddress: true };
}

function occupantOf({ host, sysfs, job, request, volume }: IdentityEvidence, wwid: string): Occupant {
  const footprint = footprintOf(sysfs, wwid, { scope: scopeOf(request.addresses, sysfs.disksOf(wwid), true) });
  const recorded = host.records.byWwid(wwid);
  // A record of a WWID that two volumes have may be the other's.
  const isOthers = recorded?.state === 'connected' && recorded.volume !== volume && footprint.twins.length === 0;
  const owner = isOthers ? recorded : undefined;
  const domains = domainIndex(host, sysfs.files)(footprint, owner?.volume);
  const guest = domains.find(({ instance, serial, running }) => {
    if (!serial || serial === volume) return false;
    return serial === owner?.volume || (running && instance !== job.instance);
  });
  // Where multipath has joined the two in one map, the other's domain says nothing of this address.
  const isShared = footprint.reassignedPaths.some((disk) => footprint.twins.includes(disk));
  return {
    owner,
    tenant: isShared ? undefined : guest?.serial,
    confirmed: domains.some(({ instance, serial }) => instance === job.instance && serial === volume),
  };
}
