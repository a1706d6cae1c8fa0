import { literal } from './markdown.ts';
import type { Force, Origin } from './report.ts';
import { digest, type Timed, type WorkRequest } from './request.ts';
import type { VolumeRequest } from './volume.ts';

export interface DetachInput extends Timed {
  format: 1;
  host: string;
  instance?: string;
  /** Empty means the instance's volumes, as found on the host. */
  volumes: VolumeRequest[];
  /**
   * Names this request on the host, which keeps what it pinned under it. A reset or `unmoor retry` carries the same
   * ticket, so it can't adopt a newer generation.
   */
  ticket: string;
  /** Remove a volume only if its target says that it is gone or is another volume. */
  leftoversOnly?: boolean;
  force?: Force;
  /** The command that repeats Nova's operation. The hook's journal drops it once Nova has been told to go on. */
  thenRepeat?: string;
  origin: Origin;
}

/** How a volume is called in reports: by its id, else its WWID, else its first address. */
export function subjectOf({ volumeId, wwid, addresses: [first] }: VolumeRequest): string {
  const name = volumeId ?? wwid;
  if (name !== undefined) return name;
  if (!first) return '';
  const target = first.transport === 'iscsi' ? `${first.portal}-${first.iqn}` : first.wwpn;
  return `${target}-lun-${first.lun}`;
}

export function detachRequest(input: DetachInput): WorkRequest {
  const { host, instance, volumes, leftoversOnly } = input;
  const subjects = volumes.map(subjectOf);
  const work = volumes.map((volume) => [subjectOf(volume), volume.wwid, volume.generation].join()).sort();
  const kind = leftoversOnly ? 'sweep' : 'detach';
  const verb = leftoversOnly ? 'Clear leftovers of' : 'Detach';
  const owner = instance ?? volumes[0]?.volumeId ?? volumes[0]?.wwid ?? 'lun';
  const what = subjects.length === 1 ? `volume ${literal(subjects.join())}` : `${subjects.length || 'all'} volumes`;
  return {
    workflowType: 'detachInstance',
    workflowId: `${kind}:${host}:${owner}:${digest(work.join(' '))}`,
    input,
    summary: `${verb} ${what}${instance ? ` of ${literal(instance)}` : ''} on ${literal(host)}`,
    subjects: subjects.length > 0 ? subjects : [owner],
    host,
    instance,
  };
}
