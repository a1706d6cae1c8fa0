// The audit: two looks, some seconds apart. A finding is what both show, of a volume that nothing touched in between.
import { setTimeout as sleep } from 'node:timers/promises';
import type { AuditInput, AuditPart, Finding, FindingKind, Unaudited } from '../contract/audit.ts';
import { staleAttachments, stuckVolumes } from './in-cinder.ts';
import { type Look, type Sources, takeLook } from './look.ts';
import { missingDevices, staleExports, staleTemporarySnapshots, unknownDevices } from './on-arrays.ts';
import { missingHostDevices, strayHostDevices } from './on-hosts.ts';
import { Picture, type Terms } from './picture.ts';
import type { Suspect } from './suspect.ts';

const CHECKS: Record<FindingKind, (picture: Picture) => Suspect[]> = {
  'stale-attachment': staleAttachments,
  'stray-host-device': strayHostDevices,
  'missing-host-device': missingHostDevices,
  'stale-export': staleExports,
  'stale-snapshot': staleTemporarySnapshots,
  'stuck-volume': stuckVolumes,
  'missing-device': missingDevices,
  'unknown-device': unknownDevices,
};

export type Audited = Omit<AuditPart, 'packedFindings' | 'omitted'> & { findings: Finding[] };

export interface AuditTerms extends Terms, Pick<AuditInput, 'settleMs' | 'skip'> {
  signal?: AbortSignal;
}

export async function audit(sources: Sources, terms: AuditTerms): Promise<Audited> {
  const unaudited: Unaudited[] = [];
  const examine = async (onlyHosts?: Set<string>): Promise<{ picture: Picture; suspects: Suspect[] } | undefined> => {
    const look = await takeLook(sources, unaudited, onlyHosts);
    if (!look) return undefined;
    unaudited.push(...matchArrays(look, sources.serials, terms));
    const picture = new Picture(look, terms);
    const checks = Object.entries(CHECKS).filter(([kind]) => !terms.skip.some((skipped) => skipped === kind));
    return { picture, suspects: checks.flatMap(([, check]) => check(picture)) };
  };

  const first = await examine();
  let findings: Finding[] = [];
  if (first && first.suspects.length > 0) {
    await sleep(terms.settleMs, undefined, { signal: terms.signal });
    const second = await examine(hostsOf(first.picture, first.suspects));
    const marks = new Set(first.suspects.map(({ mark }) => mark));
    findings = (second?.suspects ?? []).filter(({ mark }) => marks.has(mark)).map(({ finding }) => finding);
  }
  return { findings, unaudited, ...coverageOf(first?.picture) };
}

/** The hosts that the suspects name or are exported to. The others need no second look. */
function hostsOf(picture: Picture, suspects: Suspect[]): Set<string> {
  const ids = new Set(suspects.map(({ finding }) => finding.volumeId));
  const devices = picture.devices.filter(({ volume, name }) => ids.has(volume?.id ?? name));
  const hosts = [
    ...suspects.map(({ finding }) => finding.host),
    ...devices.flatMap(({ groups }) => groups.map(picture.hostOfGroup)),
  ];
  return new Set(hosts.filter((host) => host !== undefined));
}

/** Names the arrays that only one side has. One that Cinder does not use is dropped: all of it would seem forgotten. */
function matchArrays({ pools, volumes, arrays }: Look, configured: string[], { covers }: Terms): Unaudited[] {
  const inCinder = new Set([...pools, ...volumes.map(({ array }) => array).filter((array) => array !== undefined)]);
  const unused = [...arrays.keys()].filter((serial) => !inCinder.has(serial));
  for (const serial of unused) arrays.delete(serial);
  const unserved = [...inCinder].filter((serial) => covers(serial) && !configured.includes(serial));
  const because =
    (reason: string) =>
    (name: string): Unaudited => ({ source: 'array', name, reason });
  return [
    ...unused.map(because("Cinder has no pool and no volume on it. Check the control worker's cloud and region")),
    ...unserved.map(because('no running control worker has it in its cinder.conf')),
  ];
}

function coverageOf(picture: Picture | undefined): Omit<Audited, 'findings' | 'unaudited'> {
  if (!picture) return { arrays: [], devices: 0, volumes: 0, hosts: 0, inFlight: 0 };
  const { look, volumes } = picture;
  return {
    arrays: [...look.arrays.keys()],
    devices: [...look.arrays.values()].reduce((sum, { length }) => sum + length, 0),
    volumes: volumes.length,
    hosts: look.hosts.size,
    inFlight: volumes.filter(({ phase }) => phase === 'in-flight').length,
  };
}
