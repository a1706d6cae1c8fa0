// What is left over on a host, with its cause and remedy. It changes nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../util/errors.ts';
import { describeUse } from './detach/blockers.ts';
import { decide } from './detach/decide.ts';
import type { Host } from './host.ts';
import type { Files } from './machine/machine.ts';
import type { VolumeRecord } from './state/record-formats.ts';
import { type Footprint, footprintOf, mappingsOf, nameOf } from './topology/footprint.ts';
import { hostMounts, hostsOwn } from './topology/host-disks.ts';
import { type Subject, type Survey, survey } from './topology/survey.ts';
import { Sysfs } from './topology/sysfs.ts';
import { describeTarget, loginsOf, TRANSPORTS } from './transports/registry.ts';

export interface Leftover {
  kind:
    | 'pathless-map'
    | 'lun-gone'
    | 'lun-reused'
    | 'unreachable'
    | 'quarantined'
    | 'suspended'
    | 'unused'
    | 'damaged-record'
    | 'idle-session'
    | 'auto-scan'
    | 'd-state';
  subject: string;
  wwid?: string;
  devices: string[];
  cause: string;
  remedy: string;
  /** Provably dead and unused, so `--clean` removes it. */
  cleanable: boolean;
}

export const INQUIRY_MS = 3000;
/** Ordinary I/O is in D state too, but not for this long. */
const STUCK_MS = 300;

export async function scanHost(host: Host): Promise<Leftover[]> {
  // The time that the device agent takes to start must not count as a target's silence.
  await host.machine.probe('openCounts', []);
  const sysfs = new Sysfs(await host.machine.files());
  const { present, damaged } = volumesOn(host, sysfs);
  const [surveys, stuck] = await Promise.all([survey(host, sysfs, present, INQUIRY_MS), stuckTasks(host)]);
  const volumes = surveys.flatMap((seen, at) => findingOn(seen, present[at]?.record) ?? []);
  return [...volumes, ...damaged, ...idleSessions(sysfs), ...autoScans(sysfs.files), ...stuck];
}

export interface Present extends Subject {
  record?: VolumeRecord;
}

/** The volumes that have devices here, but for the host's own. One whose record can't be read is set apart. */
export function volumesOn(
  host: Host,
  sysfs: Sysfs,
  isSkipped: (record: VolumeRecord) => boolean = () => false,
): { present: Present[]; damaged: Leftover[] } {
  const mountsOf = hostMounts(sysfs.files);
  const present: Present[] = [];
  const damaged: Leftover[] = [];
  for (const wwid of sysfs.wwids()) {
    let record: VolumeRecord | undefined;
    try {
      record = host.records.byWwid(wwid) ?? host.records.byVolume(wwid);
    } catch (error) {
      damaged.push(damagedRecord(footprintOf(sysfs, wwid), messageOf(error)));
      continue;
    }
    if (record && isSkipped(record)) continue;
    const footprint = footprintOf(sysfs, wwid);
    if (hostsOwn(host, sysfs.files, footprint, mountsOf(footprint))) continue;
    present.push({ wwid, volume: record?.volume ?? wwid, hadMap: footprint.map !== undefined, record });
  }
  return { present, damaged };
}

function damagedRecord(footprint: Footprint, cause: string): Leftover {
  return {
    kind: 'damaged-record',
    subject: footprint.wwid,
    wwid: footprint.wwid,
    devices: [...mappingsOf(footprint), ...footprint.paths].map(nameOf),
    cause,
    remedy: 'Restore the record, or delete it. Until then this volume can be neither detached nor swept.',
    cleanable: false,
  };
}

/** Provably dead, and unused. */
export function isCleanable(seen: Survey): boolean {
  const { kind } = decide(seen, { leftoversOnly: true });
  return kind === 'remove' || kind === 'release';
}

function findingOn(seen: Survey, record: VolumeRecord | undefined): Leftover | undefined {
  const { wwid } = seen;
  const verdicts = Object.values(seen.verdicts);
  const cleanable = isCleanable(seen);
  const instance = seen.instances[0] ?? seen.domains[0]?.instance;
  const detach = `unmoor detach ${instance ? `${instance} ` : ''}--wwid ${wwid}`;
  const use = describeUse(seen) || (instance && `instance ${instance} has it`);
  const found = (kind: Leftover['kind'], cause: string, remedy: string): Leftover => ({
    kind,
    subject: wwid,
    wwid,
    devices: [...mappingsOf(seen), ...seen.paths].map(nameOf),
    cause: use ? `${cause}; ${use}` : cause,
    remedy: cleanable ? 'unmoor scan --clean' : remedy,
    cleanable,
  });
  const cutOff = `Once nothing needs it: ${detach}${describeUse(seen) ? ' --force' : ''}`;

  if (seen.quarantined && verdicts.length === 0)
    return found('quarantined', 'its map leads nowhere', 'End its user; the map then goes by itself.');
  if (verdicts.length === 0) return found('pathless-map', 'its paths were deleted while the map stayed', cutOff);
  if (verdicts.includes('foreign')) return found('lun-reused', 'its LUN number now leads to another volume', cutOff);
  if (verdicts.includes('unmapped')) return found('lun-gone', 'the target no longer exports it', cutOff);
  if (mappingsOf(seen).some(({ suspended }) => suspended)) {
    return found('suspended', 'its map is suspended, so all I/O to it hangs', `dmsetup resume --uuid mpath-${wwid}`);
  }
  if (!verdicts.includes('ours'))
    return found('unreachable', 'no path serves I/O', `Restore a path. If it is gone for good: ${detach}`);
  if (use) return undefined;
  const cause =
    record?.state === 'detached'
      ? 'it was detached, and a rescan brought it back'
      : 'it is healthy, and nothing has it open';
  return found('unused', cause, `If no guest or Cinder service is about to use it: ${detach}`);
}

function idleSessions(sysfs: Sysfs): Leftover[] {
  return sysfs
    .sessions()
    .filter((session) => session.occupancy() === 'empty')
    .map((session) => ({
      kind: 'idle-session',
      subject: describeTarget(session.target),
      devices: [session.name],
      cause: 'the session has no LUN',
      remedy: `If no attach is under way: ${loginsOf(session.target).logoutCommand(session)}`,
      cleanable: false,
    }));
}

function autoScans(files: Files): Leftover[] {
  return TRANSPORTS.flatMap(({ logins }) => logins?.autoScans(files) ?? []).map(({ target, cause, remedy }) => ({
    kind: 'auto-scan',
    subject: target,
    devices: [],
    cause,
    remedy,
    cleanable: false,
  }));
}

async function stuckTasks({ machine }: Host): Promise<Leftover[]> {
  let files = await machine.files();
  const pids = files.list('/proc').filter((name) => /^\d+$/.test(name));
  const tasks = pids.flatMap((pid) =>
    files.list(`/proc/${pid}/task`).map((task) => ({ pid, path: `/proc/${pid}/task/${task}/status` })),
  );
  // A task that has run in between has made a context switch.
  const asleep = (path: string): string | undefined => {
    const status = files.read(path) ?? '';
    return /^State:\s+D/m.test(status) ? status.replace(/^(?!Name|voluntary_ctxt).*\n/gm, '') : undefined;
  };
  const first = tasks.flatMap((task) => (asleep(task.path) ? { ...task, status: asleep(task.path) } : []));
  if (first.length > 0) await sleep(STUCK_MS);
  files = await machine.files();
  return first
    .filter(({ path, status }) => asleep(path) === status)
    .map(({ pid, status }) => ({
      kind: 'd-state',
      subject: `${/^Name:\s+(.*)/.exec(status ?? '')?.[1]} (pid ${pid})`,
      devices: [],
      cause: 'it is stuck in the kernel, usually on a map with no usable path',
      remedy: 'It cannot be killed. Restore a path, or quarantine the volume with "unmoor detach --force".',
      cleanable: false,
    }));
}
