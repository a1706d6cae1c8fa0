// An attach that finds a deleted path still in multipathd gets no map, so a detach waits for the daemon to catch up.
import { setTimeout as sleep } from 'node:timers/promises';
import { BINARY_WWID } from '../../../contract/names.ts';
import { askMultipathd, type ListedPath, parsePaths, SHOW_PATHS } from '../../topology/multipathd.ts';
import { snapshotOf } from '../../topology/snapshot.ts';
import type { Sysfs } from '../../topology/sysfs.ts';
import type { Step } from '../fence.ts';

/** How long multipathd may take to hear of a removal from udev before it is told. */
const UEVENT_MS = 2000;
const POLL_MS = 10;

/** Returns a remark if the daemon did not answer. */
export async function awaitMultipathd(step: Step, wwids: Set<string>): Promise<string | undefined> {
  if (wwids.size === 0) return undefined;
  const { machine } = step.host;
  const until = Date.now() + UEVENT_MS;
  for (;;) {
    const reply = await askMultipathd(machine, SHOW_PATHS);
    if (reply.kind === 'slow') return 'multipathd did not answer, and may still list its paths';
    if (reply.kind !== 'ok') return undefined;
    const sysfs = await snapshotOf(step.host);
    const stale = parsePaths(reply.text).filter((path) => isStale(sysfs, path, wwids));
    if (stale.length === 0) return undefined;
    if (Date.now() >= until) {
      await dropPaths(step, stale);
      return undefined;
    }
    await sleep(POLL_MS);
  }
}

function isStale(sysfs: Sysfs, { name, wwid }: ListedPath, wwids: Set<string>): boolean {
  // If multipathd identifies paths by something other than the WWID, any path whose disk has gone may be one of ours.
  if (!BINARY_WWID.test(wwid)) return !sysfs.disk(name);
  return wwids.has(wwid) && !sysfs.disk(name)?.wwids.includes(wwid);
}

async function dropPaths({ host, audit }: Step, paths: ListedPath[]): Promise<void> {
  for (const { name, wwid } of paths) {
    // The daemon goes by name, and another volume may have this name by now.
    const files = await host.machine.files();
    if (files.link(`/sys/block/${name}`)) continue;
    audit(`drop ${name} from multipathd`, { wwid });
    await askMultipathd(host.machine, `del path ${name}`);
  }
}
