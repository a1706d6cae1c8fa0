// An attach that finds a deleted path still in multipathd gets no map, so a detach waits for the daemon to catch up.
import { setTimeout as sleep } from 'node:timers/promises';
import { BINARY_WWID } from '../../../contract/names.ts';
import { askMultipathd, parsePaths, SHOW_PATHS } from '../../topology/multipathd.ts';
import { Sysfs } from '../../topology/sysfs.ts';
import type { Step } from '../fence.ts';

/** How long multipathd may take to hear of a removal from udev before it is told. */
const UEVENT_MS = 2000;
const POLL_MS = 10;

/** Gives a remark if the daemon could not be asked. */
export async function awaitMultipathd(
  { host, audit }: Step,
  wwids: Set<string | undefined>,
): Promise<string | undefined> {
  for (const until = Date.now() + UEVENT_MS; wwids.size > 0; await sleep(POLL_MS)) {
    const reply = await askMultipathd(host.machine, SHOW_PATHS);
    if (reply.kind === 'slow') return 'multipathd did not answer, and may still list its paths';
    if (reply.kind !== 'ok') break;
    const sysfs = new Sysfs(await host.machine.files());
    const stale = parsePaths(reply.text).filter(({ name, wwid }) =>
      // Under another attribute than the WWID, any path whose disk has gone may be one of ours.
      BINARY_WWID.test(wwid) ? wwids.has(wwid) && !sysfs.disk(name)?.wwids.includes(wwid) : !sysfs.disk(name),
    );
    if (stale.length === 0) break;
    if (Date.now() < until) continue;
    for (const { name, wwid } of stale) {
      // The daemon goes by name, and this one may be another volume's by now.
      if ((await host.machine.files()).link(`/sys/block/${name}`)) continue;
      audit(`drop ${name} from multipathd`, { wwid });
      await askMultipathd(host.machine, `del path ${name}`);
    }
    break;
  }
  return undefined;
}
