// Whether a volume may be removed, and how. Pure functions of a survey.

import type { Ended, Held } from '../../contract/job.ts';
import { hasLiveMap, mappingsOf } from '../topology/footprint.ts';
import type { DomainDisk } from '../topology/libvirt.ts';
import type { Survey } from '../topology/survey.ts';
import type { Mapping } from '../topology/sysfs.ts';
import { isNoLongerExported, judgedAs } from '../topology/verdicts.ts';
import {
  awaitsSharers,
  done,
  guestRunning,
  hostDisk,
  inUse,
  noUsablePath,
  otherInstance,
  pathUnsure,
  stillExported,
  wwidClash,
} from './blockers.ts';
import { awaitedSharers, hasUsablePath, isProbe, isSafeToClose, useOf } from './use.ts';

export interface DetachTerms {
  instance?: string;
  forcer?: 'operator' | 'hook';
  /** Nova has just told the guest to let go of the disk. */
  guestIsLeaving?: boolean;
  multiattach?: boolean;
  leftoversOnly?: boolean;
  /** The WWID was learned from the disks at the request's address. */
  byAddress?: boolean;
  /** An earlier step has seen that the target no longer exports it. */
  provenDead?: boolean;
}

export type RemovalMode =
  /** Nothing uses it. */
  | 'remove'
  /** Only udev's probes have it open, and they would wait for ever. Their reads are made to fail. */
  | 'release'
  /** It is in use and forced, so its users get I/O errors from now on. */
  | 'quarantine';

export type DetachDecision =
  | { kind: RemovalMode }
  /** I/O to a suspended mapping hangs, so its users can't close it until it is resumed. */
  | { kind: 'resume'; mappings: Mapping[] }
  | Held
  | Ended;

/** The hook's force is a policy, which is not enough for a volume that is known only by its address. */
export function isForced({ forcer, byAddress }: DetachTerms): boolean {
  return forcer === 'operator' || (forcer === 'hook' && !byAddress);
}

export function decide(survey: Survey, terms: DetachTerms): DetachDecision {
  if (survey.hostDiskReason) return hostDisk(survey.hostDiskReason);
  if (survey.reassignedPaths.some((disk) => survey.twins.includes(disk))) {
    return wwidClash(survey.wwid, [...survey.paths, ...survey.twins], 'one map');
  }

  // Refuse rather than wait: a later suspend would close the disk and let the detach take it, and a resume does not
  // connect it again.
  const guest = runningGuest(survey, terms.instance);
  const mayWaitForGuest = terms.forcer !== 'operator' && (terms.guestIsLeaving || isForced(terms));
  if (guest && !mayWaitForGuest) return guestRunning(survey, guest);

  const others = othersUsing(survey, terms);
  if (others.length > 0) {
    return terms.multiattach ? done('kept', `it stays for ${others.join(', ')}`) : otherInstance(survey.wwid, others);
  }

  const [serving] = judgedAs(survey, 'ours', 'not-ready');
  if (terms.leftoversOnly && serving) return stillExported(serving);

  const suspended = mappingsOf(survey).filter((mapping) => mapping.suspended);
  if (suspended.length > 0 && judgedAs(survey, 'foreign', 'unsure').length === 0) {
    return { kind: 'resume', mappings: suspended };
  }

  const use = useOf(survey);
  const forced = isForced(terms);
  const inUseHere = (): Held =>
    hasUsablePath(survey) ? inUse(survey, use !== 'vital' && !guest) : noUsablePath(survey);
  if (use === 'vital' || (use === 'open' && !forced)) return inUseHere();
  const unsure = judgedAs(survey, 'unsure');
  if (unsure.length > 0) return pathUnsure(unsure);
  const hasDeadPath = judgedAs(survey, 'dead').length > 0;
  if (terms.leftoversOnly && !terms.provenDead && hasDeadPath) return noUsablePath(survey);
  if (use === 'open') return { kind: 'quarantine' };

  // A layer keeps the device beneath it open, so pages written to that device may still be dirty.
  const mayBeDirty = survey.layers.length > 0 && !survey.quarantined && !hasUsablePath(survey) && hasDeadPath;
  if (mayBeDirty && !terms.provenDead) return forced ? { kind: 'quarantine' } : noUsablePath(survey);

  const awaited = awaitedSharers(survey);
  if (awaited.length > 0 && isSafeToClose(survey)) return awaitsSharers(awaited);

  if (use === 'none') return { kind: 'remove' };
  // A probe's read queues for ever on a map with no usable path. Failing it loses no data.
  return hasLiveMap(survey) && !hasUsablePath(survey) ? { kind: 'release' } : inUseHere();
}

/** The requester's own domain, if it runs with the volume open. A guest that has been killed does not count. */
function runningGuest({ domains, users, killed }: Survey, requester: string | undefined): DomainDisk | undefined {
  const isOpen = users.some((user) => user.kind === 'process' && !isProbe(user) && !killed.includes(user.pid));
  return isOpen ? domains.find(({ instance, running }) => running && instance === requester) : undefined;
}

/** Nova disconnects before it undefines, so the requester's own domain does not count. */
function othersUsing({ instances, domains, verdicts }: Survey, terms: DetachTerms): string[] {
  // Some of Nova's flows unmap a volume with no disconnect, and so leave its record behind.
  const isLeftover = terms.leftoversOnly && (terms.provenDead || Object.values(verdicts).every(isNoLongerExported));
  const others = new Map<string, string>();
  if (!isLeftover) {
    for (const instance of instances) others.set(instance, `instance ${instance}`);
  }
  for (const { instance, domain } of domains) others.set(instance, `instance ${instance} (domain ${domain})`);
  if (terms.instance) others.delete(terms.instance);
  return [...others.values()];
}
