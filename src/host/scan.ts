// What is left over on a host, with its cause and remedy. It changes nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import type { HostInventory, HostVolume } from '../contract/host-report.ts';
import { messageOf } from '../util/errors.ts';
import { describeUse } from './detach/blockers.ts';
import { decide } from './detach/decide.ts';
import type { Host } from './host.ts';
import { initiatorsOf } from './initiators.ts';
import type { Files } from './machine/machine.ts';
import type { VolumeRecord } from './state/record-formats.ts';
import { type Footprint, footprintOf, mappingsOf, nameOf } from './topology/footprint.ts';
import { hostDiskReason, hostMounts } from './topology/host-disks.ts';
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

/** With `fromElsewhere`, the commands in the remedies name the host. */
export async function scanHost(host: Host, { fromElsewhere = false } = {}): Promise<Leftover[]> {
  const sysfs = await readSysfs(host);
  const { present, damaged } = volumesOn(host, sysfs);
  const [surveys, stuck] = await Promise.all([survey(host, sysfs, present, INQUIRY_MS), stuckTasks(host)]);
  const hostFlag = fromElsewhere ? ` --host ${host.name}` : '';
  const volumes = surveys
    .map((seen, at) => findingOn(seen, present[at]?.record, hostFlag))
    .filter((found) => found !== undefined);
  return [...volumes, ...damaged, ...idleSessions(sysfs), ...autoScans(sysfs.files), ...stuck];
}

/** Every volume that has a device here, healthy or not. */
export async function inventoryOf(host: Host): Promise<HostInventory> {
  const sysfs = await readSysfs(host);
  const surveys = await survey(host, sysfs, volumesOn(host, sysfs).present, INQUIRY_MS);
  const byWwid = new Map(surveys.map((seen) => [seen.wwid, seen]));
  const volumes = sysfs.wwids().map((wwid): HostVolume => {
    const seen = byWwid.get(wwid);
    return seen ? { wwid, use: kindOfUse(seen), instance: instanceOf(seen) } : { wwid, use: 'own' };
  });
  return { volumes, initiators: initiatorsOf(sysfs.files) };
}

/** Starts the device agent first, so that its start-up time does not count against the INQUIRY timeout. */
async function readSysfs({ machine }: Host): Promise<Sysfs> {
  await machine.probe('openCounts', []);
  return new Sysfs(await machine.files());
}

function instanceOf({ instances, domains }: Survey): string | undefined {
  return instances[0] ?? domains[0]?.instance;
}

function kindOfUse(seen: Survey): HostVolume['use'] {
  if (isCleanable(seen)) return 'dead';
  if (seen.domains.some(({ running }) => running)) return 'guest';
  return describeUse(seen) ? 'open' : 'idle';
}

export interface Present extends Subject {
  record?: VolumeRecord;
}

/** The volumes that have devices here, except the host's own disks. Those with an unreadable record are `damaged`. */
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
    if (hostDiskReason(host, sysfs.files, footprint, mountsOf(footprint))) continue;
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

function findingOn(seen: Survey, record: VolumeRecord | undefined, hostFlag: string): Leftover | undefined {
  const { wwid } = seen;
  const verdicts = Object.values(seen.verdicts);
  const cleanable = isCleanable(seen);
  const instance = instanceOf(seen);
  const detach = `unmoor detach ${instance ? `${instance} ` : ''}--wwid ${wwid}${hostFlag}`;
  const users = describeUse(seen);
  const use = users || (instance && `instance ${instance} has it`);
  const found = (kind: Leftover['kind'], cause: string, remedy: string): Leftover => ({
    kind,
    subject: wwid,
    wwid,
    devices: [...mappingsOf(seen), ...seen.paths].map(nameOf),
    cause: use ? `${cause}; ${use}` : cause,
    remedy: cleanable ? `unmoor scan --clean${hostFlag}` : remedy,
    cleanable,
  });
  const detachLater = `Once nothing needs it: ${detach}${users ? ' --force' : ''}`;

  if (seen.quarantined && verdicts.length === 0) {
    return found('quarantined', 'its map returns I/O errors', 'Stop its user. The map is removed at its last close.');
  }
  if (verdicts.length === 0) return found('pathless-map', 'its paths were deleted while the map stayed', detachLater);
  if (verdicts.includes('foreign'))
    return found('lun-reused', 'its LUN number now leads to another volume', detachLater);
  if (verdicts.includes('unmapped')) return found('lun-gone', 'the target no longer exports it', detachLater);
  if (mappingsOf(seen).some(({ suspended }) => suspended)) {
    return found('suspended', 'its map is suspended, so all I/O to it hangs', `dmsetup resume --uuid mpath-${wwid}`);
  }
  if (!verdicts.includes('ours')) {
    return found('unreachable', 'no path serves I/O', `Restore a path. If it is gone for good: ${detach}`);
  }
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

/** The name and context-switch count of a task in D state. The count changes whenever the task runs. */
function dStateOf(files: Files, statusFile: string): string | undefined {
  const status = files.read(statusFile) ?? '';
  return /^State:\s+D/m.test(status) ? status.replace(/^(?!Name|voluntary_ctxt).*\n/gm, '') : undefined;
}

async function stuckTasks({ machine }: Host): Promise<Leftover[]> {
  const before = await machine.files();
  const sleeping: { pid: string; path: string; status: string }[] = [];
  for (const pid of before.list('/proc').filter((name) => /^\d+$/.test(name))) {
    for (const task of before.list(`/proc/${pid}/task`)) {
      const path = `/proc/${pid}/task/${task}/status`;
      const status = dStateOf(before, path);
      if (status) sleeping.push({ pid, path, status });
    }
  }
  if (sleeping.length > 0) await sleep(STUCK_MS);
  const after = await machine.files();
  return sleeping
    .filter(({ path, status }) => dStateOf(after, path) === status)
    .map(({ pid, status }) => ({
      kind: 'd-state',
      subject: `${/^Name:\s+(.*)/.exec(status)?.[1]} (pid ${pid})`,
      devices: [],
      cause: 'it is stuck in the kernel, usually on a map with no usable path',
      remedy: 'It cannot be killed. Restore a path, or quarantine the volume with "unmoor detach --force".',
      cleanable: false,
    }));
}
