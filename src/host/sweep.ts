// Finds what the host worker removes unasked: volumes that the target no longer exports on any path.

import type { Host } from './host.ts';
import { INQUIRY_MS, isCleanable, type Present, volumesOn } from './scan.ts';
import type { VolumeRecord } from './state/record-formats.ts';
import { domainIndex } from './topology/domain-index.ts';
import { footprintOf, isCutOff } from './topology/footprint.ts';
import { domainDisks } from './topology/libvirt.ts';
import { survey } from './topology/survey.ts';
import { Sysfs } from './topology/sysfs.ts';
import { isNoLongerExported, judgePaths } from './topology/verdicts.ts';

/** For this long after a connect has failed without a WWID, a device with no record may be that connect's. */
const FAILED_CONNECT_MS = 86_400_000;

export interface SweepCandidate {
  wwid: string;
  generation?: number;
  /** True if it was detached and came back; false if it was unmapped with no disconnect. */
  tombstone: boolean;
}

export async function findLeftovers(host: Host): Promise<SweepCandidate[]> {
  const sysfs = new Sysfs(await host.machine.files());
  // Most volumes are a guest's, and a sweep runs every few seconds, so those are set aside first.
  // This also parses each new domain file, which spares the next detach that work.
  const serials = new Set(domainDisks(sysfs.files, host.libvirtDirs).map(({ serial }) => serial));
  const { present } = volumesOn(host, sysfs, ({ state, volume }) => state === 'connected' && serials.has(volume));
  const tombstones = present.filter(({ record }) => record?.state === 'detached');
  const [revived, abandoned] = await Promise.all([
    noLongerExported(host, sysfs, tombstones),
    noLongerExported(host, sysfs, withoutDomain(host, sysfs, present)),
  ]);
  const surveys = await survey(host, sysfs, abandoned, INQUIRY_MS);
  const unused = new Set(surveys.filter(isCleanable).map(({ wwid }) => wwid));
  return [...revived, ...abandoned.filter(({ wwid }) => unused.has(wwid))].map(({ wwid, record }) => ({
    wwid,
    generation: record?.generation,
    tombstone: record?.state === 'detached',
  }));
}

/** The volumes that Nova has connected and no domain names. A guest's disks are never sent an INQUIRY by the sweep. */
function withoutDomain(host: Host, sysfs: Sysfs, present: Present[]): Present[] {
  const notDetached = present.filter(({ record }) => record?.state !== 'detached');
  if (notDetached.length === 0) return [];
  const domainsOf = domainIndex(host, sysfs.files);
  const unnamed = notDetached.filter(({ wwid, volume }) => domainsOf(footprintOf(sysfs, wwid), volume).length === 0);
  // A failed connect leaves no WWID to find its devices by. Without one, a disk that has no record is not Nova's.
  const mayBeNovas = unnamed.some(({ record }) => !record) && host.records.all().some(isFailedConnect);
  return unnamed.filter(({ record }) => record || mayBeNovas);
}

function isFailedConnect({ wwid, state, connectedAt }: VolumeRecord): boolean {
  return wwid === null && (state === 'connected' || Date.now() - connectedAt < FAILED_CONNECT_MS);
}

async function noLongerExported(host: Host, sysfs: Sysfs, volumes: Present[]): Promise<Present[]> {
  const checks = volumes.map(async (volume) => {
    const judged = await judgePaths(host, footprintOf(sysfs, volume.wwid), INQUIRY_MS);
    return !isCutOff(judged) && Object.values(judged.verdicts).every(isNoLongerExported);
  });
  const answers = await Promise.all(checks);
  return volumes.filter((_, at) => answers[at]);
}
