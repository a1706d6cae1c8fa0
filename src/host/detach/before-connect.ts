// Undoes what an earlier detach has left in the way of a volume that is being connected again.
import type { Audit } from '../../util/log.ts';
import type { Host } from '../host.ts';
import { footprintOf, mappingsOf } from '../topology/footprint.ts';
import { askMultipathd } from '../topology/multipathd.ts';
import { mappingRefOf, survey } from '../topology/survey.ts';
import { Sysfs } from '../topology/sysfs.ts';
import { describeUse } from './blockers.ts';
import { lockWithin } from './fence.ts';

const WAIT_MS = 5000;

/**
 * Removes the WWID's quarantined map, or says who keeps it open. It takes the WWID's lock, so the caller must not
 * hold that.
 */
export async function releaseQuarantine(
  host: Host,
  wwid: string,
  audit: Audit,
): Promise<{ openers: string } | undefined> {
  const hold = await lockWithin(host, [host.records.wwidLock(wwid)], WAIT_MS);
  if (!hold) return { openers: 'a step of its detach is still running' };
  try {
    const sysfs = new Sysfs(await host.machine.files());
    if (!footprintOf(sysfs, wwid).quarantined) return undefined;
    for (const seen of await survey(host, sysfs, [{ wwid, volume: wwid, hadMap: true }], 0)) {
      if (Object.values(seen.opens).some(Boolean)) return { openers: describeUse(seen) };
      for (const mapping of mappingsOf(seen)) {
        audit(`remove ${mapping.dmName}`, { wwid });
        const state = await hold.act('removeMapping', mappingRefOf(mapping), true);
        if (state === 'open') return { openers: describeUse(seen) };
      }
    }
    return undefined;
  } finally {
    await hold.release();
  }
}

/** A detach that was stopped after its flush leaves paths with no map, which os-brick does not rebuild for FC. */
export async function restoreMap(host: Host, wwid: string): Promise<void> {
  const { map, paths } = footprintOf(new Sysfs(await host.machine.files()), wwid);
  if (!map && paths.length > 1) await askMultipathd(host.machine, `add map ${wwid}`);
}
